"""Each made-up handler is run whole, and then once more from each of its events."""

import collections
import functools
import itertools
import json
import shutil

import anyio
import attrs
import pytest
from msgspec.structs import replace

from callboard import Board, TaskConfig, TaskContext
from callboard._api.board import setup_of
from callboard._debug.verify import follow_table
from callboard._engine.world import World
from callboard._handler.journal.replay import Replay
from callboard_statemachine import events as e
from callboard_statemachine.fold import fold
from callboard_statemachine.state import State
from callboard_storage.sqlite.log import Log
from callboard_storage.sqlite.store import SQLiteStore
from callboard_storage.store import Append
from tests.builders import accept

from . import virtual
from .programs import Run, leaves, program

RESUME = TaskConfig(resume=True)
EPOCH = 1_000_000.0


@attrs.define
class Life:
    run: Run
    result: object
    records: list  # of the task and its children, in the order of their commits


async def live(tree, log, records=()):
    """Run the program to its end, on a log that a crash left with these records."""
    start, committed = records[-1].at if records else EPOCH, list(records)
    board, born = Board(log, shutdown_grace=0), anyio.current_time()
    run = Run(board, lambda: start + anyio.current_time() - born)

    class Planted(Log):
        def stage(self, appends, cursors=()):
            losers = super().stage(appends, cursors)
            committed.extend(r for a in appends if a.state.id not in losers for r in a.records)
            return losers

    def open_log(path):
        opened = Planted(path)
        opened._writer.execute("PRAGMA synchronous = OFF")
        tasks = by_task(records).items()
        Log.stage(opened, [Append(each, fold(id, each), is_copy=True) for id, each in tasks])
        opened.commit()
        return opened

    opener = functools.partial(SQLiteStore.open, open_log=open_log)
    setup_of(board).world = World(open_store=opener, now=run.now, handle_signals=False)

    @board.task(config=RESUME)
    async def child(name: str, duration: float, task: TaskContext) -> float:
        await task.sleep("nap", duration)
        return duration

    @board.task(config=RESUME)
    async def main(task: TaskContext):
        run.task = task
        return await run.play(tree)

    async with board, anyio.create_task_group() as people:
        id = (await board.start(main, key="only")).id
        people.start_soon(answer_each_in_its_time, board, id, tree, committed, run.now)
        with anyio.fail_after(60):
            task = await board.wait(id)
        assert task.status == "completed", (await board.history(id))[-1]
        people.cancel_scope.cancel()
        history = committed.copy()
    return Life(run, task.result, history)


async def answer_each_in_its_time(board, id, tree, committed, now):
    delays, met = {name: duration for _, name, duration in leaves(tree)}, set()

    async def answer(key, name):
        [at] = [r.at for r in committed if isinstance(r.event, e.Asked) and key in r.event.requests]
        await anyio.sleep(max(at + delays[name] - now(), 0))
        await board.answer(id, {key: accept(f"to {name}")})

    async with anyio.create_task_group() as group:
        async for task in board.watch(id):
            for key in task.questions.keys() - met:
                met.add(key)
                group.start_soon(answer, key, task.questions[key]["params"]["message"])


def by_task(records):
    tasks = collections.defaultdict(list)
    for record in records:
        tasks[record.task].append(record)
    return tasks


def on_record(records):
    """The leaves whose outcome the log holds, and of those the ones that were given up."""
    states = {id: fold(id, each) for id, each in by_task(records).items()}
    state = states[records[0].task]

    def leaf(call):
        if call.kind == "question":
            asked = state.questions.get(call.name)
            return asked and json.loads(bytes(asked.request))["params"]["message"]
        return name_of(states[call.name]) if call.kind == "task" else call.name

    ended = {call: entry for call, entry in state.calls.items() if entry.ending}
    calls = [call for call in ended if call.kind != "child"]
    return set(map(leaf, calls)), {leaf(call) for call in calls if ended[call].cut}


def name_of(child):
    return json.loads(bytes(child.spec.arguments))["name"]


