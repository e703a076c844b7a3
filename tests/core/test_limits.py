"""Each of `Limits`: a refusal that names it and writes nothing, or a failed task that says so."""

import contextlib
import functools
import threading

import anyio
import pytest

from callboard import (
    InputRequired,
    LimitExceeded,
    Limits,
    Preparation,
    Result,
    TaskConfig,
    TaskContext,
    TaskFailed,
)
from tests.builders import accept, form
from tests.core.rig import (
    HOUR,
    asked,
    confirm,
    count_events,
    finish,
    kinds,
    launch,
    logged,
    reason,
    settle,
    until,
)

SMALL = Limits(value_size=1000, value_depth=10, message_length=50)


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth - 1), [])


TOO_MUCH = pytest.mark.parametrize(
    ("limit", "value"),
    [("value_size", "é" * 500), ("value_depth", nested(11)), ("value_depth", nested(100_000))],
    ids=["size", "depth", "bottomless"],
)


def only(limit):
    """A value that is past two limits may be refused for either, as far as Python can recurse."""
    return Limits(**{limit: getattr(SMALL, limit)})


async def echo(value: object = None):
    return value


@contextlib.contextmanager
def refused(rig, limit):
    events = count_events(rig.log)
    with pytest.raises(LimitExceeded, match=rf"the limit is \d+ \(Limits\.{limit}\)"):
        yield
    assert count_events(rig.log) == events


def failed_for(task, limit):
    return reason(task) == "limit" and f"(Limits.{limit})" in task.message


@TOO_MUCH
async def test_value_past_a_limit_is_refused_and_nothing_is_written(rig, limit, value):
    async with rig.board(echo, limits=only(limit)) as board:
        config = TaskConfig(prepare=lambda id, arguments: Preparation(meta={"m": value}))
        board.task(name="prepared", config=config)(echo)
        id = await launch(board, confirm)
        await asked(board, id)
        for call in [
            lambda: board.start("echo", {"value": value}),
            lambda: board.start("echo", meta={"m": value}),
            lambda: board.start("prepared"),
            lambda: board.answer(id, {"q1": {**accept(), "_meta": {"m": value}}}),
        ]:
            with refused(rig, limit):
                await call()
        assert await board.answer(id, {"q1": accept()}) == ["q1"]


@TOO_MUCH
async def test_handlers_value_past_a_limit_fails_its_task_even_if_caught(rig, limit, value):
    question = {"q": {**form(), "_meta": value}}

    async def produce(what: str, task: TaskContext):
        match what:
            case "result":
                return value
            case "metadata":
                return Result(1, meta={"m": value})
            case "error":
                raise TaskFailed("No", data=value)
            case "returned question":
                return InputRequired(question)
        with contextlib.suppress(Exception):
            await (task.step("s", lambda: value) if what == "step" else task.park_input(question))
        return "went on"

    async with rig.board(produce, config=TaskConfig(retries=1), limits=only(limit)) as board:
        for what in ["result", "metadata", "error", "returned question", "step", "question"]:
            task = await board.wait((await board.start("produce", {"what": what})).id)
            assert failed_for(task, limit), task
            assert await kinds(board, task.id) == ["created", "started", "failed"]


async def test_value_at_a_limit_is_taken(rig):
    values = ["x" * 998, nested(10), [[]] * 50, "[" * 50]

    async def produce(case: int):
        return values[case]

    async with rig.board(produce, limits=SMALL) as board:
        for case, value in enumerate(values):
            task = await board.start("produce", {"case": case})
            assert (await board.wait(task.id)).result == value


async def test_deepest_value_that_can_be_allowed_is_read_back(rig):
    async with rig.board(limits=Limits(value_depth=200)) as board:
        task = await finish(board, echo, {"value": nested(199)})
    async with rig.board(limits=SMALL) as stricter:
        assert (await stricter.get(task.id)).result == nested(199)
        assert (await stricter.history(task.id))[-1].data["result"] == nested(199)


async def test_questions_or_answers_sent_together_count_as_one_value(rig):
    async def survey(questions: int, task: TaskContext):
        await task.require_input({str(n): form(value="string") for n in range(questions)})

    async with rig.board(limits=SMALL) as board:
        assert failed_for(await finish(board, survey, {"questions": 10}), "value_size")
        id = (await board.start("survey", {"questions": 2})).id
        await asked(board, id)
        with refused(rig, "value_size"):
            await board.answer(id, {key: accept("x" * 600) for key in "01"})
        for key in "01":
            assert await board.answer(id, {key: accept("x" * 600)}) == [key]


async def test_name_past_message_length_is_refused(rig):
    long = "x" * 51
    async with rig.board(echo, limits=SMALL) as board:
        id = await launch(board, confirm)
        await asked(board, id)
        for call in [
            lambda: board.start("echo", key=long),
            lambda: board.start("echo", owner=long),
            lambda: board.answer(id, {"q1": accept()}, by=long),
            lambda: board.cancel(id, by=long),
        ]:
            with refused(rig, "message_length"):
                await call()
        assert (await board.start("echo", owner=long[1:])).owner == long[1:]


