"""A task in the process that got its request. The chain runs once, in the background.

The request and the task meet in the middle of the chain. The request waits until the task exists
or the chain has refused; the task's handler waits for what comes out at the chain's end.
"""

import contextvars
import json
from collections.abc import Callable, Mapping
from typing import Any

from ... import BoardClosed, CallboardError, TaskCancelled
from ..._api.protocol import Again, Attempt, State, may_retry
from .callers import Request
from .channel import reply_written
from .components import RESOURCE, Component
from .runs import Chain, ChainRun, Invocation, current_run
from .tasks import ServedTasks, as_mcp_error
from .wire import Origin


class LiveRun(ChainRun):
    """`start` holds the options of `ServedTasks.start` that the caller chooses."""

    def __init__(
        self,
        tasks: ServedTasks,
        component: Component,
        origin: Origin,
        request: Request | None,
        release: Callable[[], None],
        **start: Any,
    ) -> None:
        super().__init__(tasks, component, origin, request)
        self._release = release  # lets go of the lifespan that the function uses
        self._start = start
        # As text, since middleware may change the request in place.
        self.sent = b"" if request is None else _as_text(request.method, request.params or {})
        self._host = host = tasks.host
        self._state: State | None = None
        self.refusal: CallboardError | None = None
        self._settled = host.waiter()  # the task exists, or never will
        self._unwanted = False
        self._ended = False  # the chain has
        self._closed = False  # the board is done with the task

        self._attempt: Attempt | None = None  # the one that is waiting for a report
        self._turn = host.waiter()
        self._reported = host.waiter()
        self._interim: Again | BaseException | None = None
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

        self._job = self._host.spawn(job, contextvars.copy_context())
        try:
            await self._settled.wait()
        except BaseException:
            self._give_up()
            raise
        if self._state is not None:
            return self._state
        if isinstance(self._error, self._host.Cancelled):
            raise BoardClosed("The board closed while the task was being started.")
        if self._error is not None:
            raise self._error
        return self._output

    def _give_up(self) -> None:
        """The request is gone before it learned the task's id, so no one could ever use it."""
        self._unwanted = True
        if self._state is None and not self.entered:
            self._job.cancel()
        elif self._state is not None:
            self.tasks.give_up(self._state)

    # In the chain

    async def enter(self, call: Invocation) -> Any:
        if self._unwanted:  # under trio, a cancelled job runs on until its next wait
            await self._host.checkpoint()
        self.entered = True
        # A function that blocks the loop must not keep its caller from the task's id.
        has_reply = self.channel.as_task and self.component.config.inline_within is None
        request = self.channel.request if has_reply else None
        await self._create(call)
        if request is not None:
            await reply_written(request)
        del request
        while True:
            await self._turn.wait()
            attempt, self._turn = self._attempt, self._host.waiter()
            assert attempt is not None
            try:
                value = await self._call(attempt, call)
            except Exception as error:
                if not (self.component.is_unexpected(self._cause(error)) and may_retry(attempt)):
                    self.raise_in_chain(error)
                value = self.component.cause(error)
            else:
                if not isinstance(value, Again):
                    return value
            # Neither a retry nor another round is the chain's business: it sees one call.
            self._interim = value
            self._reported.set()
            if self._closed:
                self._job.cancel()

    async def _create(self, call: Invocation) -> None:
        origin = self.origin
        origin.input_responses, origin.request_state = call.inputs.responses, call.inputs.state
        sent, self.sent = self.sent, b""
        if sent and sent != _as_text(origin.method, self.component.params(dict(call.arguments))):
            origin.sent = self.tasks.seal(sent)  # what middleware took out may be a secret
        if self.component.config.queue is None or self.has_request:
            self._start |= {"body": self._body, "close": self._close}
        if self._start.get("key") and (own := self.component.config.start_key):
            # A tool's own key keeps work from being done twice, so no client's may replace it.
            self._start |= {} if own(call.checked) is None else {"key": None}
        token = current_run.set(None)  # or the actor's copy of this context would close a cycle
        try:
            self._state = await self.tasks.start(
                self.component, call.arguments, call.checked, origin, **self._start
            )
        except CallboardError as error:
            self.refusal = error
            self._raise_unmasked(as_mcp_error(error), error)
        finally:
            current_run.reset(token)
        origin.capabilities = origin.sent = None  # they are stored, and a parked tool stays small
        self._start.clear()
        self._settled.set()
        if self._unwanted:
            self._give_up()
        if not self.tasks.will_run(self._state.id, self._body):
            self._job.cancel()

    # In the handler's job

    async def _body(self, attempt: Attempt) -> object:
        host = self._host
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
                await host.wait_shielded(self._reported)
            finally:
                self._attempt = None
        interim, self._interim = self._interim, None
        if isinstance(interim, BaseException):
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


def _as_text(method: str, params: Mapping[str, Any]) -> bytes:
    sent = {"name": params.get("name"), "arguments": params.get("arguments") or {}}
    if method == RESOURCE:
        sent = {"uri": params.get("uri")}
    return json.dumps(sent, default=repr).encode()