def compare(first, again, cut):
    """Returns whether the two runs had to end alike."""
    recorded, given_up = on_record(first.records[:cut])
    for steps in {steps for steps, _, _ in first.run.seen if recorded.isdisjoint(steps)}:
        saw = [
            (name, outcome)
            for inside, name, outcome in first.run.seen
            if inside == steps and name in (given_up if outcome == "given up" else recorded)
        ]
        sees = [(name, outcome) for _, name, outcome in again.run.seen if name in dict(saw)]
        # A step that was cut short may now be given up before it has begun again.
        assert sees == saw or (steps and not sees and steps[-1] not in again.run.began)
    _, *children = (fold(id, each) for id, each in by_task(again.records).items())
    assert len(set(map(name_of, children))) == len(children)
    assert not recorded.intersection(again.run.began)
    for id, records in by_task(again.records).items():
        assert isinstance(follow_table(id, records), State)
    at = first.records[cut - 1].at
    if any(began - 1e-6 <= at <= ended + 1e-6 for began, ended in first.run.races):
        return False
    assert in_any_order(again.result) == in_any_order(first.result)
    assert again.run.effects | (first.run.effects & recorded) == first.run.effects
    return True


def in_any_order(result):
    """A step that is cut short ends later, which may change the order within a group."""
    if isinstance(result, list) and isinstance(result[0], list) and result[0][0] in ("0", "1"):
        return {number: in_any_order(each) for number, each in result}
    return list(map(in_any_order, result)) if isinstance(result, list) else result


@pytest.fixture
def restart_everywhere(tmp_path):
    Log(template := tmp_path / "template.db").close()
    totals = collections.Counter()

    def fresh():
        return shutil.copyfile(template, tmp_path / "tasks.db")

    def check(backend, seed, plant=lambda records: records):
        tree = program(seed)
        first = virtual.run(backend, functools.partial(live, tree, fresh()))
        totals.update(record.event.kind() for record in first.records)
        totals.update(kind for kind in ("nest", "deep", "child") if f"('{kind}'," in str(tree))
        for cut in range(1, len(first.records)):
            if (planted := plant(first.records[:cut])) is None:
                continue
            try:
                again = virtual.run(backend, functools.partial(live, tree, fresh(), planted))
                totals["alike" if compare(first, again, cut) else "undecided"] += 1
            except BaseException as error:
                error.add_note(f"Seed {seed}, restarted after event {cut} of {tree}:")
                error.add_note("\n".join(f"{r.at:.3f} {r.event}"[:150] for r in planted))
                raise

    check.totals = totals
    return check


def check_seeds(restart_everywhere, backend, seeds):
    for seed in seeds:
        restart_everywhere(backend, seed)
    totals = restart_everywhere.totals
    expected = [
        "step_failed",
        "gave_up",
        "woke",
        "joined",
        "answered",
        "alike",
        "nest",
        "deep",
        "child",
        "undecided",
    ]
    assert [name for name in expected if not totals[name]] == []


@pytest.mark.parametrize("loop", virtual.LOOPS)
def test_restarted_run_sees_what_the_first_run_saw(restart_everywhere, loop):
    check_seeds(restart_everywhere, loop, range(8))


@pytest.mark.soak
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("loop", virtual.LOOPS)
def test_the_same_holds_for_300_handlers(restart_everywhere, loop):
    check_seeds(restart_everywhere, loop, range(300))
    print(f"\nresuming under {loop}: {dict(restart_everywhere.totals)}")


def fails_somewhere(restart_everywhere, **options):
    with pytest.raises(AssertionError):  # noqa: PT012
        for seed in range(60):
            restart_everywhere("trio", seed, **options)


@pytest.mark.parametrize("kind", [e.StepFailed, e.GaveUp, e.Woke, e.Joined])
def test_that_fails_if_a_kind_of_record_is_left_out(restart_everywhere, kind, monkeypatch):
    monkeypatch.setattr(f"{__name__}.follow_table", lambda id, records: State(id))

    def without(records):
        if any(isinstance(record.event, kind) for record in records):
            nothing = e.StatusSet("")
            return [replace(r, event=nothing) if isinstance(r.event, kind) else r for r in records]
        return None

    fails_somewhere(restart_everywhere, plant=without)


def test_that_fails_if_the_order_is_left_out(restart_everywhere, monkeypatch):
    add, turns = Replay.add, itertools.count()

    def as_they_come(self, call, order, just_came):
        add(self, call, (0, next(turns)), just_came=just_came)

    monkeypatch.setattr(Replay, "add", as_they_come)
    fails_somewhere(restart_everywhere)
