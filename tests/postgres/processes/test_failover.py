"""Moving to another server: a standby that is promoted, and a dump that is restored."""

import subprocess

import pytest

from tests.cli.running import data
from tests.postgres.servers import Standby, installed
from tests.processes.process import eventually

from .replica import Replica
from .test_replicas import once_it_works

pytestmark = pytest.mark.postgres

LOSS = "has lost commits that it had acknowledged"


@pytest.fixture
def standby(fragile):
    with Standby(fragile) as standby:
        yield standby


@pytest.fixture
def replica(fragile, standby, own, log):
    return own(Replica()).open(
        fragile.url(f"{standby.port},127.0.0.1:{fragile.port}", lease=2), log
    )


def caught_up(standby, fragile):
    [(written,)] = fragile.query("SELECT pg_current_wal_lsn()")
    eventually(lambda: standby.query("SELECT pg_last_wal_replay_lsn() >= %s", written) == [(True,)])


def test_promoted_standby_takes_over_and_no_task_is_interrupted(replica, fragile, standby):
    id = replica.park("fragile_question")
    caught_up(standby, fragile)
    assert data("show", standby.url(), id)["status"] == "input_required"
    fragile.kill()
    standby.query("SELECT pg_promote()")
    once_it_works(lambda: replica.get(id))
    replica.answer(id, True)
    assert (replica.end(id)["result"], "interrupted" in replica.kinds(id)) == (True, False)
    assert LOSS not in replica.stderr


@pytest.mark.parametrize("lease_too", [False, True])
def test_task_that_a_standby_never_had_is_reported_lost(fragile, standby, own, log, lease_too):
    url = fragile.url(f"{standby.port},127.0.0.1:{fragile.port}", lease=2)
    replica = own(Replica()).open(url, log)
    caught_up(standby, fragile)
    standby.kill()
    if lease_too:
        replica = own(Replica()).open(url, log)
    replica.answer(id := replica.park("fragile_question"), True)
    replica.end(id)
    fragile.kill()
    standby.start()
    standby.query("SELECT pg_promote()")
    eventually(lambda: LOSS in replica.stderr)
    replica.answer(id := once_it_works(lambda: replica.park("fragile_question")), True)
    assert replica.end(id)["result"] is True


def test_task_whose_last_commits_a_standby_lacks_resumes_from_what_is_there(
    replica, fragile, standby, journal
):
    id = replica.park("steps", n=7)
    caught_up(standby, fragile)
    standby.kill()
    replica.answer(id, 1)
    eventually(lambda: "q2" in replica.get(id)["questions"])
    fragile.kill()
    standby.start()
    standby.query("SELECT pg_promote()")
    eventually(lambda: len(journal.notes(id, "began")) == 2)
    replica.answer(id, 2)
    eventually(lambda: "q2" in replica.get(id)["questions"])
    assert data("verify", standby.url())["ok"]
    assert replica.stderr.count(LOSS) == 1


def test_dump_restored_on_another_server_goes_on(postgres, fragile, url, schema, own, log):
    first = own(Replica()).open(url, log)
    id = first.park("order")
    first.close_stdin()
    first.wait()
    dump = subprocess.check_output([installed("pg_dump"), f"--schema={schema}", postgres.url()])
    restore = [installed("psql"), "--quiet", "--set=ON_ERROR_STOP=1", fragile.url()]
    subprocess.run(restore, input=dump, check=True, stdout=subprocess.DEVNULL)
    holder, other = (own(Replica()).open(fragile.url(schema=schema), log) for _ in range(2))
    other.answer(id, True)
    assert holder.end(id)["result"] is True
    assert data("verify", fragile.url(schema=schema))["ok"]
