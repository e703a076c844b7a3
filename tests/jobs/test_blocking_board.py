"""`board.blocking`."""

import concurrent.futures
import inspect
import textwrap
import threading
import typing

import anyio
import pytest

from callboard import (
    Board,
    BoardClosed,
    InvalidInput,
    Limits,
    LogError,
    TaskCancelled,
    TaskConfig,
    TaskContext,
    UnknownTask,
)
from tests.core.rig import launch, logged, query, until
from tests.processes.process import Process, eventually


async def echo(task: TaskContext) -> int:
    await task.emit("ready")
    return (await task.receive("number", int)).value


def is_closed(board):
    try:
        board.statistics()
    except BoardClosed as error:
        return "is not open" in str(error)
    return False


def test_it_has_every_call_of_the_board_with_the_same_parameters(log):
    board = Board(log)
    calls = {name for name in vars(Board) if name[0] != "_"} - {"task", "schedule", "blocking"}
    assert calls == {name for name in dir(board.blocking) if name[0] != "_"}
    for name in calls - {"start"}:
        its, ours = (inspect.signature(getattr(each, name)) for each in (board, board.blocking))
        assert its.parameters == ours.parameters
    keywords = list(inspect.signature(board.start).parameters)[2:]
    [options] = typing.get_args(typing.get_type_hints(board.blocking.start)["options"])
    assert keywords == list(options.__annotations__)


def test_sync_code_follows_a_task_from_start_to_retry(rig):
    board = rig.board(echo)
    with board.blocking as calls:
        task = calls.start(echo, key="k")
        assert next(calls.stream(task.id)).value == "ready"
        calls.cancel(task.id)
        assert list(calls.watch(task.id))[-1].status == "cancelled"
        with pytest.raises(TaskCancelled):
            calls.result(task)
        new = calls.retry(task.id)
        calls.send(new.id, "number", 4)
        assert (calls.result(new), calls.wait(new.id)) == (4, calls.get(new.id))
        assert [each.id for each in calls.list(key="k")] == [task.id, new.id]
        assert calls.history(new.id)[-1].kind == "completed"
        with pytest.raises(UnknownTask):
            list(calls.stream("nothing"))
        eventually(lambda: calls.statistics().subscriptions == 0)
    assert is_closed(board)


def test_threads_share_one_opening_until_the_last_block_ends(rig):
    board, together = rig.board(echo), threading.Barrier(8)

    def work(number):
        with board.blocking:
            task = board.blocking.start(echo)
            together.wait(30)
            assert board.blocking.statistics().held == 8
            together.wait(30)
            board.blocking.send(task.id, "number", number)
            return board.blocking.result(task)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == list(range(8))
    assert is_closed(board)


def test_blocks_that_come_and_go_always_find_the_board_open(rig):
    board = rig.board()

    def work(_):
        with board.blocking:
            return board.blocking.list()

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, range(30))) == [[]] * 30
    assert is_closed(board)


def test_log_that_cannot_be_opened_raises_each_time(tmp_path):
    board = Board(tmp_path)
    for _ in range(2):
        with pytest.raises(LogError):
            board.blocking.list()
        with pytest.raises(LogError), board.blocking:
            pass


def test_stream_does_not_outlive_its_opening(rig):
    board = rig.board(echo)
    with board.blocking:
        stream = board.blocking.stream(board.blocking.start(echo).id)
        next(stream)
    with pytest.raises(BoardClosed):
        next(stream)
    assert is_closed(board)


def test_every_argument_is_passed_on(log):
    async def spy(*args, **keywords):
        return [*args, *keywords.items()]

    with (board := Board(log)).blocking as calls:
        for name in "get", "wait", "result", "answer", "send", "cancel", "retry", "list", "history":
            setattr(board, name, spy)
            parameters = inspect.signature(call := getattr(calls, name)).parameters.values()
            args = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
            keywords = {each.name: each.name for each in parameters if each.name not in args}
            assert set(call(*args, **keywords)) == {*args, *keywords.items()}


async def test_calls_go_to_the_loop_that_has_the_board_open(board):
    async def where():
        return threading.get_ident()

    def view():
        with board.blocking:
            return board.blocking.result(board.blocking.start(where))

    board.task(where)
    assert await anyio.to_thread.run_sync(view) == threading.get_ident()
    assert await board.list()


