"""FastMCP's `Progress()` dependency as a task's status message."""

from collections.abc import Callable
from typing import Any, cast

from fastmcp.dependencies import Progress
from fastmcp.server.dependencies import InMemoryProgress
from uncalled_for import get_dependency_parameters

from ..._protocol.runs import ChainRun, current_run


class TaskProgress(Progress):
    """FastMCP's `Progress()` reports only to Docket, and offers no way to send it elsewhere."""

    @classmethod
    def adopt(cls, fn: Callable[..., Any]) -> None:
        for dependency in get_dependency_parameters(fn).values():
            if type(dependency) is Progress:
                dependency.__class__ = cls  # FastMCP has cached this very object
            elif callable(factory := getattr(dependency, "factory", None)):
                cls.adopt(factory)

    async def __aenter__(self) -> Progress:
        run = current_run.get()
        if run is None or not run.entered:
            return await super().__aenter__()
        return cast(Progress, _StatusProgress(run))


class _StatusProgress(InMemoryProgress):
    """Makes each change the task's status message."""

    def __init__(self, run: ChainRun) -> None:
        super().__init__()
        self._channel = run.channel

    async def set_total(self, total: int) -> None:
        await super().set_total(total)
        await self._report()

    async def increment(self, amount: int = 1) -> None:
        await super().increment(amount)
        await self._report()

    async def set_message(self, message: str | None) -> None:
        await super().set_message(message)
        await self._report()

    async def _report(self) -> None:
        await self._channel.progress(self.current or 0, self.total, self.message)