async def test_handlers_text_past_message_length_fails_its_task(rig):
    long = "x" * 51
    calls = [
        lambda task: task.working(long),
        lambda task: task.ask(long, bool),
        lambda task: task.ask("Go on?", bool, key=long),
        lambda task: task.step(long, int),
        lambda task: task.sleep(long, 0),
    ]

    async def say(case: int, task: TaskContext):
        await calls[case](task)

    async with rig.board(say, limits=SMALL) as board:
        for case in range(len(calls)):
            task = await board.wait((await board.start("say", {"case": case})).id)
            assert failed_for(task, "message_length"), task


async def test_long_error_message_is_cut_and_keeps_its_code(rig):
    async def refuse():
        raise TaskFailed("x" * 51, code=409)

    async with rig.board(limits=SMALL) as board:
        error = (await finish(board, refuse)).error
    assert (error.code, error.message) == (409, "x" * 50 + "… (cut at Limits.message_length)")


async def test_failure_that_quotes_the_longest_name_still_names_its_limit(rig):
    async def job(task: TaskContext):
        await task.step("x" * Limits().message_length, lambda: nested(101))

    async with rig.board() as board:
        task = await finish(board, job)
    assert failed_for(task, "value_depth")
    assert len(task.message) < Limits().message_length


async def test_endless_handler_fails_at_events_per_task(rig):
    async def endless(how: str, task: TaskContext):
        if how == "rounds":
            return InputRequired({str(task.attempt): form()})
        for n in range(1000):
            with contextlib.suppress(Exception):
                await (task.step(str(n), int) if how == "steps" else task.sleep(str(n), 0))
        return "went on"

    async with rig.board(endless, limits=Limits(events_per_task=12)) as board:
        for how in ["steps", "sleeps", "rounds"]:
            id = (await board.start("endless", {"how": how})).id
            while (task := await board.wait(id, until="input_required")).questions:
                await board.answer(id, dict.fromkeys(task.questions, accept()))
            assert failed_for(task, "events_per_task"), task
            asked_for = [each for each in await board.history(id) if each.kind != "woke"]
            assert 12 < len(asked_for) <= 16


async def test_retries_stop_at_events_per_task(rig):
    async def flaky():
        raise ConnectionError

    async with rig.board(limits=Limits(events_per_task=4)) as board:
        id = await launch(board, flaky, retries=1000)
        await logged(board, id, "attempt_failed")
        rig.jump(HOUR)
        assert (await board.wait(id)).status == "failed"
        assert (await kinds(board, id)).count("started") == 2


async def test_status_messages_leave_events_for_the_work(rig):
    async def chatty(task: TaskContext):
        for n in range(100):
            await task.working(str(n))
        return await task.step("work", lambda: "done")

    async with rig.board(limits=Limits(events_per_task=10)) as board:
        assert (await finish(board, chatty)).result == "done"


async def test_task_at_events_per_task_can_be_answered_and_cancelled(rig):
    async with rig.board(confirm, limits=Limits(events_per_task=3)) as board:
        one, two = [(await asked(board, (await board.start("confirm")).id)).id for _ in range(2)]
        await board.answer(one, {"q1": accept()})
        await board.cancel(two)
        assert [(await board.wait(id)).status for id in (one, two)] == ["completed", "cancelled"]


@pytest.mark.parametrize("run", [True, False], ids=["server", "script"])
async def test_start_past_live_tasks_is_refused_until_one_ends(rig, run):
    async with rig.board(confirm, limits=Limits(live_tasks=2), run=run) as board:
        tasks = [await board.start("confirm", owner=owner, key="k") for owner in ("ann", "bob")]
        for task in tasks if run else []:
            await asked(board, task.id)
        with refused(rig, "live_tasks"):
            await board.start("confirm", owner="cy")
        assert (await board.start("confirm", owner="ann", key="k")).id == tasks[0].id
        await board.cancel(tasks[0].id, grace=0)
        await until(lambda: board.statistics().held < 2)
        assert (await board.start("confirm", owner="cy")).status == "working"


@pytest.mark.parametrize("owner", ["ann", None])
async def test_owner_past_live_tasks_per_owner_is_refused_and_others_are_not(rig, owner):
    async with rig.board(confirm, limits=Limits(live_tasks_per_owner=1)) as board:
        await asked(board, (await board.start("confirm", owner=owner)).id)
        with refused(rig, "live_tasks_per_owner"):
            await board.start("confirm", owner=owner)
        assert (await board.start("confirm", owner="bob")).owner == "bob"


async def test_racing_starts_cannot_pass_live_tasks(rig):
    async def prepare(id, arguments):
        await anyio.lowlevel.checkpoint()

    async def start():
        with contextlib.suppress(LimitExceeded):
            await board.start("confirm")

    config = TaskConfig(prepare=prepare)
    async with rig.board(confirm, config=config, limits=Limits(live_tasks=3)) as board:
        async with anyio.create_task_group() as group:
            for _ in range(20):
                group.start_soon(start)
        assert len(await board.list()) == 3


