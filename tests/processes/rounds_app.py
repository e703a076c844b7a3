"""What the workers of `test_rounds` run. The log comes from the environment."""

import contextlib
import os

from callboard import Board, Continue, TaskCancelled, TaskConfig, TaskContext

from .journal import Journal

# Earlier rounds are pruned while it runs, and a long grace hides no lost cancel.
CONFIG = TaskConfig(resume=True, on_cancel="unwind", cancel_grace=3600, ttl=0.5)


def make_board(log, journal, **options):
    board = Board(log, **options)

    @board.task(config=TaskConfig(resume=True))
    async def invoice(task: TaskContext) -> str:
        return task.id

    @board.task(config=CONFIG)
    async def renew(task: TaskContext, round: int = 0, read: tuple[int, ...] = ()):
        def note(what, value):
            journal.note(task, what, round=round, value=value)

        async def effect(what, value=None):
            await task.step(what, lambda: note(what, value or task.idempotency_key))

        async def receive():
            with contextlib.suppress(TimeoutError):
                notes.append((await task.receive("note", int, timeout=0)).value)
                return True

        notes = list(read)
        try:
            note("began", task.now().timestamp())
            await task.publish(round)
            await effect("charge")
            note("charged", task.now().timestamp())
            if round % 4 == 0:
                note("child", (await board.wait((await board.start(invoice, key="it")).id)).id)
            with contextlib.suppress(TimeoutError):
                timeout = 0.03 if round % 3 else None  # so that some are answered on any machine
                note("answer", await task.ask(str(round), int, timeout=timeout))
            await receive()
        except TaskCancelled:
            while await receive():
                pass
            await effect("refund", notes)
            raise
        return Continue({"round": round + 1, "read": notes})

    return board


def __getattr__(name):
    if name != "board":
        raise AttributeError(name)
    return make_board(os.environ["ROUNDS_LOG"], Journal(os.environ["ROUNDS_JOURNAL"]))
