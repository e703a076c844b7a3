"""Starting, reading and listing tasks."""

import contextlib
import contextvars
import dataclasses
import functools
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated

import anyio
import pydantic
import pytest

from callboard import (
    Board,
    BoardClosed,
    CallboardError,
    InvalidInput,
    Preparation,
    Result,
    Status,
    TaskConfig,
    TaskContext,
    UnknownTask,
)
from tests.builders import accept
from tests.core.rig import asked, count_events, finish, kinds, launch, logged, query, until


async def double(n: int = 21) -> int:
    return n * 2


async def confirm(task: TaskContext) -> bool:
    return await task.ask("Go on?", bool)


async def test_task_runs_from_start_to_result(board):
    board.task()(double)
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    started = await board.start("double", {"n": 4})
    task = await board.wait(started.id)

    assert started.status is Status.WORKING
    assert (task.name, task.status, task.result) == ("double", "completed", 8)
    assert (task.owner, task.parent, task.message, task.error, task.meta) == (None,) * 5
    assert (task.questions, task.result_meta, task.cancel_requested) == ({}, None, False)
    assert before <= task.created_at <= task.updated_at <= datetime.now(UTC)
    assert await board.get(task.id) == task
    assert await kinds(board, task.id) == ["created", "started", "completed"]


async def test_task_admitted_at_once_takes_two_commits(board):
    await finish(board, double)
    await until(lambda: board.statistics().events >= 3)  # a read can come before the count
    statistics = board.statistics()
    assert (statistics.commits, statistics.events) == (2, 3)
    assert statistics.commit_seconds > 0


async def test_callers_share_commits(board):
    board.task()(double)
    async with anyio.create_task_group() as callers:
        for _ in range(50):
            callers.start_soon(board.start, "double")
    assert board.statistics().commits < 25


async def test_defaults_are_committed_with_the_arguments(board):
    task = await finish(board, double)
    assert (await board.history(task.id))[0].data["arguments"] == {"n": 21}


class Size(pydantic.BaseModel):
    width: int = pydantic.Field(gt=0)


@dataclass
class Parcel:
    size: Size
    due: date


@dataclass
class Letter:
    text: str


async def test_arguments_reach_the_handler_as_their_annotated_types(board):
    seen = []

    async def ship(
        parcel: Parcel, size: Size, either: Parcel | Letter, raw, to: Path = Path("out")
    ):
        seen.extend([parcel, size, either, raw, to])

    parcel = Parcel(Size(width=1), date(2030, 1, 2))
    arguments = {"parcel": parcel, "size": {"width": 2}, "either": {"text": "hi"}, "raw": (1, 2)}
    await finish(board, ship, arguments)
    assert seen == [parcel, Size(width=2), Letter("hi"), [1, 2], Path("out")]


async def test_wrong_arguments_are_refused_and_nothing_is_written(board, log):
    @board.task()
    async def resize(n: int, scale: Annotated[int, pydantic.Field(gt=0)] = 1, *, task: TaskContext):
        pass

    for arguments, complaint in [
        ({}, "needs the argument 'n'"),
        ({"n": "7"}, "argument 'n' of 'resize'"),
        ({"n": 1, "m": 2}, "takes no argument 'm'"),
        ({"n": 1, "task": None}, "takes no argument 'task'"),
        ({"n": 1, "scale": 0}, "greater than 0"),
        ({"n": object()}, "object has no JSON form"),
        ({"n": float("nan")}, "nan has no JSON form"),
        ({"n": "\ud800"}, "cannot be written as JSON"),
        ([1], "a mapping"),
    ]:
        with pytest.raises(InvalidInput, match=complaint):
            await board.start("resize", arguments)
    assert count_events(log) == 0


async def test_wrong_options_are_refused_and_nothing_is_written(board, log):
    board.task()(double)
    for options in [
        {"ttl": -1},
        {"ttl": float("nan")},
        {"ttl": "1h"},
        {"owner": 7},
        {"owner": ""},
        {"owner": "a\0b"},
        {"key": ""},
        {"key": "\ud800"},
        {"meta": [1]},
        {"meta": {"a": object()}},
    ]:
        with pytest.raises(InvalidInput):
            await board.start("double", **options)
    with pytest.raises(InvalidInput, match=r"no handler named 'triple'. This board has: double"):
        await board.start("triple")
    assert count_events(log) == 0