async def test_handler_that_starts_children_without_end_fails_at_live_tasks(rig):
    async def parent():
        while True:
            await board.start("confirm")

    async with rig.board(confirm, limits=Limits(live_tasks=4)) as board:
        assert failed_for(await finish(board, parent), "live_tasks")
        assert len(await board.list(name="confirm")) == 3


async def test_handlers_past_running_handlers_queue(rig):
    go, running = anyio.Event(), []

    async def job():
        running.append(board.statistics().running)
        await go.wait()

    async with rig.board(job, limits=Limits(running_handlers=2)) as board:
        tasks = [await board.start("job") for _ in range(5)]
        await until(lambda: board.statistics().queued == 3 and len(running) == 2)
        go.set()
        assert {(await board.wait(task.id)).status for task in tasks} == {"completed"}
    assert (len(running), max(running)) == (5, 2)


@pytest.mark.parametrize("kind", ["handler", "step"])
async def test_sync_work_past_threads_queues_and_async_work_goes_on(rig, kind):
    go, began = threading.Event(), []

    def block():
        began.append(True)
        go.wait(60)

    async def stepping(task: TaskContext):
        await task.step("block", block)

    async with rig.board(limits=Limits(threads=2)) as board:
        board.task(name="job")(block if kind == "handler" else stepping)
        tasks = [await board.start("job") for _ in range(5)]
        await until(lambda: board.statistics().queued == 3 and len(began) == 2)
        assert (await finish(board, echo, {"value": 1})).result == 1
        assert (board.statistics().threads, len(began)) == (2, 2)
        go.set()
        assert {(await board.wait(task.id)).status for task in tasks} == {"completed"}


async def test_abandoned_thread_counts_against_threads_until_it_stops(rig):
    go = threading.Event()

    def block():
        go.wait(60)

    async with rig.board(limits=Limits(threads=1)) as board:
        await board.cancel(await launch(board, block), grace=0)
        second = (await board.start("block")).id
        await settle()
        assert await kinds(board, second) == ["created"]
        go.set()
        assert (await board.wait(second)).status == "completed"


async def test_wait_or_watch_past_subscriptions_is_refused_until_one_leaves(rig):
    async with rig.board(limits=Limits(subscriptions=1)) as board:
        id = await launch(board, confirm)
        await asked(board, id)
        async with contextlib.aclosing(board.watch(id)) as changes:
            await anext(changes)
            for call in [lambda: board.wait(id), lambda: anext(board.watch(id))]:
                with refused(rig, "subscriptions"):
                    await call()
        await board.answer(id, {"q1": accept()})
        assert (await board.wait(id)).result is True
        assert board.statistics().subscriptions == 0


async def test_reads_answers_and_cancels_work_with_every_limit_reached(rig):
    limits = Limits(live_tasks=3, running_handlers=1, threads=1, subscriptions=1)
    go = threading.Event()

    def block():
        go.wait(60)

    async with rig.board(limits=limits) as board:
        parked = await launch(board, confirm)
        await asked(board, parked)
        working = await launch(board, block)
        queued = (await board.start("block")).id
        async with contextlib.aclosing(board.watch(parked)) as changes:
            await anext(changes)
            with refused(rig, "live_tasks"):
                await board.start("block")
            assert [task.id for task in await board.list()] == [parked, working, queued]
            assert (await board.get(working)).status == "working"
            assert await kinds(board, queued) == ["created"]
            assert await board.answer(parked, {"q1": accept()}) == ["q1"]
            assert (await board.cancel(queued)).status == "cancelled"
            assert (await board.cancel(working, grace=0)).status == "cancelled"
            assert (await board.wait(working)).status == "cancelled"  # it need not subscribe
            assert [task.status async for task in board.watch(working)] == ["cancelled"]
        go.set()
        assert (await board.wait(parked)).result is True


async def test_tasks_past_live_tasks_are_still_taken_over_after_a_restart(rig):
    config = TaskConfig(resume=True)
    async with rig.board(confirm, config=config) as board:
        ids = [(await asked(board, (await board.start("confirm")).id)).id for _ in range(3)]
    async with rig.board(confirm, config=config, limits=Limits(live_tasks=1)) as board:
        for id in ids:
            await logged(board, id, "started", 2)
        with pytest.raises(LimitExceeded):
            await board.start("confirm")


async def test_many_lists_at_once_share_one_thread(board):
    before, peak = threading.active_count(), 0

    async def look():
        nonlocal peak
        await board.list()
        peak = max(peak, threading.active_count())

    async with anyio.create_task_group() as group:
        for _ in range(500):
            group.start_soon(look)
    assert peak <= before + 1


async def test_waiting_sync_parents_leave_threads_to_every_generation_below(rig):
    async def descend(depth: int) -> int:
        child = await board.start("job", {"depth": depth - 1})
        return (await board.wait(child.id)).result + 1

    def job(depth: int, task: TaskContext) -> int:
        return depth and task.blocking.step("child", descend, depth)

    async with rig.board(job, limits=Limits(threads=1)) as board:
        assert (await board.wait((await board.start("job", {"depth": 3})).id)).result == 3
