"""`task.receive` and `board.send`."""

import dataclasses
from datetime import UTC, datetime
from decimal import Decimal

import anyio
import pytest
from pydantic import BaseModel, SecretStr

from callboard import (
    InvalidInput,
    LimitExceeded,
    Limits,
    LogError,
    TaskCancelled,
    TaskConfig,
    TaskContext,
    UnknownTask,
)
from tests.core.rig import DAY, HOUR, count_events, finish, kinds, launch, logged, reason

RESUME = TaskConfig(resume=True)


@dataclasses.dataclass
class Payment:
    amount: Decimal
    lines: list[dict[str, int]]


async def collect(count: int, task: TaskContext):
    return [(await task.receive("number", int)).value for _ in range(count)]


def collect_in_thread(count: int, task: TaskContext):
    return [task.blocking.receive("number", int).value for _ in range(count)]


async def patient(task: TaskContext):
    try:
        got = (await task.receive("number", int, timeout=DAY)).value
    except TimeoutError:
        got = "too late"
    await task.receive("end", bool)
    return got


either = pytest.mark.parametrize("handler", [collect, collect_in_thread])


async def test_message_has_its_typed_value_its_sender_and_its_time(board):
    got, payment = [], Payment(Decimal("1.10"), [{"tea": 2}])

    async def order(task: TaskContext):
        got.append(await task.receive("paid", Payment))

    id, before = await launch(board, order), datetime.now(UTC)
    await board.send(id, "paid", payment, by="bank")
    await board.result(id)
    assert (got[0].value, got[0].by) == (payment, "bank")
    assert before <= got[0].at <= datetime.now(UTC)


@either
async def test_waiting_task_is_working_says_what_for_and_holds_no_permit(rig, handler):
    async with rig.board(handler, config=TaskConfig(max_running=1)) as board:
        first = await board.start(handler, {"count": 1})
        await logged(board, first.id, "waiting")
        assert await board.result(await board.start(handler, {"count": 0})) == []
        task = await board.get(first.id)
        assert (task.status, task.questions) == ("working", {})
        assert "'number'" in task.message


@either
async def test_messages_sent_while_no_server_runs_are_kept_in_order(rig, handler):
    async with rig.board(handler, run=False) as script:
        id = (await script.start(handler, {"count": 3})).id
        for name, value in [("number", 3), ("other", 9), ("number", 1), ("number", 2)]:
            await script.send(id, name, value)
    async with rig.board(handler) as board:
        assert await board.result(id) == [3, 1, 2]


@either
@pytest.mark.parametrize("crash", [True, False])
async def test_resumed_run_receives_what_the_first_did_and_then_the_rest(rig, handler, crash):
    async with rig.board(handler, config=RESUME) as board:
        id = (await board.start(handler, {"count": 3})).id
        await board.send(id, "number", 1, key="a")
        await logged(board, id, "received")
        if crash:
            rig.crash()
    async with rig.board(run=False) as script:
        await script.send(id, "number", 1, key="a")
        await script.send(id, "number", 2)
    async with rig.board(handler, config=RESUME) as board, rig.board(run=False) as other:
        await other.send(id, "number", 3)
        assert await board.result(id) == [1, 2, 3]


async def test_key_is_delivered_once_however_many_boards_send_it_at_once(rig, board):
    id = await launch(board, collect, {"count": 2})

    async def send(sender):
        await sender.send(id, "number", 1, key="event 1")

    async with rig.board(run=False) as other, anyio.create_task_group() as group:
        for sender in [board, other] * 5:
            group.start_soon(send, sender)
    await board.send(id, "number", 2)
    assert await board.result(id) == [1, 2]


async def test_branches_that_wait_for_one_name_get_a_message_each(board):
    async def pair(task: TaskContext):
        got = []

        async def take():
            got.append((await task.receive("number", int)).value)

        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(take)
        return sorted(got)

    id = await launch(board, pair)
    await logged(board, id, "waiting", 3)
    for number in range(3):
        await board.send(id, "number", number)
    assert await board.result(id) == [0, 1, 2]