def test_functions_that_cannot_be_handlers_are_refused(log):
    board = Board(log)

    def star(*args): ...

    async def stream():
        yield

    assert board.task()(double) is double
    for fn, complaint in [
        (double, "already"),
        (star, "named parameter"),
        (stream, "generator"),
        (functools.partial(double), "has no name"),
    ]:
        with pytest.raises(InvalidInput, match=complaint):
            board.task()(fn)
    with pytest.raises(InvalidInput, match="TaskConfig"):
        board.task(config=True)


async def test_any_callable_can_be_a_handler(board):
    class Adder:
        async def __call__(self, n: int):
            return n + 1

        async def method(self, n: int):
            return n + 2

    @functools.wraps(double)
    def decorated(*args, **kwargs):
        return double(*args, **kwargs)

    async def typed_for_checkers(n: "int") -> "NotImportedAtRunTime":  # noqa: F821
        return n

    handlers = [Adder(), Adder().method, functools.partial(double), decorated, typed_for_checkers]
    results = []
    for number, handler in enumerate(handlers):
        board.task(name=f"h{number}")(handler)
        results.append((await board.wait((await board.start(f"h{number}", {"n": 5})).id)).result)
    assert results == [6, 7, 10, 10, 5]


async def test_annotation_that_cannot_be_resolved_is_named(board):
    @board.task()
    async def broken(n: "Missing"): ...  # noqa: F821

    with pytest.raises(InvalidInput, match=r"'broken'.*Missing"):
        await board.start("broken", {"n": 1})


async def test_changing_a_value_never_changes_the_task(board):
    kept = {"list": [1]}

    @board.task()
    async def echo(items: list[int], task: TaskContext):
        items.append(2)
        await task.ask("Go on?", bool)
        return Result(kept, meta=kept)

    arguments, meta = {"items": [1]}, {"tags": ["a"]}
    id = (await board.start("echo", arguments, meta=meta)).id
    arguments["items"].append(9)
    meta["tags"].append("b")
    (await asked(board, id)).questions["q1"].clear()
    assert (await board.get(id)).questions["q1"]
    await board.answer(id, {"q1": accept()})
    first = await board.wait(id)
    for values in (kept["list"], first.result["list"], first.result_meta["list"]):
        values.append(9)
    first.meta.clear()

    task = await board.get(id)
    assert (task.result, task.result_meta) == ({"list": [1]}, {"list": [1]})
    assert task.meta == {"tags": ["a"]}
    assert (await board.history(id))[0].data["arguments"] == {"items": [1]}
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.status = "failed"


async def test_empty_metadata_is_none(board):
    @board.task()
    async def bare():
        return Result(1, meta={})

    task = await board.wait((await board.start("bare", meta={})).id)
    assert (task.meta, task.result_meta) == (None, None)


async def test_text_stays_text(board):
    text = "'; DROP TABLE events; -- %s {0} \x1b[31m 日本語 🎉\n"

    @board.task(name=text)
    async def echo(value: str):
        return value

    started = await board.start(text, {"value": text + "\0"}, owner=text, key=text)
    task = await board.wait(started.id, owner=text)
    assert (task.name, task.owner, task.result) == (text, text, text + "\0")
    assert await board.list(name=text, owner=text) == [task]


async def test_ids_sort_by_creation_and_hold_128_random_bits(board):
    board.task()(double)
    ids = [(await board.start("double")).id for _ in range(40)]
    assert ids == sorted(ids)
    assert all(re.fullmatch("[0-9a-f]{45}", id) for id in ids)
    for bit in range(128):
        assert {int(id, 16) >> bit & 1 for id in ids} == {0, 1}


async def first_of(changes):
    async with contextlib.aclosing(changes):
        return await anext(changes)


def calls_on(board, id, **options):
    return [
        lambda: board.get(id, **options),
        lambda: board.wait(id, **options),
        lambda: first_of(board.watch(id, **options)),
        lambda: board.history(id, **options),
        lambda: board.answer(id, {"q1": accept()}, **options),
        lambda: board.cancel(id, **options),
    ]


async def test_unknown_id_is_an_error_and_nothing_is_written(board, log):
    for id in ["nope", "", "\ud800", "%"]:
        for call in calls_on(board, id):
            with pytest.raises(UnknownTask):
                await call()
    assert count_events(log) == 0


async def test_task_passed_in_place_of_its_id_is_explained(board):
    for call in calls_on(board, await finish(board, double)):
        with pytest.raises(InvalidInput, match="not Task"):
            await call()


