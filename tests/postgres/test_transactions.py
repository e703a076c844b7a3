"""`start(connection=)`"""

import contextlib
import functools
import sqlite3

import anyio
import psycopg
import pytest
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker

from callboard import Board, InvalidInput, Queue, TaskConfig, TaskContext, UnknownTask
from tests.cli.running import data
from tests.core.rig import until
from tests.docs.pages import ROOT, blocks

pytestmark = pytest.mark.postgres

on_asyncio = pytest.mark.parametrize("anyio_backend", ["asyncio"])


def with_handlers(board):
    @board.task
    async def echo(text: str = "") -> str:
        return text

    @board.task
    async def hold(task: TaskContext) -> None:
        await task.receive("go", bool)

    board.task(name="queued", config=TaskConfig(queue=Queue("line", concurrency=1)))(echo)
    return board


@pytest.fixture
async def board(url):
    async with with_handlers(Board(url, shutdown_grace=0)) as board:
        yield board


@pytest.fixture
def connect(postgres):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(psycopg.connect(postgres.url(), **options))
        )


@pytest.fixture
def for_sqlalchemy(postgres):
    return postgres.url().replace("postgresql", "postgresql+psycopg", 1)


@pytest.mark.parametrize(("name", "at"), [("echo", None), ("queued", None), ("echo", 0.05)])
async def test_task_exists_once_the_transaction_commits(board, connect, name, at):
    app = connect()
    task = await board.start(name, {"text": "hi"}, at=at, connection=app)
    with pytest.raises(UnknownTask):
        await board.get(task.id)
    assert await board.result(await board.start("queued", {"text": "past"})) == "past"
    app.commit()
    assert await board.result(task) == "hi"


@on_asyncio
async def test_rollback_takes_back_the_task_and_its_key(board, connect, url):
    app = connect(autocommit=True)
    with app.transaction():
        kept = await board.start("echo", connection=app)
        with app.transaction(force_rollback=True):
            await board.start("queued", key="k", connection=app)
    with app.transaction(force_rollback=True):
        await board.start("queued", key="k", connection=app)
    other = await board.start("queued", {"text": "other"}, key="k")
    assert [task.id for task in await board.list()] == [kept.id, other.id]
    assert (await anyio.to_thread.run_sync(data, "verify", url))["ok"]


@on_asyncio
async def test_another_board_runs_it_after_its_starter_has_gone(url, connect):
    app, ran = connect(), []
    async with with_handlers(Board(url, run=False)) as web:
        await web.start("echo", {"text": "late"}, connection=app)
    worker = Board(url)
    worker.task(name="echo")(lambda text: ran.append(text))
    async with worker:
        app.commit()
        await until(lambda: ran == ["late"])


@on_asyncio
async def test_connections_own_settings_change_no_value(board, connect):
    app = connect(row_factory=dict_row, cursor_factory=psycopg.RawCursor, client_encoding="LATIN1")
    text = "漢\0'%s\\\1" * 20_000  # large enough to have an outline
    task = await board.start("echo", {"text": text}, key="漢'%s", connection=app)
    assert await board.start("echo", {"text": text}, key="漢'%s", connection=app) == task
    app.commit()
    assert await board.result(task) == text


@on_asyncio
async def test_app_and_board_may_take_different_ways_to_the_database(board, pgbouncer):
    async with await psycopg.AsyncConnection.connect(pgbouncer.url()) as app:
        task = await board.start("echo", {"text": "pooled"}, key="k", connection=app)
    assert await board.result(task) == "pooled"


@on_asyncio
@pytest.mark.parametrize("commits", [True, False])
async def test_rival_with_the_key_waits_and_holds_nobody_up(board, connect, commits):
    app, second, rivals = connect(), connect(), []

    async def rival(connection):
        rivals.append(await board.start("hold", key="k", connection=connection))
        second.commit() if connection else None

    first = await board.start("hold", key="k", connection=app)
    async with anyio.create_task_group() as group:
        for connection in None, None, second:
            group.start_soon(rival, connection)
        for number in range(10):
            await board.result(await board.start("echo", key=f"other {number}"))
        assert rivals == []
        app.commit() if commits else app.rollback()
    [only] = await board.list(name="hold")
    assert ({task.id for task in rivals}, only.id == first.id) == ({only.id}, commits)


@on_asyncio
async def test_used_key_is_joined_or_refused_as_in_any_start(board, connect):
    first, app = await board.start("echo", {"text": "a"}, key="k"), connect()
    assert (await board.start("echo", {"text": "a"}, key="k", connection=app)).id == first.id
    with pytest.raises(InvalidInput, match="other arguments"):
        await board.start("echo", {"text": "b"}, key="k", connection=app)


