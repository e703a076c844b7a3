"""A task in the process that got its request. The chain runs once, in the background.

The request and the task meet in the middle of the chain. The request waits until the task exists
or the chain has refused; the task's handler waits for what comes out at the chain's end.
"""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec

from callboard_statemachine.commands import Cancel
from callboard_statemachine.state import Phase, State
from callboard_storage.errors import CallboardError

from .._core import requests
from .._core.errors import BoardClosed, TaskCancelled
from .._core.outcomes import InputRequired, Round, sole_cause
from .._core.values import to_json
from ._callers import Request
from ._desk import as_mcp_error
from ._offers import Offer, current_run
from ._runs import Chain, Run, dump, is_unexpected
from ._wire import Origin

if TYPE_CHECKING:
    from .._core.attempt import Attempt
    from ._server import TaskServer


class LiveRun(Run):
    """`start` holds the fields of `requests.Start` that the caller chooses."""

    def __init__(
        self,
        server: TaskServer[Any],
        offer: Offer,
        origin: Origin,
        request: Request | None,
        release: Callable[[], None],
        **start: Any,
    ) -> None:
        super().__init__(server, offer, origin, request)
        self._release = release  # lets go of the lifespan that the function uses
        self._start = start
        self._engine = server._desk.engine
        host = self._engine.host
        self._state: State | None = None
        self.refusal: CallboardError | None = None
        self._settled = host.waiter()  # the task exists, or never will
        self._unwanted = False
        self._ended = False  # the chain has
        self._closed = False  # the board is done with the task

        self._attempt: Attempt | None = None  # the one that is waiting for a report
        self._turn = host.waiter()
        self._reported = host.waiter()
        self._interim: Round | InputRequired | Exception | None = None
        self._interrupted = False

    async def begin(self, chain: Chain) -> State | Any:
        """Return the new task, or what the chain returned without reaching the function."""

        async def job() -> None:
            try:
                await self._run_chain(chain)
            finally:
                self._ended = True
                self._release()
                self._settled.set()
                self._reported.set()
                current_run.set(None)  # or the job's context would keep this run in a cycle

        self._job = self._engine.host.spawn(job, contextvars.copy_context())
        try:
            await self._settled.wait()
        except BaseException:
            self._give_up()
            raise
        if self._state is not None:
            return self._state
        if isinstance(self._error, self._engine.host.Cancelled):
            raise BoardClosed("The board closed while the task was being started.")
        if self._error is not None:
            raise self._error
        return self._output

    def _give_up(self) -> None:
        """The request is gone before it learned the task's id, so no one could ever use it."""
        self._unwanted = True
        if self._state is None and not self.entered:
            self._job.cancel()
        elif self._state is not None and self._start.get("key") is None:
            with contextlib.suppress(BoardClosed):
                self._engine.router.submit(self._state.id, Cancel(), "client")

    # In the chain

    async def enter(self, arguments: dict[str, Any]) -> Any:
        if self._unwanted:  # under trio, a cancelled job runs on until its next wait
            await self._engine.host.checkpoint()
        self.entered = True
        await self._create(arguments)
        while True:
            await self._turn.wait()
            attempt, self._turn = self._attempt, self._engine.host.waiter()
            assert attempt is not None
            try:
                value = await self._call(attempt, arguments)
            except Exception as error:
                if not _will_be_retried(attempt, error):
                    self._raise_in_chain(error)
                value = error
            else:
                if not isinstance(value, Round | InputRequired):
                    return value
            # Neither a retry nor another round is the chain's business: it sees one call.
            self._interim = value
            self._reported.set()
            if self._closed:
                self._job.cancel()

    async def _create(self, arguments: dict[str, Any]) -> None:
        engine, offer, origin, context = self._engine, self.offer, self.origin, self.context
        if context is not None and (context.input_responses or context.request_state):
            origin.input_responses = {
                k: dump(v) for k, v in (context.input_responses or {}).items()
            }
            origin.request_state = context.request_state
        try:
            with requests.error_policy(engine):
                request = requests.Start(
                    handler=engine.handlers[offer.handler_name],
                    arguments=to_json(self.arguments, "The input", engine.limits),
                    checked={
                        k: v for k, v in arguments.items() if k not in offer.context_parameters
                    },
                    origin=to_json(msgspec.to_builtins(origin), "The request", engine.limits),
                    body=self._body,
                    close=self._close,
                    **self._start,
                )
                self._state = await requests.start(engine, request)
        except CallboardError as error:
            self.refusal = error
            raise as_mcp_error(error) from error
        origin.capabilities = None  # they are in the log now, and a parked tool should be small
        self._settled.set()
        if self._unwanted:
            self._give_up()
        actor = engine.actors.get(self._state.id)
        if actor is None or actor.launch is None or actor.launch.body != self._body:
            self._job.cancel()  # the key found an earlier task, or another process will run it

    # In the handler's job

    async def _body(self, attempt: Attempt) -> object:
        host = self._engine.host
        if self._closed and not self._ended:
            raise TaskCancelled  # it was abandoned before this job got its first turn
        if not self._ended:
            self._attempt, self._reported = attempt, host.waiter()
            self._turn.set()
            try:
                await self._reported.wait()
            except host.Cancelled:
                self._interrupted = True
                self._job.cancel()
                await host.outwait(self._reported)
            finally:
                self._attempt = None
        interim, self._interim = self._interim, None
        if isinstance(interim, Exception):
            raise interim
        if interim is not None:
            return interim
        if isinstance(self._error, host.Cancelled):
            await host.checkpoint()  # raises the cancellation that belongs to this job
        # The chain has ended, so a retry could not call the function. But a cancellation that this
        # job passed on must come back as itself.
        return self._outcome(final=not self._interrupted)

    def _close(self) -> None:
        # An attempt under way is told by its own job, and must be interrupted only once for that.
        self._closed = True
        if self._state is not None and (self._attempt is None or self._interrupted):
            self._job.cancel()


def _will_be_retried(attempt: Attempt, error: Exception) -> bool:
    state = attempt.state
    return (
        is_unexpected(sole_cause(error))
        and state.failures < state.spec.retries
        and state.phase in (Phase.RUNNING, Phase.ASKING)
        and attempt.fault is None
        and attempt.told is None
    )