async def test_on_the_boards_own_loop_it_raises(board):
    with pytest.raises(InvalidInput, match="Await the board"):
        board.blocking.list()
    with pytest.raises(InvalidInput, match="Await the board"), board.blocking:
        pass


async def test_thread_that_waits_is_told_when_the_board_closes(rig):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        async with rig.board(echo, config=TaskConfig(resume=True)) as board:
            waiting = pool.submit(board.blocking.result, await board.start(echo))
            await until(lambda: board.statistics().subscriptions)
        assert isinstance(waiting.exception(30), BoardClosed)


@pytest.mark.parametrize("crash", [True, False])
async def test_sync_handlers_calls_are_its_own_and_it_waits_with_no_permit(rig, crash):
    def parent() -> int:
        return board.blocking.result(board.blocking.start(echo, key="child")) + 1

    options = {"config": TaskConfig(resume=True), "limits": Limits(running_handlers=1, threads=1)}
    async with rig.board(echo, parent, **options) as board:
        top = await board.start(parent, owner="ann")
        await until(lambda: board.statistics().subscriptions)
        [child] = await board.list(parent=top.id, owner="ann")
        await logged(board, child.id, "waiting")
        if crash:
            rig.crash()
    async with rig.board(echo, parent, **options) as board:
        await board.send(child.id, "number", 1)
        assert (await board.result(top), len(await board.list())) == (2, 2)


async def test_cancel_unwinds_a_sync_handler_that_waits_for_a_task(board):
    def parent(task: TaskContext):
        try:
            board.blocking.wait(board.blocking.start(echo, key="k", detached=True).id)
        except TaskCancelled:
            task.blocking.step("undo", undone.append, True)
            raise

    undone = []
    board.task(echo)
    id = await launch(board, parent, on_cancel="unwind")
    await until(lambda: board.statistics().subscriptions)
    await board.cancel(id)
    assert ((await board.wait(id)).status, undone) == ("cancelled", [True])


async def test_handler_that_was_left_behind_does_not_open_the_board_again(rig):
    closed, outcome = threading.Event(), concurrent.futures.Future()

    def straggler():
        closed.wait(30)
        try:
            outcome.set_result(board.blocking.list())
        except BaseException as error:
            outcome.set_result(error)

    async with rig.board() as board:
        await launch(board, straggler, resume=True)
    closed.set()
    assert isinstance(outcome.result(30), BaseException)
    assert is_closed(board)


@pytest.fixture
def script(own, log):
    """Runs a program that has a board."""
    head = f"""
        import asyncio, os, sys
        from callboard import Board, LogError
        board = Board({str(log)!r})
    """
    return lambda body: own(Process("-c", textwrap.dedent(head) + textwrap.dedent(body)))


def test_exit_gives_handlers_their_grace(script, log):
    process = script("""
        import threading
        @board.task
        async def last() -> int:
            while threading.main_thread().is_alive():
                await asyncio.sleep(0.01)
            await asyncio.sleep(0.05)
            return await asyncio.to_thread(os.getpid)
        board.blocking.start(last)
    """)
    assert (process.wait(), process.stderr) == (0, "")
    assert query(log, "SELECT status FROM tasks") == [("completed",)]


def test_ctrl_c_ends_a_wait_and_the_board_goes_on(script):
    process = script("""
        @board.task
        async def forever():
            await asyncio.Event().wait()
        task = board.blocking.start(forever)
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            while not board.blocking.statistics().subscriptions:
                pass
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            list(board.blocking.stream(task.id))
        except KeyboardInterrupt:
            while board.blocking.statistics().subscriptions:
                pass
            board.blocking.cancel(task.id)
    """)
    assert (process.wait(), process.stderr) == (0, "")


def test_forked_child_opens_the_board_anew_or_says_why_it_cannot(script):
    process = script("""
        @board.task
        def pid() -> int:
            return os.getpid()
        def runs_here():
            return board.blocking.result(board.blocking.start(pid)) == os.getpid()
        with board.blocking:
            assert runs_here()
        if not os.fork():
            sys.exit(not runs_here())
        assert os.wait()[1] == 0 and runs_here()
        if not os.fork():
            try:
                runs_here()
            except LogError as error:
                sys.exit("forked" not in str(error))
        assert os.wait()[1] == 0 and runs_here()
    """)
    assert process.wait() == 0, process.stderr