@on_asyncio
async def test_join_live_starts_anew_only_after_an_end(board, connect):
    start = functools.partial(board.start, "hold", key="k", if_exists="join_live")
    first, app = await start(), connect()
    assert (await start(connection=app)).id == first.id
    await board.cancel(first.id, grace=0)
    second = await start(connection=app)
    assert (await start(connection=app)).id == second.id != first.id
    app.commit()
    assert (await start()).id == second.id


@on_asyncio
async def test_replace_cancels_only_if_it_commits(board, connect):
    start = functools.partial(board.start, "hold", key="k", if_exists="replace")
    first, app = await start(), connect()
    await start(connection=app)
    app.rollback()
    second, third = await start(connection=app), await start(connection=app)
    assert not (await board.get(first.id)).cancel_requested
    app.commit()
    await board.send(third.id, "go", True)
    await board.result(third)
    assert [(task.id, task.status) for task in await board.list()] == [
        (first.id, "cancelled"),
        (second.id, "cancelled"),
        (third.id, "completed"),
    ]


@on_asyncio
async def test_snapshot_that_misses_the_keys_task_fails_to_serialize(board, connect):
    app = connect()
    app.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    app.execute("SELECT 1")
    await board.start("echo", key="k")
    with pytest.raises(psycopg.errors.SerializationFailure):
        await board.start("echo", key="k", connection=app)


@on_asyncio
async def test_one_transaction_cannot_fill_the_servers_table_of_locks(board, connect, schema):
    app = connect()
    app.execute(f"SELECT {schema}.hold_key('echo', NULL, n::text) FROM generate_series(1, 999) n")
    await board.start("echo", key="last", connection=app)
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="at most 1,000 starts"):
        await board.start("echo", key="too many", connection=app)


@on_asyncio
async def test_handlers_start_has_its_owner_and_no_parent(board, connect):
    @board.task
    def parent(task: TaskContext) -> str:
        def place():
            with connect() as app:
                return board.blocking.start("echo", connection=app).id

        return task.blocking.step("place", place)

    started = await board.wait(await board.result(await board.start(parent, owner="ann")))
    assert (started.owner, started.parent, started.status) == ("ann", None, "completed")


def test_manuals_example_ships_its_order(postgres, url):
    [example] = [b for b in blocks(ROOT / "docs" / "replicas.md") if b.language == "python3"]
    postgres.query("DROP TABLE IF EXISTS orders; CREATE TABLE orders (id serial)")
    board = Board(url)
    board.task(name="ship")(lambda order: order)
    with board.blocking:
        exec(example.text, {"psycopg": psycopg, "url": postgres.url(), "board": board})
        assert [board.blocking.result(task) for task in board.blocking.list()] == [1]


@pytest.mark.parametrize("kind", ["connection", "session", "scoped session"])
def test_sqlalchemy_hands_over_its_own(url, for_sqlalchemy, kind):
    engine = sqlalchemy.create_engine(for_sqlalchemy, poolclass=sqlalchemy.NullPool)
    app = {
        "connection": engine.connect,
        "session": lambda: Session(engine),
        "scoped session": lambda: scoped_session(sessionmaker(engine)),
    }[kind]()
    with with_handlers(Board(url)).blocking as board, contextlib.closing(app):
        board.start("echo", connection=app)
        app.rollback()
        task = board.start("echo", {"text": "kept"}, connection=app)
        app.commit()
        assert (board.result(task), len(board.list())) == ("kept", 1)


@on_asyncio
@pytest.mark.parametrize("kind", ["connection", "session"])
async def test_async_sqlalchemy_hands_over_its_own(board, for_sqlalchemy, kind):
    engine = create_async_engine(for_sqlalchemy, poolclass=sqlalchemy.NullPool)
    async with engine.connect() if kind == "connection" else AsyncSession(engine) as app:
        await board.start("echo", connection=app)
        await app.rollback()
        task = await board.start("echo", {"text": "kept"}, connection=app)
        await app.commit()
    assert (await board.result(task), len(await board.list())) == ("kept", 1)


@on_asyncio
async def test_connection_that_cannot_share_a_transaction_is_refused(board, connect, tmp_path):
    elsewhere, closed = connect(dbname="template1"), connect()
    closed.close()
    for why, connection in {
        "not to the database that holds": elsewhere,
        "no transaction open": connect(autocommit=True),
        "is closed": closed,
        "not a sqlite3.Connection": sqlite3.connect(":memory:"),
        "not a builtins.str": "postgresql://ann:hush@db",
    }.items():
        with pytest.raises(InvalidInput, match=why):
            await board.start("echo", connection=connection)
    assert (elsewhere.execute("SELECT 1").fetchone(), await board.list()) == ((1,), [])
    async with with_handlers(Board(tmp_path / "tasks.db")) as on_file:
        with pytest.raises(InvalidInput, match="is a SQLite file"):
            await on_file.start("echo", connection=connect())
