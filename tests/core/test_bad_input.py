"""Each parameter of the public API either takes a wrong value or refuses it in a few words."""

import inspect
import time
from datetime import UTC, date, datetime, timedelta

import anyio
import pytest

from callboard import (
    Board,
    CallboardError,
    InvalidInput,
    Limits,
    Queue,
    TaskConfig,
    TaskContext,
)
from callboard.testing import Sandbox, rerun

from .rig import DAY, finish

YEAR = 365 * DAY
FORM = {"method": "roots/list"}


class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")


def with_shared_parts():
    value = []
    for _ in range(60):
        value = [value, value]
    return value


WRONG = {
    "number": 5,
    "negative": -1.5,
    "nan": float("nan"),
    "huge number": 10**5000,
    "none": None,
    "long text": "9" * 1_000_000,
    "bytes": b"x" * 1_000_000,
    "odd text": "a\0\ud800",
    "long list": ["x" * 1000] * 1000,
    "mapping": {5: 5},
    "object": Unprintable(),
    "date": date(2030, 1, 1),
}


async def faults_of(fn, *, skip=(), **right):
    """Give each parameter each wrong value in turn, and describe the replies that are not clear."""
    faults = []
    for name in inspect.signature(fn).parameters.keys() - skip:
        for kind, value in WRONG.items():
            fresh = {key: each() if each is new_name else each for key, each in right.items()}
            try:
                reply = fn(**{**fresh, name: value})
                if inspect.isasyncgen(reply):
                    [each async for each in reply]
                elif inspect.isawaitable(reply):
                    await reply
            except Exception as error:
                if not isinstance(error, CallboardError) or len(str(error)) > 600:
                    faults.append(f"{fn.__name__}({name}={kind}): {error!r}"[:200])
    return faults


def new_name():
    return f"name{time.perf_counter_ns()}"


async def nothing(number: int = 0): ...


async def fails():
    raise ValueError


async def test_settings_refuse_wrong_values_clearly(log):
    board = Board(log)
    board.task(nothing)

    def register(name=None, config=None):
        Board(log).task(name=name, config=config)(nothing)

    def register_function(fn):
        Board(log).task(fn)

    assert [
        *await faults_of(Board, skip={"path"}, path=log),
        *await faults_of(Limits),
        *await faults_of(TaskConfig),
        *await faults_of(Queue, name="queue"),
        *await faults_of(Sandbox),
        *await faults_of(register),
        *await faults_of(register_function),
        *await faults_of(board.schedule, handler=nothing, cron="@daily", name=new_name),
    ] == []


async def test_calls_on_tasks_refuse_wrong_values_clearly(rig):
    async with rig.board(nothing) as board:
        id = (await finish(board, fails)).id
        faults = [
            *await faults_of(board.start, name=nothing),
            *await faults_of(board.result, task=id),
            *await faults_of(board.list),
            *await faults_of(board.answer, id=id, responses={}),
            *await faults_of(board.send, id=id, name="news", value=1),
        ]
        for call in "get", "wait", "watch", "stream", "cancel", "retry", "history":
            faults += await faults_of(getattr(board, call), id=id)
    assert not faults, "\n".join(faults)
    assert await faults_of(rerun, skip={"path"}, app=rig.board(), path=rig.log, task=id) == []


@pytest.mark.parametrize(
    ("call", "right"),
    [
        ("working", {"message": "Busy"}),
        ("sleep", {"name": "nap", "duration": 0}),
        ("step", {"name": "step", "fn": nothing}),
        ("receive", {"name": "news", "type": int, "timeout": 0}),
        ("ask", {"message": "Sure?", "type": bool, "timeout": 0}),
        ("park_input", {"requests": {"roots": FORM}}),
    ],
)
async def test_calls_of_a_handler_refuse_wrong_values_clearly(rig, call, right):
    faults = []

    async def handler(name: str, kind: str, task: TaskContext):
        try:
            with anyio.move_on_after(0.01):  # some values are right, and make it wait
                await getattr(task, call)(**{**right, name: WRONG[kind]})
        except Exception as error:
            if not isinstance(error, CallboardError | TimeoutError) or len(str(error)) > 600:
                faults.append(f"{name}={kind}: {error!r}"[:200])

    names = inspect.signature(getattr(TaskContext, call)).parameters.keys() - {"self", "args"}
    async with rig.board(handler) as board:
        for name in names:
            for kind in WRONG:
                await board.wait((await board.start(handler, {"name": name, "kind": kind})).id)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("options", [{"status": 5}, {"status": [5]}, {"owner": 5}, {"limit": "9"}])
