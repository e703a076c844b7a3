"""Mishaps at seeded random moments, under the mixed load and the checks of the crash test."""

import collections
import itertools
import os
import random
import signal
import time

import pytest

from tests.postgres.proxy import Proxy
from tests.postgres.servers import PgBouncer
from tests.processes import test_crashes as crashes
from tests.processes.clients import Clients
from tests.processes.journal import Journal
from tests.processes.process import Gone, eventually

from .replica import Replica

pytestmark = pytest.mark.postgres

LEASE = 2
TO_REPLICAS = ["kill", "freeze"]
TO_THE_DATABASE = ["cut", "lose_reply", "delay_commit", "kill_database"]

# Notes, as each commit ends, whether its holder had been fenced.
WITNESS = """
SET search_path = {schema};
CREATE TABLE intruders (holder text);
CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    INSERT INTO intruders SELECT NEW.holder EXCEPT SELECT id FROM holders; RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER witness AFTER INSERT ON commits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.positions IS NOT NULL) EXECUTE FUNCTION witness()
"""


class Fleet:
    """Three replicas with clocks that disagree, and what can befall them."""

    def __init__(self, database, proxy, schema, log, own, lease):
        self.database, self.proxy, self.schema = database, proxy, schema
        url = database.url(proxy.port, schema=schema, lease=lease)
        kinds = zip(itertools.cycle(["asyncio", "trio"]), itertools.cycle([0, 300, -300]))
        self._new = lambda: own(Replica(*next(kinds)))
        self._open = lambda replica: replica.open(url, log)
        *first, self._spare = (self._new() for _ in range(4))
        self.replicas = list(map(self._open, first))
        database.query(WITNESS.format(schema=schema))

    def column(self, sql):
        return [value for (value,) in self.database.query(sql.replace("@", f"{self.schema}."))]

    def kill(self, victim):
        assert self.replicas[victim].running, self.replicas[victim].stderr
        assert "Traceback" not in (output := self.replicas[victim].close()), output
        self.replicas[victim], self._spare = self._open(self._spare), self._new()

    def freeze(self, victim):
        replica = self.replicas[victim]
        replica.freeze()
        eventually(lambda: not self.column(f"SELECT id FROM @holders WHERE id ~ '^{replica.pid}-'"))
        replica.signal(signal.SIGCONT)

    def cut(self, _):
        self.proxy.cut()

    def lose_reply(self, _):
        self.proxy.lose_reply(to=b".append(")
        eventually(self.proxy.trapped.is_set)

    def delay_commit(self, victim):
        release = self.proxy.hold_back(b".append(")
        time.sleep(0.1 * victim)
        release.set()
        eventually(self.proxy.trapped.is_set)

    def kill_database(self, victim):
        self.database.kill()
        time.sleep(victim * LEASE * 0.6)
        self.database.start()


def suffer(fleet, log, mishaps, seed):
    """Go through the mishaps, check every task, and return the totals."""
    rng, suffered = random.Random(seed), collections.Counter()
    clients = Clients(fleet.replicas, seed)
    try:
        for mishap in mishaps:
            crashes.await_replies(clients, rng.randrange(100, 300))
            getattr(fleet, mishap)(rng.randrange(3))
            suffered[f"mishap: {mishap}"] += 1
        crashes.await_replies(clients, 100)
    finally:
        clients.stop()

    def all_ended():
        try:
            while clients.in_doubt:
                clients.start(server, None)
            live = fleet.column("SELECT id FROM @tasks WHERE expires_at IS NULL")
            return not [clients.attend(server, id) for id in live]
        except Gone:
            return False

    server = fleet.replicas[0]
    try:
        eventually(all_ended)
    except AssertionError as error:
        stuck = "SELECT task || data FROM @events JOIN @tasks ON id = task WHERE expires_at IS NULL"
        error.add_note(
            "\n".join([f"seed {seed}", *fleet.column(f"{stuck} ORDER BY task, position")])
        )
        raise
    tasks = {id: clients.attend(server, id) for id in fleet.column("SELECT id FROM @tasks")}
    histories = {id: server.call("history", id=id) for id in tasks}
    notes = collections.defaultdict(list)
    for note in Journal(log).notes():
        notes[note["task"]].append(note)
    assert fleet.column("SELECT holder FROM @intruders") == []
    assert notes.keys() <= tasks.keys(), "a handler ran for a task that is not in the log"
    crashes.check_starts(clients, tasks)
    for id, task in tasks.items():
        if suffered["mishap: freeze"]:  # what was frozen in mid-step goes on after its successor
            notes[id].sort(key=lambda note: note["attempt"])
        try:
            crashes.check_acknowledged(clients, task, histories[id])
            crashes.check_outcome(clients, task, histories[id])
            crashes.check_runs(task, histories[id], notes[id])
        except AssertionError as error:
            error.add_note("\n".join(map(str, [f"seed {seed}", task, *histories[id], *notes[id]])))
            raise
    for replica in fleet.replicas:
        assert "Traceback" not in (output := replica.close()), output
    return crashes.totals(clients, tasks, histories) + suffered


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pgbouncer"])
def test_replicas_killed_and_frozen_under_load_lose_nothing(
    postgres, pgbouncer, schema, log, own, pooled
):
    with Proxy((pgbouncer if pooled else postgres).port) as proxy:
        fleet = Fleet(postgres, proxy, schema, log, own, LEASE)
        found = suffer(fleet, log, ["kill", "freeze", "kill", "cut", "kill"], seed=pooled)
    for proof_of_load in ("handlers cut off", "answers acknowledged", "steps recorded"):
        assert found[proof_of_load] > 0


def test_trouble_with_the_database_under_load_interrupts_no_task(fragile, schema, log, own):
    with Proxy(fragile.port) as proxy:
        fleet = Fleet(fragile, proxy, schema, log, own, 2 * LEASE)
        found = suffer(fleet, log, TO_THE_DATABASE * 2, seed=1)
    assert (found["handlers cut off"], found["steps recorded"] > 0) == (0, True)


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_minutes_of_mishaps_lose_nothing(fragile, tmp_path, own):
    """For $SOAK_SECONDS. Of three rounds one spares the replicas, and one goes through a pooler."""
    found, began = collections.Counter(), time.monotonic()
    with PgBouncer(fragile) as pooler:
        for seed in itertools.count():
            if time.monotonic() - began > float(os.environ.get("SOAK_SECONDS", 600)):
                break
            (folder := tmp_path / str(seed)).mkdir()
            log, spared, pooled = folder / "journal", seed % 3 == 1, seed % 3 == 2
            kinds = TO_THE_DATABASE + ([] if spared else TO_REPLICAS * 2)
            mishaps = random.Random(seed).choices(kinds, k=15)
            with Proxy((pooler if pooled else fragile).port) as proxy:
                fleet = Fleet(fragile, proxy, f"soak_{seed}", log, own, LEASE * (1 + spared))
                found += (totals := suffer(fleet, log, mishaps, seed))
            assert not (spared and totals["handlers cut off"])
    print(f"\nThe mishaps on PostgreSQL took {time.monotonic() - began:.0f} s.")
    for name, count in sorted(found.items()):
        print(f"{count:>9,} {name}")
