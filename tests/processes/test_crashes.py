"""SIGKILL at seeded random moments under mixed load. This tests process death, not power loss.

The seed fixes the kills and each client's choices. The system's scheduler adds its own chance.
"""

import collections
import contextlib
import itertools
import random
import re
import time

import pytest

from .clients import ENDS, Clients
from .correspondents import Correspondents
from .events import query
from .journal import Journal
from .process import eventually
from .server import Server
from .workload import MESSAGES, NOT_RESUMABLE, QUESTIONS

# What a server says of a task that the workload or a kill has failed.
EXPECTED = re.compile(
    r"Task \w+ \('conversation'\) is failed\. It ended with 1 unread of the messages 'number'\.|"
    r"Task \w+ \('\w+'\) failed: (As planned\.|The task was interrupted: its process died.*"
    r"|The task's process died \d+ times.*|The step '.+' began earlier and did not finish.*)"
)


class Cluster:
    """The servers on one log. A spare has done its imports by the time that it is needed."""

    def __init__(self, log, size, own):
        self._log, self._own = log, own
        self._hosts = itertools.cycle(["asyncio", "trio"])
        self._spare = own(Server(next(self._hosts)))
        self.servers = [self._take_spare().open(log) for _ in range(size)]

    def _take_spare(self):
        server, self._spare = self._spare, self._own(Server(next(self._hosts)))
        return server

    def kill(self, index):
        server = self.servers[index]
        assert server.running, server.stderr
        assert [line for line in server.close().splitlines() if not EXPECTED.fullmatch(line)] == []

    def restart(self, index):
        self.servers[index] = self._take_spare().open(self._log)

    def begin_restart(self, index):
        server = self._take_spare()
        server.call("ping")
        server.send("open", log=str(self._log))
        self.servers[index] = server

    def close(self):
        for index in range(len(self.servers)):
            self.kill(index)
        self._spare.close()


def crash(log, own, *, processes, kills, seed):
    rng = random.Random(seed)
    with contextlib.closing(Cluster(log, processes, own)) as cluster:
        clients = Clients(cluster.servers, seed)
        correspondents = Correspondents(cluster.servers, seed)
        try:
            while kills:
                await_replies(clients, rng.randrange(10, 120))
                time.sleep(rng.uniform(0, 0.01))
                victim = rng.randrange(processes)
                cluster.kill(victim)
                kills -= 1
                if kills and rng.random() < 0.2:  # again, while it opens the log and takes over
                    cluster.begin_restart(victim)
                    time.sleep(rng.uniform(0, 0.03))
                    cluster.kill(victim)
                    kills -= 1
                cluster.restart(victim)
        finally:
            try:
                clients.stop()
            finally:
                correspondents.stop()
        tasks = finish(clients, cluster.servers[0], log)
        histories = {id: cluster.servers[-1].call("history", id=id) for id in tasks}

    assert query(log, "PRAGMA integrity_check") == [("ok",)]
    notes = collections.defaultdict(list)
    for note in Journal(log).notes():
        notes[note["task"]].append(note)
    assert notes.keys() <= tasks.keys(), "a handler ran for a task that is not in the log"
    conversations = {id: tasks[id] for chain in correspondents.chains.values() for id in chain}
    check_starts(clients, {id: task for id, task in tasks.items() if id not in conversations})
    for n, chain in correspondents.chains.items():
        check_chain(n, [tasks[id] for id in chain], histories, notes)
    for id, task in tasks.items():
        try:
            check_acknowledged(clients, task, histories[id])
            if id in conversations:
                check_output(task, histories[id], correspondents.read[id])
            else:
                check_outcome(clients, task, histories[id])
            check_runs(task, histories[id], notes[id])
        except AssertionError as error:
            error.add_note("\n".join(map(str, [f"seed {seed}", task, *histories[id], *notes[id]])))
            raise
    return totals(clients, tasks, histories)


def await_replies(clients, count):
    target = clients.replies + count
    eventually(lambda: clients.check() or clients.replies >= target)


def finish(clients, server, log):
    """Answer what is still asked until every task has ended, and return them all."""
    while clients.in_doubt:
        clients.start(server, None)

    def all_ended():
        live = query(log, "SELECT id FROM tasks WHERE status IN ('working', 'input_required')")
        for (id,) in live:
            clients.attend(server, id)
        return not live

    eventually(all_ended)
    return {id: clients.attend(server, id) for (id,) in query(log, "SELECT id FROM tasks")}


def data_of(history, kind):
    return [event["data"] for event in history if event["kind"] == kind]


def answers_in(history):
    return [
        (key, response["content"]["value"])
        for answered in data_of(history, "answered")
        for key, response in answered["responses"].items()
    ]


def check_starts(clients, tasks):
    """Each start made exactly one task, however often it had to be sent."""
    assert {id for id, task in tasks.items() if task["parent"] is None} == clients.started.keys()
    parents = [task["parent"] for task in tasks.values() if task["parent"]]
    assert len(parents) == len(set(parents))


def check_acknowledged(clients, task, history):
    id = task["id"]
    if request := clients.started.get(id):
        assert request.items() <= history[0]["data"].items()
    assert clients.answers[id].items() <= set(answers_in(history))
    assert id not in clients.cancels or task["cancel_requested"]
    earlier = clients.histories.get(id, [])
    assert history[: len(earlier)] == earlier