async def test_message_that_does_not_fit_is_passed_over_with_a_warning(board, caplog):
    id = await launch(board, collect, {"count": 1})
    await board.send(id, "number", {"not": "a number"}, by="bank")
    await board.send(id, "number", 5)
    assert await board.result(id) == [5]
    assert "passes over a message 'number' from 'bank'" in caplog.text


class Login(BaseModel):
    user: str
    password: SecretStr


@dataclasses.dataclass
class Session:
    login: Login


@pytest.mark.parametrize("kind", [Login, Session])
async def test_warning_about_a_message_names_the_field_and_shows_no_secret(board, caplog, kind):
    async def job(task: TaskContext):
        await task.receive("login", kind)

    id = await launch(board, job)
    for login in {"password": SecretStr("hunter2")}, {"user": "ada", "password": "right"}:
        await board.send(id, "login", login if kind is Login else {"login": login})
    await board.result(id)
    assert "user: Field required" in caplog.text
    assert "hunter2" not in caplog.text


async def test_timeout_of_zero_only_looks(board):
    async def drain(task: TaskContext):
        await task.receive("go", bool)
        got = []
        while True:
            try:
                got.append((await task.receive("number", int, timeout=0)).value)
            except TimeoutError:
                return got

    id = await launch(board, drain)
    for name, value in [("number", 1), ("number", "misfit"), ("number", 2), ("go", True)]:
        await board.send(id, name, value)
    assert await board.result(id) == [1, 2]


async def test_timeout_that_is_not_caught_fails_the_task_and_names_the_message(board):
    async def hasty(task: TaskContext):
        await task.receive("paid", int, timeout=0.001)

    task = await finish(board, hasty)
    assert (reason(task), "'paid'" in task.message) == ("unanswered", True)


@pytest.mark.parametrize(("sent_after", "outcome"), [(HOUR, 7), (2 * DAY, "too late")])
async def test_message_and_timeout_are_judged_by_their_times_after_downtime(
    rig, sent_after, outcome
):
    async with rig.board(patient, config=RESUME) as board:
        id = (await board.start(patient)).id
        await logged(board, id, "waiting")
    rig.jump(sent_after)
    async with rig.board(run=False) as script:
        await script.send(id, "number", 7)
        await script.send(id, "end", True)
    rig.jump(2 * DAY)
    async with rig.board(patient, config=RESUME) as board:
        assert await board.result(id) == outcome


@pytest.mark.parametrize("turns", [0, 3, 30])
async def test_message_that_races_its_timeout_has_the_same_outcome_after_a_crash(rig, turns):
    async with rig.board(patient, config=RESUME) as board:
        id = (await board.start(patient)).id
        await logged(board, id, "waiting")
        async with anyio.create_task_group() as group:
            group.start_soon(board.send, id, "number", 7)
            for _ in range(turns):
                await anyio.sleep(0)
            rig.jump(DAY)
        await logged(board, id, "received")
        rig.crash()
        await board.send(id, "end", True)
        first = await board.result(id)
    async with rig.board(patient, config=RESUME) as board:
        await board.send(id, "end", True)
        assert await board.result(id) == first


async def test_message_is_kept_for_the_next_receive_when_one_is_given_up(board):
    async def fickle(task: TaskContext):
        with anyio.move_on_after(0.01):
            await task.receive("number", int)
        return (await task.receive("number", int)).value

    id = await launch(board, fickle)
    await logged(board, id, "gave_up")
    await board.send(id, "number", 4)
    assert await board.result(id) == 4


@either
async def test_cancel_ends_the_wait(board, handler):
    id = await launch(board, handler, {"count": 1})
    await logged(board, id, "waiting")
    await board.cancel(id)
    assert (await board.wait(id)).status == "cancelled"


