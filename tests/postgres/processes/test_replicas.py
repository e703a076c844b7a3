"""One mishap at a time, to real processes."""

import signal
import time
from datetime import datetime

import pytest

from tests.postgres.proxy import Proxy
from tests.processes.process import Gone, eventually

from .replica import Replica

pytestmark = pytest.mark.postgres

LEASE = 2


@pytest.fixture
def join(own, postgres, schema, log):
    def join(*how, server=postgres, port=None):
        return own(Replica(*how)).open(server.url(port, schema=schema, lease=LEASE), log)

    return join


def story(journal, id):
    return [(note["attempt"], note["what"]) for note in journal.notes(id)]


def once_it_works(call):
    def attempt():
        try:
            return call()
        except Gone:
            return None

    return eventually(attempt)


@pytest.mark.parametrize("host", ["asyncio", "trio"])
def test_replica_frozen_past_its_lease_loses_its_task_and_then_serves_again(join, journal, host):
    frozen, other = join(host), join()
    id = frozen.start("three_steps")
    eventually(lambda: journal.notes(id, "waiting"))
    frozen.freeze()
    eventually(lambda: len(journal.notes(id, "waiting")) == 2)
    other.freeze()  # for much less than its lease, so that the old attempt ends its step first
    journal.release()
    frozen.signal(signal.SIGCONT)
    fresh = once_it_works(lambda: frozen.start("plain", n=1))
    other.signal(signal.SIGCONT)
    assert frozen.end(id)["result"] == 2
    assert story(journal, id) == [(1, "before"), (1, "waiting"), (2, "waiting"), (2, "after")]
    assert frozen.kinds(id).count("interrupted") == 1
    assert frozen.end(fresh)["result"] == [1]


@pytest.mark.parametrize("fault", ["lose_reply", "hold_back"])
def test_connection_cut_around_a_steps_commit_runs_no_step_again(join, journal, postgres, fault):
    with Proxy(postgres.port) as proxy:
        replica = join(port=proxy.port)
        id = replica.start("three_steps")
        eventually(lambda: journal.notes(id, "waiting"))
        late = getattr(proxy, fault)(b"step_recorded")
        journal.release()
        assert replica.end(id)["result"] == 1
        history = replica.kinds(id)
        if late is not None:
            late.set()
        eventually(proxy.trapped.is_set)
        assert story(journal, id) == [(1, "before"), (1, "waiting"), (1, "after")]
        assert (replica.kinds(id), history.count("step_recorded")) == (history, 3)


def test_start_whose_reply_was_lost_runs_and_is_found_by_its_key(join, postgres):
    with Proxy(postgres.port) as proxy:
        replica = join(port=proxy.port)
        start = {"name": "plain", "arguments": {"n": 7}, "key": "order 7"}
        proxy.lose_reply(to=b".append(")
        with pytest.raises(Gone):
            replica.call("start", **start)
        id = replica.call("start", **start)["id"]
        assert replica.end(id)["result"] == [7]
        assert [task["id"] for task in replica.call("list")] == [id]


def test_database_that_is_killed_for_longer_than_a_lease_interrupts_no_task(join, journal, fragile):
    one, two = join(server=fragile), join("trio", server=fragile)
    asking, stepping = one.park("fragile_question"), two.start("three_steps")
    working = two.start("fragile_work")
    eventually(lambda: journal.notes(stepping, "waiting") and journal.notes(working, "began"))
    waiting = one.send("wait", id=working)
    fragile.kill()
    time.sleep(1.5 * LEASE)
    journal.release()
    with pytest.raises(Gone, match="cannot be") as refusal:
        one.start("plain", n=1)
    assert not journal.notes(stepping, "after")
    fragile.start()
    assert waiting.result(30)["result"] == "done"
    time.sleep(1.5 * LEASE)  # by now anyone who was going to be fenced has been
    two.answer(asking, True)
    assert [one.end(id)["result"] for id in (asking, stepping)] == [True, 1]
    assert not any("interrupted" in one.kinds(id) for id in (asking, stepping, working))
    assert fragile.password not in f"{refusal.value}{one.stderr}{two.stderr}"


@pytest.mark.parametrize("error", [-600, 600])
def test_replica_whose_clock_is_minutes_off_keeps_the_databases_time(join, error):
    wrong, right = join("asyncio", error), join()
    long_naps = [each.start("nap", seconds=50) for each in (right, wrong, right)]
    began = time.monotonic()
    task = wrong.end(wrong.start("nap", seconds=1.5 * LEASE))
    assert task["status"] == "completed"
    assert 1.5 * LEASE - 0.1 < time.monotonic() - began < 30
    assert abs(datetime.fromisoformat(task["updated_at"]).timestamp() - time.time()) < 30
    for id in long_naps:
        assert (right.get(id)["status"], right.kinds(id).count("started")) == ("working", 1)
    assert [task["id"] for task in right.call("list")] == [*long_naps, task["id"]]
