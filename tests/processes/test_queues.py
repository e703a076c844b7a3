"""Three workers share a queue, or a schedule, and are killed at seeded random moments."""

import collections
import json
import random
import time

import anyio
import pytest

from .events import query
from .journal import Journal
from .process import Process, eventually
from .queue_app import EVERY, QUEUE, make_board


class Workers:
    def __init__(self, log, own, rng):
        self._log, self._own, self._rng = log, own, rng
        self.all = [self._start() for _ in range(3)]
        self.await_all()

    def _start(self):
        command = ["-m", "callboard", "worker", "tests.processes.queue_app:board"]
        host = self._rng.choice([[], ["--trio"]])
        env = {"QUEUE_LOG": str(self._log)}
        return self._own(Process(*command, *host, env=env, preload="callboard"))

    def await_all(self):
        eventually(lambda: all("Running the tasks" in each.stderr for each in self.all))

    def kill(self, *indices):
        for index in indices:
            assert self.all[index].running, self.all[index].stderr
            assert "ERROR" not in self.all[index].close()

    def restart(self, *indices):
        for index in indices:
            self.all[index] = self._start()


def share_a_queue(log, own, *, kills, seed):
    rng, journal = random.Random(seed), Journal(log)
    workers, started = Workers(log, own, rng), []

    async def start(count):
        async with make_board(log, run=False) as board:
            for _ in range(count):
                name, owner = rng.choice(["resumed", "resumed", "once"]), rng.choice("aaabc")
                seconds = rng.choice([0, 0.02, 0.2])
                started.append((await board.start(name, {"seconds": seconds}, owner=owner)).id)

    def keep_busy_until(condition):
        def look():
            if query(log, "SELECT count(*) FROM queued WHERE NOT admitted") < [(20,)]:
                anyio.run(start, 20)
            return condition()

        eventually(look)

    def every_worker_has_had_work():
        return {each.pid for each in workers.all} <= {note["pid"] for note in journal.notes()}

    for _ in range(kills):
        keep_busy_until(every_worker_has_had_work)
        time.sleep(rng.uniform(0, 0.2))
        workers.kill(victim := rng.randrange(3))
        workers.restart(victim)
    keep_busy_until(every_worker_has_had_work)
    eventually(lambda: not query(log, "SELECT 1 FROM tasks WHERE expires_at IS NULL"))
    workers.kill(0, 1, 2)
    return check_queue(log, started, journal)


def check_queue(log, started, journal):
    """Go through the events in the order of their commits."""
    specs, starts, found = {}, [], collections.Counter()
    running = collections.Counter()
    for task, at, data in query(log, "SELECT task, at, data FROM events ORDER BY rowid"):
        event = json.loads(data)
        found[event["kind"]] += 1
        match event["kind"]:
            case "created":
                specs[task] = event
            case "admitted":
                starts.append(at)
                running[specs[task]["owner"]] += 1
                found["most at once"] = max(found["most at once"], running.total())
                found["most of a group"] = max(found["most of a group"], *running.values())
            case "completed":
                running[specs[task]["owner"]] -= 1
            case "failed":
                running[specs[task]["owner"]] -= 1
                assert specs[task]["name"] == "once" or "crashed" in data, data
    assert (found["most at once"], found["most of a group"]) == (QUEUE.concurrency, QUEUE.per_group)
    (most, period), starts = QUEUE.rate, sorted(starts)
    assert min(b - a for a, b in zip(starts, starts[most:], strict=False)) > period
    assert found["admitted"] == found["completed"] + found["failed"] == len(started)
    calls = collections.Counter(note["task"] for note in journal.notes())
    assert all(count == 1 for task, count in calls.items() if specs[task]["name"] == "once")
    return found


def share_a_schedule(log, own, *, mishaps, seed):
    """The schedule is hourly, and the workers' clock is moved to just before each hour."""
    rng, journal, expected = random.Random(seed), Journal(log), []
    hour = int(time.time()) // EVERY + 1

    def set_clock(moment):
        (new := log.with_name("new clock")).symlink_to(str(round(moment - time.time())))
        new.replace(log.with_name("clock"))

    def ticks():
        return sorted(at // EVERY for at in {n["task"]: n["at"] for n in journal.notes()}.values())

    def await_tick():
        expected.append(hour)
        eventually(lambda: hour in ticks())
        eventually(lambda: not query(log, "SELECT 1 FROM tasks WHERE expires_at IS NULL"))

    set_clock((hour + 0.5) * EVERY)
    workers = Workers(log, own, rng)
    eventually(lambda: query(log, "SELECT 1 FROM cursors WHERE name = 'schedule:tick'"))
    for mishap in mishaps:
        if mishap == "downtime":
            workers.kill(0, 1, 2)
            set_clock(((hour := hour + rng.randrange(2, 1000)) + 0.5) * EVERY)
            workers.restart(0, 1, 2)
            await_tick()
        elif mishap == "clock set back":  # to before a tick whose task has been pruned
            set_clock((hour + 0.6) * EVERY)
            eventually(lambda: not query(log, "SELECT 1 FROM tasks"))
            set_clock(hour * EVERY - 1)
            workers.kill(victim := rng.randrange(3))
            workers.restart(victim)
            workers.await_all()
            time.sleep(1)  # the tick comes round again, and nothing must happen
        set_clock((hour := hour + 1) * EVERY - 1)
        if mishap == "kill":
            time.sleep(rng.uniform(0.5, 1.5))
            workers.kill(victim := rng.randrange(3))
            workers.restart(victim)
        await_tick()
    workers.kill(0, 1, 2)
    assert ticks() == expected
    return len(expected)


def test_queue_keeps_its_limits_through_kills(log, own):
    share_a_queue(log, own, kills=3, seed=0)


def test_schedule_starts_one_task_a_tick_through_kills_downtime_and_a_clock_change(log, own):
    share_a_schedule(log, own, mishaps=["kill", "downtime", "clock set back"], seed=0)


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_queue_keeps_its_limits_through_two_hundred_kills(log, own):
    found = share_a_queue(log, own, kills=200, seed=1)
    print(f"\nA queue under kills: {dict(found)}")
    assert found["interrupted"] > 0


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_schedule_starts_one_task_a_tick_through_a_hundred_mishaps(log, own):
    mishaps = random.Random(1).choices(["kill", "downtime", "clock set back"], [8, 1, 1], k=100)
    print(f"\nA schedule under kills: {share_a_schedule(log, own, mishaps=mishaps, seed=1)} ticks")
