"""`callboard copy`"""

import shutil

import pytest

from callboard._debug.sources import open_source
from callboard_statemachine.events import Json, encode
from callboard_storage.sqlite.log import Log
from tests.builders import accept
from tests.cli.running import callboard, data, error_of
from tests.cli.serving import Server
from tests.core.rig import query
from tests.storage.writing import created, write

pytestmark = pytest.mark.postgres


def test_there_and_back_gives_the_same_rows(mess, log, url):
    first = shutil.copy(mess[0], log.with_name("first.db"))
    with Log(first) as opened:  # enough for several transactions
        large = {"arguments": Json(encode("x" * 200_000)), "timeout": 9.0, "ttl": 9.0, "grace": 9.0}
        write(opened, *(created(f"0{n}", **large) for n in range(5)))
    query(first, "INSERT INTO cursors VALUES ('schedule:nightly', 1, 'a tick')")
    callboard("copy", first, url)
    sizes = data("verify", first)
    assert (
        f"verified it: {sizes['tasks']} tasks, {sizes['events']} events."
        in (callboard("copy", url, log).lines[0])
    )
    events = "SELECT task, seq, at, by, kind, data, checksum FROM events ORDER BY 1, 2"
    for sql in (events, *(f"SELECT * FROM {table}" for table in ("tasks", "queued", "cursors"))):
        assert query(log, sql) == query(first, sql)


@pytest.fixture(params=["to PostgreSQL", "to SQLite"])
def ends(request, log, url):
    return (log, url) if request.param == "to PostgreSQL" else (url, log)


def test_live_task_goes_on_in_the_copy_and_keeps_its_key(ends):
    origin, destination = ends
    with Server(origin) as server:
        task = server.call("start", "ask", key="k").id
        server.call("wait", task, until="input_required")
    callboard("copy", origin, destination)
    with Server(destination) as server:
        assert server.call("start", "ask", key="k").id == task
        server.call("answer", task, {"q1": accept(True)})
        assert server.call("wait", task).result is True


def test_source_in_use_is_refused_before_anything_is_made(ends):
    origin, destination = ends
    with Server(origin):
        assert "is in use by 1 board" in error_of("copy", origin, destination)
    assert "does not exist" in error_of("list", destination)


def test_target_must_be_empty_and_stopped(ends):
    origin, destination = ends
    with Server(origin) as server:
        server.start("quick")
    with Server(destination):
        assert "is in use" in error_of("copy", origin, destination)
    callboard("copy", origin, destination)
    assert "is not empty" in error_of("copy", origin, destination)


def test_damaged_source_is_refused(copied, postgres, schema, log):
    postgres.query(f"SET session_replication_role = replica; UPDATE {schema}.events SET at = 5")
    assert "checksum does not match" in error_of("copy", copied, log)
    assert not log.exists()


def test_source_that_changes_meanwhile_is_found_out(mess, log, url, monkeypatch):
    def open_log(location):
        if location != log and not written:
            written.append(True)
        elif location != log:
            query(log, "INSERT INTO cursors VALUES ('schedule:late', 1, '')")
        return open_source(location)

    written = []
    shutil.copy(mess[0], log)
    monkeypatch.setattr("callboard._cli.copy.open_log", open_log)
    assert "changed while it was being copied" in error_of("copy", log, url)
