"""The commands and the inspector show of a log on PostgreSQL what they show of it in a file."""

import re
import time

import pytest

from callboard._cli import COMMANDS
from callboard._debug.sources import Source, open_source
from callboard_statemachine.events import encode
from callboard_storage.rows import index_row, row_of
from tests.cli.running import attempt, callboard, data, error_of
from tests.cli.serving import Server
from tests.postgres.proxy import Proxy
from tests.postgres.servers import free_port
from tests.storage.writing import created

pytestmark = pytest.mark.postgres


@pytest.fixture
def frozen(monkeypatch):
    now = time.time()
    monkeypatch.setattr(Source, "now", lambda _: now)
    monkeypatch.setattr(Source, "living_holders", lambda _: set())


@pytest.mark.parametrize("through", ["url", "pooled_url"])
def test_commands_print_the_same(mess, copied, frozen, request, through):
    (log, ids), url = mess, request.getfixturevalue(through)
    commands = [
        *(
            ["list"],
            ["list", "--owner", "サポート"],
            ["list", "--status", "failed", "--name", "PING_vendor"],
        ),
        *(["list", "--owner", "", "--newer-than", "30d"], ["stats"], ["verify"]),
        ["prune", "--dry-run", "--older-than", "1h"],
        *([name, id[:20]] for name in ("show", "replay") for id in ids.values()),
    ]
    for name, *arguments in commands:
        assert data(name, url, *arguments) == data(name, log, *arguments), name
    assert callboard("export", url, ids["parent"]) == callboard("export", log, ids["parent"])


def test_inspector_shows_the_same_pages_and_no_password(mess, copied, frozen, client_of, postgres):
    def main(client, page):
        response = client.get(page)
        assert (response.status_code, postgres.password in response.text) == (200, False)
        text = response.text.replace(client.base_url.path, "/")
        return sorted(re.search(r"<main.*</main>", text, re.DOTALL)[0].splitlines())

    (log, ids), pages = mess, ["", "tasks", "tasks?status=failed", "tasks?holder=none&queue=q"]
    in_file, on_server = client_of(log), client_of(copied)
    for page in [*pages, *(f"tasks/{id}" for id in ids.values())]:
        assert main(on_server, page) == main(in_file, page), page


def test_no_command_shows_the_password(postgres, url):
    for bad in (url, postgres.url(free_port()), url.replace("postgres:", "nobody:")):
        for arguments in [*([name, bad, "a"] for name in COMMANDS), [bad], ["list", "a", bad]]:
            ran = attempt(*arguments)
            assert (ran.code > 0, len(ran.err.splitlines())) == (True, 1), arguments
            assert postgres.password not in ran.out + ran.err
    assert error_of("list", url).endswith("does not exist: no board has opened it.")


def test_role_that_may_only_read_can_browse(copied, postgres, schema):
    postgres.query(f"CREATE ROLE {schema} LOGIN PASSWORD 'p' IN ROLE pg_read_all_data")
    reader = postgres.url(schema=schema, user=schema, password="p")
    assert data("verify", reader)["ok"]
    assert "permission denied" in error_of("prune", reader, "--older-than", "0s")


def test_browser_comes_back_after_its_connection_broke(copied, postgres, schema):
    with (
        Proxy(postgres.port) as proxy,
        open_source(postgres.url(proxy.port, schema=schema)) as source,
    ):
        before = source.counts()
        proxy.cut()
        assert source.counts() == before


def test_following_misses_no_commit_that_was_overtaken(url, postgres, schema):
    def append(connection, id):
        rows = [(*row[:5], row[5].decode(), row[6]) for row in map(row_of, created(id).records)]
        arguments = [encode(each).decode() for each in ([index_row(created(id).state)], rows)]
        connection.execute(
            f"SELECT {schema}.append('{id}', 0, 0, NULL, NULL, %s, NULL, NULL, NULL, %s,"
            " NULL, NULL, 1)",
            arguments,
        )

    with Server(url):
        for holder in ("first", "second"):
            postgres.query(f"SELECT {schema}.take_lease('{holder}', 60, 3)")
    with open_source(url) as source, postgres.connect() as slow, postgres.connect() as quick:
        pages = ([record.task for record in records] for records in source.follow(back=0))
        assert next(pages) == []
        with slow.transaction():
            append(slow, "first")
            append(quick, "second")
            assert next(pages) == ["second"] * 2
        assert [next(pages), next(pages)] == [["first"] * 2, []]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE tasks SET status = 'working'", "the index has status"),
        ("UPDATE tasks SET key = id", "the index has key"),
        ("DELETE FROM tasks WHERE status = 'failed'", "the index lacks it"),
        ("INSERT INTO queued VALUES ('ghost', 'q', 'job', 0, '', 0)", "it has no events"),
        ("DROP INDEX tasks_keyed", "tasks_keyed is missing"),
        ("DROP TRIGGER events_are_never_updated ON events", "never_updated is missing"),
        ("DROP TABLE tasks", "tasks is missing"),
    ],
)
def test_repair_rebuilds_the_indexes(mess, copied, postgres, schema, change, message):
    postgres.query(f"SET search_path = {schema}; {change}")
    assert message in attempt("verify", copied).out
    assert data("verify", copied, "--repair")["repaired"] > 0
    assert data("list", copied) == data("list", mess[0])


def test_show_names_the_retry_of_a_cancelled_task(url):
    with Server(url) as server:
        task = server.start("ask")
        server.call("cancel", task, grace=0)
        retry = server.call("retry", task).id
    assert retry[:13] in callboard("show", url, task).out