def check_outcome(clients, task, history):
    """It ended once, and in a way that it had a reason to."""
    assert [event["kind"] for event in history if event["kind"] in ENDS] == [task["status"]]
    assert history[-1]["kind"] == task["status"]
    name, crashes = task["name"], len(data_of(history, "interrupted"))
    match task["status"], task["error"] and task["error"]["data"]["reason"]:
        case "completed", None:
            answers = [value for _, value in answers_in(history)]
            assert len(answers) == QUESTIONS.get(name, 0)
            assert task["result"] == [history[0]["data"]["arguments"]["n"], *answers]
        case "cancelled", None:
            assert {task["id"], task["parent"]} & clients.cancels_sent
        case _, "planned":
            assert name == "failing"
        case _, "interrupted":
            assert (name in NOT_RESUMABLE, crashes) == (True, 1)
        case _, "step_interrupted":
            assert name == "once"
            assert crashes >= 1
        case _, reason:
            assert reason == "crashed"
            assert crashes >= 3


def check_chain(n, chain, histories, notes):
    """Over a task and its retries, each message came once and no finished step ran again."""
    assert chain[-1]["result"] == [n, *range(MESSAGES)]
    assert [task["retry_of"] for task in chain] == [None] + [task["id"] for task in chain[:-1]]
    assert {task["error"]["data"]["reason"] for task in chain[:-1]} <= {"planned", "crashed"}
    sent, recorded = [], set()
    for id in (task["id"] for task in chain):
        sent += [message["value"] for message in data_of(histories[id], "sent")]
        assert recorded.isdisjoint(note.get("step") for note in notes[id])
        recorded |= {step["name"] for step in data_of(histories[id], "step_recorded")}
    assert sent == list(range(MESSAGES))


def check_output(task, history, read):
    """A reader that kept reconnecting saw every chunk once and in order."""
    emitted = [value for event in data_of(history, "emitted") for value in event["values"]]
    positions = [chunk["position"] for chunk in read]  # less those of a step's replaced runs
    assert positions == sorted(set(positions))
    assert [chunk["value"] for chunk in read] == [emitted[at - 1] for at in positions]
    outside = [chunk["value"] for chunk in read if chunk["step"] is None]
    assert outside == [["said", turn] for turn in range(len(outside))]
    assert task["status"] == "failed" or len(outside) == MESSAGES
    for step in data_of(history, "step_recorded"):
        its = [chunk for chunk in read if chunk["step"] == step["name"]]
        newest = [chunk["value"] for chunk in its if chunk["attempt"] == its[-1]["attempt"]]
        assert newest == ["one", "two", "three"]


def check_runs(task, history, notes):
    """Compare the log with what the handlers did."""
    attempts = [note["attempt"] for note in notes]
    assert attempts == sorted(attempts), "two attempts overlapped"
    began = [note["attempt"] for note in notes if note["what"].startswith("began")]
    assert len(began) == len(set(began)), "an attempt ran twice"
    assert set(began) <= {started["attempt"] for started in data_of(history, "started")}
    if task["name"] in NOT_RESUMABLE:
        whats = [note["what"] for note in notes]
        assert len(whats) == len(set(whats)), "a handler that does not resume ran twice"

    runs = [(note["step"], note["attempt"]) for note in notes if note["what"] == "step"]
    assert len(runs) == len(set(runs))
    assert [step for step, _ in runs].count("once") <= 1
    # A step returns the number of the attempt that ran it.
    recorded = {step["name"]: step["result"] for step in data_of(history, "step_recorded")}
    for step, attempt in runs:
        assert attempt <= recorded.get(step, attempt), "a recorded step ran again"
    for note in notes:
        if note["what"] == "got":
            assert recorded.get(note["step"]) == note["value"]

    kinds = [event["kind"] for event in history]
    if "cancel_requested" in kinds:
        assert "started" not in kinds[kinds.index("cancel_requested") :]


def totals(clients, tasks, histories):
    kinds = collections.Counter(event["kind"] for events in histories.values() for event in events)
    reasons = [task["error"]["data"]["reason"] for task in tasks.values() if task["error"]]
    return collections.Counter(
        {
            "tasks": len(tasks),
            "events": kinds.total(),
            "answers acknowledged": sum(map(len, clients.answers.values())),
            "cancels acknowledged": len(clients.cancels),
            "steps recorded": kinds["step_recorded"],
            "messages sent": kinds["sent"],
            "events of output": kinds["emitted"],
            "retries": kinds["inherited"],
            "handlers cut off": kinds["interrupted"],
            "completed": kinds["completed"],
            "cancelled": kinds["cancelled"],
        }
    ) + collections.Counter(f"failed as {reason}" for reason in reasons)


@pytest.mark.parametrize("processes", [1, 3])
def test_ten_kills_under_load_lose_nothing(log, own, processes):
    found = crash(log, own, processes=processes, kills=10, seed=processes)
    for proof_of_load in ("handlers cut off", "answers acknowledged", "steps recorded", "retries"):
        assert found[proof_of_load] > 0


@pytest.mark.soak
@pytest.mark.timeout(0)
def test_a_thousand_kills_under_load_lose_nothing(tmp_path, own):
    found, began = collections.Counter(), time.monotonic()
    for seed in range(20):
        (folder := tmp_path / str(seed)).mkdir()
        processes = 3 if seed % 2 else 1
        found += crash(folder / "tasks.db", own, processes=processes, kills=50, seed=seed)
        found["kills"] += 50
    print(f"\nThe crash test took {time.monotonic() - began:.0f} s.")
    for name, count in found.items():
        print(f"{count:>9,} {name}")
    assert found["handlers cut off"] > found["kills"]