@pytest.mark.parametrize(("owner", "other"), [("ann", "bob"), ("ann", None), (None, "bob")])
async def test_another_owners_task_looks_like_an_unknown_id(board, log, owner, other):
    board.task()(confirm)
    id = (await board.start("confirm", owner=owner)).id
    task, events = await asked(board, id), count_events(log)
    with pytest.raises(UnknownTask) as unknown:
        await board.get("nope", owner=other)

    for call in calls_on(board, id, owner=other):
        with pytest.raises(UnknownTask) as foreign:
            await call()
        assert foreign.value.args == unknown.value.args
    assert await board.list(owner=other) == []
    assert count_events(log) == events
    assert await board.list(owner=owner) == await board.list() == [task]
    assert await board.get(id, owner=owner) == task


async def test_operator_finds_and_cancels_a_task_whose_client_never_came_back(board):
    board.task()(confirm)
    await asked(board, (await board.start("confirm", owner="ann")).id)

    [forgotten] = await board.list(status="input_required")
    await board.cancel(forgotten.id, by="night shift")
    assert (await board.wait(forgotten.id)).status == "cancelled"
    causes = {event.kind: event.by for event in await board.history(forgotten.id)}
    assert (causes["created"], causes["cancel_requested"]) == ("client", "night shift")


async def test_list_filters_and_pages_oldest_first(board):
    board.task()(double)
    board.task()(confirm)
    ids = [(await board.start(name)).id for name in ["double", "confirm"] * 3]
    for id in ids:
        await board.wait(id, until="input_required")

    async def listed(**options):
        return [task.id for task in await board.list(**options)]

    assert await listed() == ids
    assert await listed(name="double") == await listed(status="completed") == ids[::2]
    assert await listed(status=["input_required", Status.FAILED]) == ids[1::2]
    assert await listed(limit=2) == ids[:2]
    assert await listed(after=ids[1], limit=3) == ids[2:5]
    assert await listed(after=ids[-1]) == await listed(name="\ud800") == []
    for options in [{"limit": 0}, {"limit": 1001}, {"status": "done"}, {"after": 3}, {"name": 3}]:
        with pytest.raises(InvalidInput):
            await board.list(**options)


async def test_wait_until_a_status_also_returns_at_the_end(board):
    id = await launch(board, double)
    assert (await board.wait(id, until=["input_required"])).status == "completed"
    with pytest.raises(InvalidInput, match="The statuses are working, input_required"):
        await board.wait(id, until="done")


async def test_watch_yields_each_change_until_the_end(board):
    turn = anyio.Semaphore(0)

    async def talk(task: TaskContext):
        for word in ("one", "two"):
            await turn.acquire()
            await task.working(word)
        await turn.acquire()

    seen = []
    async for task in board.watch(await launch(board, talk)):
        seen.append((task.status, task.message))
        turn.release()
    assert seen == [("working", None), ("working", "one"), ("working", "two"), ("completed", None)]
    assert board.statistics().subscriptions == 0


async def test_slow_watcher_skips_to_the_newest_state_and_delays_nobody(board):
    go = anyio.Event()

    async def talk(task: TaskContext):
        await go.wait()
        for word in ("one", "two", "three"):
            await task.working(word)

    id = await launch(board, talk)
    changes = board.watch(id)
    await anext(changes)
    go.set()
    await board.wait(id)
    assert [task.status async for task in changes] == ["completed"]


async def test_flood_of_messages_is_coalesced_and_the_newest_is_shown(board):
    async def chatter(task: TaskContext):
        for number in range(1000):
            await task.working(f"item {number}")
        await anyio.sleep_forever()

    id = await launch(board, chatter)
    async with contextlib.aclosing(board.watch(id)) as changes:
        async for task in changes:
            if task.message == "item 999":
                break
    assert len(await board.history(id)) < 100


async def test_task_runs_on_when_its_starter_stops_waiting(board):
    go = anyio.Event()

    async def slow():
        await go.wait()
        return "done"

    id = await launch(board, slow)
    with anyio.move_on_after(0.005):
        await board.wait(id)
    go.set()
    assert (await board.wait(id)).result == "done"


async def test_handler_sees_its_own_callers_context_variables(board):
    caller = contextvars.ContextVar("caller")

    @board.task(config=TaskConfig(max_running=1))
    async def who():
        await anyio.sleep(0)
        return caller.get()

    @board.task()
    def who_in_thread():
        return caller.get()

    seen = {}

    async def call(name):
        caller.set(name)
        tasks = [await board.start("who"), await board.start("who_in_thread")]
        seen[name] = [(await board.wait(task.id)).result for task in tasks]

    async with anyio.create_task_group() as callers:
        for name in "abcde":
            callers.start_soon(call, name)
    assert seen == {name: [name, name] for name in "abcde"}