async def test_message_that_a_cancel_overtook_can_be_read_while_unwinding(rig):
    got = []

    async def order(task: TaskContext):
        try:
            got.append((await task.receive("paid", int)).value)
        except TaskCancelled:
            got.append((await task.receive("paid", int, timeout=0)).value)
            raise

    config = TaskConfig(on_cancel="unwind")
    async with rig.board(order, config=config) as board:
        id = (await board.start(order)).id
        await logged(board, id, "waiting")
    async with rig.board(run=False) as script:
        await script.send(id, "paid", 7)
        await script.cancel(id)
    async with rig.board(order, config=config) as board:
        assert ((await board.wait(id)).status, got) == ("cancelled", [7])


async def test_ended_task_refuses_a_message_unless_it_has_had_its_key(rig, board):
    id = await launch(board, collect, {"count": 1})
    await board.send(id, "number", 1, key="a")
    await board.wait(id)
    events = count_events(rig.log)
    assert (await board.send(id, "number", 1, key="a")).status == "completed"
    with pytest.raises(InvalidInput, match=r"has ended \(completed\)"):
        await board.send(id, "number", 2, key="b")
    assert count_events(rig.log) == events


async def test_refused_message_writes_nothing(rig):
    limits = Limits(unread_messages=2, value_size=100)
    async with rig.board(collect, limits=limits, run=False) as board:
        id = (await board.start(collect, {"count": 9}, owner="ann")).id
        with pytest.raises(LimitExceeded, match="value_size"):
            await board.send(id, "number", "x" * 100)
        with pytest.raises(UnknownTask):
            await board.send(id, "number", 1, owner="bob")
        for name, value, key in [("", 1, None), (7, 1, None), ("n", object(), None), ("n", 1, 7)]:
            with pytest.raises(InvalidInput):
                await board.send(id, name, value, key=key)
        for key in "aba":
            await board.send(id, "number", 1, key=key, owner="ann")
        with pytest.raises(LimitExceeded, match="unread_messages"):
            await board.send(id, "other", 1)
        assert await kinds(board, id) == ["created", "sent", "sent"]


async def test_receiving_makes_room_for_more(rig):
    async with rig.board(collect, limits=Limits(unread_messages=1)) as board:
        id = (await board.start(collect, {"count": 3})).id
        for number in 1, 2, 3:
            await board.send(id, "number", number)
            await logged(board, id, "received", number)
        assert await board.result(id) == [1, 2, 3]


async def test_message_whose_commit_fails_is_not_delivered(rig, board):
    id = await launch(board, collect, {"count": 1})
    await logged(board, id, "waiting")
    rig.disk.failures = 1
    with pytest.raises(LogError):
        await board.send(id, "number", 1, key="a")
    await board.send(id, "number", 2, key="a")
    assert await board.result(id) == [2]


async def test_secret_in_a_message_reaches_the_handler_and_no_history(board):
    got = []

    async def sign_in(task: TaskContext):
        message = await task.receive("code", dict[str, SecretStr])
        got.append(message.value["code"].get_secret_value())
        raise ValueError

    id = await launch(board, sign_in)
    await board.send(id, "code", {"code": SecretStr("hunter2")})
    await board.wait(id)
    new = await board.wait((await board.retry(id)).id)
    assert got == ["hunter2"] * 2
    assert "hunter2" not in str([await board.history(id), await board.history(new.id)])


async def test_list_finds_a_task_by_its_key_or_its_parent(rig):
    async def parent():
        return [(await board.start(collect, {"count": 0}, key=key)).id for key in "ab"]

    async with rig.board(collect, parent) as board:
        top = await board.start(parent, key="a", owner="ann")
        a, b = await board.result(top)

        async def found(**filters):
            return [task.id for task in await board.list(**filters)]

        assert await found(key="a") == [top.id, a]
        assert await found(key="a", name="parent") == [top.id]
        assert await found(parent=top.id) == [a, b]
        assert await found(parent=top.id, key="b") == [b]
        assert await found(key="a", owner="bob") == await found(key="\0") == []
        assert await found(key="") == await found(parent="") == []
        with pytest.raises(InvalidInput, match="key is a string"):
            await board.list(key=7)
