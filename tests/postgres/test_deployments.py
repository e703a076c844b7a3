"""PostgreSQL as people run it: with several hosts, poolers, proxies and publications."""

import asyncio
import contextlib
import time

import anyio
import psycopg
import pytest
from pydantic import PostgresDsn

from callboard import Board, LogError, Queue, TaskConfig
from tests.cli.running import data
from tests.core.rig import until
from tests.postgres.proxy import Proxy
from tests.postgres.servers import PgBouncer, Postgres, Standby, free_port

pytestmark = pytest.mark.postgres


@pytest.fixture
def anyio_backend():
    return "asyncio"


def board_on(url, **config):
    board = Board(url)
    board.task(name="ping", config=TaskConfig(**config))(lambda: "pong")
    return board


async def ping(board):
    """Run a task as soon as the log takes one."""
    while True:
        with contextlib.suppress(LogError):
            return await board.result(await board.start("ping"))
        await anyio.sleep(0.05)


async def test_pydantics_url_is_the_same_log(url):
    async with board_on(PostgresDsn(url)) as board, Board(url, run=False) as reader:
        assert await reader.result((await board.start("ping")).id) == "pong"


async def test_database_may_publish_all_its_tables(postgres, schema):
    postgres.query(f"CREATE DATABASE {schema}")
    with psycopg.connect(url := postgres.url(dbname=schema), autocommit=True) as database:
        database.execute("CREATE PUBLICATION everything FOR ALL TABLES")
        async with board_on(url, queue=Queue("vendor", rate=(9, 1))) as board:
            with anyio.fail_after(30):
                assert [await ping(board) for _ in range(3)] == ["pong"] * 3
        # Only version 18 refuses to update these.
        generated = "SELECT attname FROM pg_attribute WHERE attgenerated <> ''"
        assert database.execute(generated).fetchall() == []


@pytest.mark.parametrize("hosts", ["{down},127.0.0.1:{up}", "{up},127.0.0.1:{down}"])
async def test_host_that_is_down_does_not_hide_why_another_refused(postgres, hosts):
    url = postgres.url(hosts.format(down=free_port(), up=postgres.port), dbname="absent")
    with pytest.raises(LogError, match='database "absent" does not exist'):
        async with Board(url):
            pass


async def test_command_writes_to_the_primary_behind_a_standby():
    with Postgres(fsync="off") as primary:
        async with board_on(primary.url()) as board:
            await ping(board)
        with Standby(primary) as standby:
            both = primary.url(f"{standby.port},127.0.0.1:{primary.port}")
            data("prune", both, "--older-than", "0")
        assert primary.query("SELECT FROM callboard.tasks") == []


async def test_board_leaves_a_pooler_whose_server_was_demoted():
    with Postgres(fsync="off") as old, PgBouncer(old) as pooler, Standby(old) as new:
        async with Board(old.url(f"{pooler.port},127.0.0.1:{new.port}"), run=False) as board:
            [(written,)] = old.query("SELECT pg_current_wal_lsn()")
            caught_up = "SELECT pg_last_wal_replay_lsn() >= %s"
            await until(lambda: new.query(caught_up, written) == [(True,)])
            await board.list()
            old.kill()
            (old.folder / "data" / "standby.signal").touch()
            old.start()
            new.query("SELECT pg_promote()")
            async with board_on(new.url()) as other:
                task = await other.start("ping")
            seen = None
            with anyio.fail_after(30):
                while seen is None:
                    with contextlib.suppress(LogError):
                        seen = await board.list()  # which the standby would answer with nothing
            assert [each.id for each in seen] == [task.id]


async def test_board_goes_on_soon_after_its_connections_fall_silent(postgres, schema):
    def holders():
        return postgres.query(f"SELECT id FROM {schema}.holders")

    with Proxy(postgres.port) as proxy:
        async with board_on(postgres.url(proxy.port, schema=schema, lease=2)) as board:
            await ping(board)
            await board.list()
            proxy.forget()
            await anyio.sleep(2)  # the lease has run out
            with anyio.fail_after(30):  # half of what a scan may take
                assert await ping(board) == "pong"
            # The thread has a new connection too: it renews while the loop is blocked.
            renewed = f"SELECT renewed_at FROM {schema}.holders"
            seen, deadline = set(), time.monotonic() + 20
            while len(seen) < 3:
                assert time.monotonic() < deadline
                seen.update(postgres.query(renewed))
                time.sleep(0.1)
        assert holders() == []


async def test_driver_that_stalls_over_tls_is_refused(url, monkeypatch):
    monkeypatch.setattr(psycopg, "__version__", "3.3.4")
    with pytest.raises(LogError, match=r"psycopg 3\.3\.4 can stall .* pip install --upgrade"):
        async with Board(url):
            pass


def test_loop_that_cannot_watch_sockets_is_refused(url):
    class LikeWindows(asyncio.SelectorEventLoop):
        add_reader = asyncio.AbstractEventLoop.add_reader
        add_writer = asyncio.AbstractEventLoop.add_writer

    refused = pytest.raises(LogError, match="WindowsSelectorEventLoopPolicy")
    with asyncio.Runner(loop_factory=LikeWindows) as runner, refused:
        runner.run(Board(url).__aenter__())