async def test_context_knows_its_task(board):
    @board.task()
    async def describe(task: TaskContext | None = None):
        return [task.id, task.owner, task.attempt, task.state, task.is_cancelled, task.answers]

    id = (await board.start("describe", owner="ann")).id
    assert (await board.wait(id)).result == [id, "ann", 1, None, False, {}]


# Start keys


async def test_same_key_returns_the_first_task_also_after_a_restart(rig):
    async with rig.board(double) as board:
        first = await board.wait((await board.start("double", key="k")).id)
        assert await board.start("double", {"n": 21}, key="k") == first
    async with rig.board(double) as board:
        assert await board.start("double", key="k") == first
        with pytest.raises(InvalidInput, match="other arguments"):
            await board.start("double", {"n": 1}, key="k")
        assert await board.list() == [first]


async def test_key_is_scoped_to_its_owner_and_handler(board):
    board.task()(double)
    board.task(name="other")(double)
    scopes = [("double", None), ("double", "ann"), ("double", "null"), ("other", None)]
    ids = {(await board.start(name, owner=owner, key="k")).id for name, owner in scopes}
    assert len(ids) == len(scopes)


async def test_racing_starts_with_one_key_run_one_handler(rig):
    runs, ids = [], set()

    async def charge():
        runs.append(1)

    async def start(board):
        ids.add((await board.wait((await board.start("charge", key="order")).id)).id)

    async with rig.board(charge) as one, rig.board(charge) as two:
        async with anyio.create_task_group() as callers:
            for board in [one, two] * 5:
                callers.start_soon(start, board)
        assert (len(ids), len(runs)) == (1, 1)
        assert query(rig.log, "SELECT count(*) FROM tasks") == [(1,)]


# prepare


async def test_prepare_runs_before_the_task_exists_and_hands_over_meta_and_state(board, log):
    connection, calls = object(), []

    async def prepare(id, arguments):
        calls.append((id, arguments, count_events(log)))
        return Preparation(meta={"ticket": 7}, state=connection)

    @board.task(config=TaskConfig(prepare=prepare))
    async def use(day: date, task: TaskContext):
        return task.state is connection

    started = await board.start("use", {"day": "2030-01-02"}, meta={"mine": 1})
    task = await board.wait(started.id)
    assert calls == [(task.id, {"day": date(2030, 1, 2)}, 0)]
    assert started.meta == task.meta == {"mine": 1, "ticket": 7}
    assert task.result is True


async def test_prepare_that_raises_leaves_no_task(board, log):
    def refuse(id, arguments):
        raise PermissionError("no")

    with pytest.raises(PermissionError):
        await launch(board, double, prepare=refuse)
    with pytest.raises(InvalidInput, match="must return a Preparation"):
        await launch(board, confirm, prepare=lambda id, arguments: {"meta": 1})
    assert (count_events(log), board.statistics().held) == (0, 0)


async def test_prepared_state_is_none_after_a_restart_and_meta_stays(rig):
    async def use(task: TaskContext):
        await task.ask("Go on?", bool)
        return task.state

    config = TaskConfig(resume=True, prepare=lambda *_: Preparation(meta={"a": 1}, state="secret"))
    async with rig.board(use, config=config) as board:
        id = (await board.start("use")).id
        await asked(board, id)
    async with board:
        await logged(board, id, "started", 2)
        await board.answer(id, {"q1": accept()})
        task = await board.wait(id)
    assert (task.status, task.result, task.meta) == ("completed", None, {"a": 1})
    assert query(rig.log, "SELECT * FROM events WHERE data LIKE '%secret%'") == []


# Opening


async def test_board_that_is_not_open_says_so(rig):
    board = rig.board(double)
    for _ in range(2):
        for call in [*calls_on(board, "id"), board.list, lambda: board.start("double")]:
            with pytest.raises(BoardClosed, match="async with board"):
                await call()
        async with board:
            pass


def test_wrong_board_options_are_refused(log):
    async def on_error(error, task): ...

    for path, options in [
        (":memory:", {}),
        ("", {}),
        (log, {"on_error": on_error}),
        (log, {"limits": {"threads": 1}}),
        (log, {"shutdown_grace": -1}),
    ]:
        with pytest.raises(InvalidInput):
            Board(path, **options)


async def test_board_that_failed_to_open_can_be_opened_later(tmp_path):
    board = Board(tmp_path / "later" / "tasks.db")
    with pytest.raises(CallboardError, match="its folder does not exist"):
        async with board:
            pass
    (tmp_path / "later").mkdir()
    async with board:
        assert (await finish(board, double)).result == 42
