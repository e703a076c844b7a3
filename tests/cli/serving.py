"""A board that runs beside a test, on a thread of its own."""

import contextlib
import functools

import anyio.from_thread

from callboard import Board, Declined, TaskConfig, TaskContext


class Server:
    """Open it with `with`, as often as the test needs."""

    def __init__(self, log):
        self.board = board = Board(log, shutdown_grace=0)
        self.unwound = []

        @board.task(config=TaskConfig(resume=True))
        async def ask(task: TaskContext) -> bool | str:
            try:
                return await task.ask("Go ahead?", bool)
            except Declined:
                return "declined"
            finally:
                self.unwound.append(task.is_cancelled)

        @board.task(config=TaskConfig(resume=True))
        async def require(requests: dict, task: TaskContext, timeout: float | None = None) -> dict:
            return await task.require_input(requests, timeout=timeout)

        @board.task(config=TaskConfig(resume=True))
        async def parent(task: TaskContext) -> None:
            await board.wait((await board.start("quick", key="done")).id)
            await board.wait((await board.start("ask", key="asks")).id, until="input_required")
            await task.ask("And then?", str)

        @board.task(config=TaskConfig(on_cancel="notify", cancel_grace=3600))
        async def deaf(task: TaskContext) -> None:
            await task.park_input({"q": form(value={"type": "string"})})
            await anyio.sleep_forever()

        @board.task()
        async def quick() -> None:
            pass

    def __enter__(self):
        self._stack = contextlib.ExitStack()
        self._portal = self._stack.enter_context(anyio.from_thread.start_blocking_portal())
        self._stack.enter_context(self._portal.wrap_async_context_manager(self.board))
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def call(self, method, *arguments, **options):
        bound = functools.partial(getattr(self.board, method), *arguments, **options)
        return self._portal.call(bound)

    def start(self, name, **arguments):
        """Start a task, and return its id once it has asked or ended."""
        return self.call("wait", self.call("start", name, arguments).id, until="input_required").id


def form(message="Fill this in", required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": schema},
    }
