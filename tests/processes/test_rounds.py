"""A task goes through quick rounds in a worker that is killed, while this process writes to it."""

import collections
import itertools
import os
import random

import anyio
import pytest

from tests.builders import accept
from tests.core.rig import query

from .journal import Journal
from .process import PATIENCE, Process
from .rounds_app import make_board

LONG = pytest.param(100, marks=[pytest.mark.soak, pytest.mark.timeout(1800)])
ON_POSTGRES = pytest.param("postgres", marks=[pytest.mark.postgres, pytest.mark.shared])


class Customer:
    """Sends numbered messages, each twice, and answers old questions again before the new."""

    def __init__(self, board, id):
        self._board, self._id = board, id
        self._asked = []  # each question's key, with the round that it names
        self.sent = self.round = self.late_answers = 0

    async def act(self):
        board, id = self._board, self._id
        # A round reads one, and none while a dead worker's lease runs out. The inbox has a limit.
        if self.sent - self.round < 200:
            for number in {max(self.sent - 3, 0), self.sent}:
                await board.send(id, "note", number, key=str(number))
            self.sent += 1
        task = await board.get(id)
        assert task.status in ("working", "input_required")
        assert (task.published or 0) >= self.round
        self.round = task.published or 0
        for key, round in self._asked[-2:]:
            if round < self.round:
                assert await board.answer(id, {key: accept(value=round)}) == []
                self.late_answers += 1
        for key, request in task.questions.items():
            self._asked.append((key, round := int(request["params"]["message"])))
            await board.answer(id, {key: accept(value=round)})

    async def act_until(self, condition):
        with anyio.fail_after(PATIENCE):
            while not condition():
                await self.act()
                await anyio.sleep(0.02)


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("kills", [3, LONG])
@pytest.mark.parametrize("store", ["sqlite", ON_POSTGRES])
async def test_nothing_is_lost_doubled_or_taken_by_the_wrong_round(
    own, log, tmp_path, store, kills
):
    rng, journal = random.Random(kills), Journal(tmp_path / "journal")
    env = {"ROUNDS_LOG": os.fspath(log), "ROUNDS_JOURNAL": str(tmp_path / "journal")}

    def start_worker():
        command = "-m", "callboard", "worker", "tests.processes.rounds_app:board"
        return own(Process(*command, *rng.choice([[], ["--trio"]]), env=env, preload="callboard"))

    def replace(worker):
        assert worker.running, worker.stderr
        assert "ERROR" not in worker.close()
        return start_worker()

    def values(what):
        """By round, from all its runs."""
        found = collections.defaultdict(list)
        for note in journal.notes(id, what):
            found[note["round"]].append(note["value"])
        return found

    def one_a_round(what):
        assert all(len(set(each)) == 1 for each in values(what).values()), what
        return [each[0] for each in values(what).values()]

    async with make_board(log, journal, run=False) as board:
        id, worker = (await board.start("renew")).id, start_worker()
        customer = Customer(board, id)
        for _ in range(kills):
            goal = customer.round + rng.randint(4, 8)
            await customer.act_until(lambda goal=goal: customer.round >= goal)
            await anyio.sleep(rng.uniform(0, 0.04))
            worker = replace(worker)
        oldest = "SELECT min(seq) FROM events WHERE task = ?"
        await customer.act_until(lambda: query(log, oldest, id) > [(1,)])
        goal = customer.round + 2
        await customer.act_until(lambda: customer.round >= goal)
        await board.cancel(id)
        with anyio.fail_after(PATIENCE):
            task = await board.wait(id)

    assert task.status == "cancelled"
    assert list(values("refund").values()) == [[list(range(customer.sent))]]
    assert list(values("began")) == list(range(task.published + 1))
    assert customer.late_answers
    assert len(values("answer")) > kills
    assert all(set(answers) == {round} for round, answers in values("answer").items())
    keys, children = one_a_round("charge"), one_a_round("child")
    assert len(set(keys)) == len(keys) >= task.published
    assert len(journal.notes(id, "charge")) <= len(keys) + kills
    assert len(set(children)) == len(children) > 1
    times = [*itertools.chain(*zip(one_a_round("began"), one_a_round("charged"), strict=False))]
    assert times == sorted(times)