async def test_filter_of_the_wrong_type_is_refused_and_not_taken_to_match_nothing(board, options):
    with pytest.raises(InvalidInput, match=r"5|'9'"):
        await board.list(**options)


async def test_status_is_understood_as_people_type_it(board):
    id = (await finish(board, fails)).id
    assert [task.id for task in await board.list(status=" Failed")] == [id]


async def test_value_with_shared_parts_is_refused_without_being_spelled_out(board):
    with pytest.raises(InvalidInput, match="not a status"):
        await board.list(status=with_shared_parts())


@pytest.mark.parametrize(
    "cron", ["9" * 5000 + " * * * *", "1/" * 2000 + "1 * * * *", "² * * * *"], ids=len
)
def test_cron_field_that_is_no_small_number_is_refused(log, cron):
    board = Board(log)
    board.task(nothing)
    with pytest.raises(InvalidInput, match="cron expression"):
        board.schedule(nothing, cron)


def test_text_is_not_taken_for_true(log):
    with pytest.raises(InvalidInput, match="run is True or False, not 'false'"):
        Board(log, run="false")
    with pytest.raises(InvalidInput, match="resume is True or False"):
        TaskConfig(resume="no")


# Times and durations


async def due_in(board, at):
    """How many seconds from now a task that is started with `at` is due."""
    created = (await board.history((await board.start(nothing, at=at)).id))[0]
    return (created.data.get("at") or time.time()) - time.time()


@pytest.mark.parametrize("ahead", [-60, 60, 400 * DAY])
async def test_timestamp_as_a_start_time_means_that_time(rig, ahead):
    async with rig.board(nothing) as board:
        for at in time.time() + ahead, int(time.time() + ahead):
            assert await due_in(board, at) == pytest.approx(max(ahead, 0), abs=30)


@pytest.mark.parametrize("delay", [400 * DAY, 10**9, 57 * YEAR, 50 * 365.25 * DAY, 100 * YEAR])
async def test_long_delay_is_still_a_delay(rig, delay):
    async with rig.board(nothing) as board:
        assert await due_in(board, delay) == pytest.approx(delay, abs=30)


async def test_decades_work_as_a_timedelta_or_a_datetime(rig):
    long = timedelta(days=20_000)
    async with Sandbox(board := rig.board(nothing, config=TaskConfig(ttl=long))) as sandbox:
        for at in long, datetime.now(UTC) + long:
            assert await due_in(board, at) == pytest.approx(long.total_seconds(), abs=30)
        board.schedule(nothing, "@hourly")
        await sandbox.advance(3600)
        assert len(await board.list(status="completed")) == 1


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        (time.time() * 1000, "milliseconds"),
        (time.time_ns(), "milliseconds"),
        (time.time() - 15 * YEAR, "timedelta"),
        (date(2030, 1, 1), "datetime with a time zone"),
        (datetime(2030, 1, 1), "datetime with a time zone"),
        (datetime.max.replace(tzinfo=UTC), "100 years"),
        ("2030-01-01T00:00:00Z", "aware datetime"),
        (float("nan"), "nan"),
    ],
    ids=["ms", "ns", "long ago", "date", "naive", "max", "text", "nan"],
)
async def test_start_time_that_could_be_misread_is_refused_with_the_cause(rig, at, cause):
    async with rig.board(nothing) as board:
        with pytest.raises(InvalidInput, match=cause):
            await board.start(nothing, at=at)
        assert await board.list() == []


@pytest.mark.parametrize(
    "moment", [time.time() + 60, int(time.time() * 1000), date(2030, 1, 1)], ids=["s", "ms", "date"]
)
async def test_time_is_refused_wherever_a_duration_belongs(rig, moment):
    def refused(takes_a_time=False):
        if takes_a_time and isinstance(moment, date):
            return pytest.raises(InvalidInput, match="needs a datetime with a time zone")
        return pytest.raises(InvalidInput, match="timestamp, where a duration belongs")

    async def handler(task: TaskContext):
        with refused(takes_a_time=True):
            await task.sleep("nap", moment)
        with refused():
            await task.step("step", nothing, timeout=moment)
        with refused(takes_a_time=True):
            await task.receive("news", int, timeout=moment)
        with refused(takes_a_time=True):
            await task.ask("Sure?", bool, timeout=moment)

    for name in "timeout", "ttl", "cancel_grace", "poll_interval", "inline_within":
        with refused():
            TaskConfig(**{name: moment})
    with refused():
        rig.board(shutdown_grace=moment)
    async with rig.board(nothing) as board:
        task = await finish(board, handler)
        assert task.status == "completed"
        with refused():
            await board.start(nothing, ttl=moment)
        with refused():
            await board.cancel(task.id, grace=moment)
