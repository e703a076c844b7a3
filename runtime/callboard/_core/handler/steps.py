"""Steps: run until they have an outcome, which every later attempt reads from the log."""

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeAlias

import attrs

from callboard_statemachine import commands as c
from callboard_statemachine import events as e
from callboard_statemachine.effects import backoff

from .. import telemetry
from ..checks import Duration, flag, optional_seconds, whole
from ..errors import (
    InvalidInput,
    LimitExceeded,
    StepInterrupted,
    TaskCancelled,
    TaskFailed,
    as_failure,
    failure,
    quoted,
    sole_cause,
)
from ..execution.permits import Permit, Pool
from ..values import Returns, Stored, dump_error, is_async, load_error
from .calls import Call, Calls, inside

RetryOn: TypeAlias = (
    type[BaseException] | tuple[type[BaseException], ...] | Callable[[Exception], bool]
)
Runner: TypeAlias = Callable[[Callable[[], Any]], Awaitable[Any]]


@attrs.frozen
class Policy:
    once: bool
    retries: int
    retry_on: RetryOn
    timeout: float | None

    @classmethod
    def of(cls, once: bool, retries: int, retry_on: RetryOn, timeout: Duration | None) -> "Policy":
        once, retries = flag(once, "once"), whole(retries, "retries", 0)
        if once and retries:
            raise InvalidInput("A step with once=True never runs twice, so it takes no retries.")
        if isinstance(retry_on, list | set):
            retry_on = tuple(retry_on)
        is_predicate = callable(retry_on) and not (isinstance(retry_on, type) or is_async(retry_on))
        if not (is_predicate or _are_classes(retry_on)):
            raise InvalidInput(
                f"retry_on is exception classes or a predicate, not {quoted(retry_on)}."
            )
        return cls(once, retries, retry_on, optional_seconds(timeout))

    def retries_after(self, error: Exception, earlier: int) -> bool:
        if earlier >= self.retries or isinstance(sole_cause(error), TaskFailed | TaskCancelled):
            return False
        retry_on: Any = self.retry_on
        return isinstance(error, retry_on) if _are_classes(retry_on) else bool(retry_on(error))


def _are_classes(given: object) -> bool:
    classes = given if isinstance(given, tuple) else (given,)
    return all(isinstance(each, type) and issubclass(each, BaseException) for each in classes)


class Step:
    """One call of `task.step`. Whatever is wrong with `fn` is found before it has had its effect.

    `before_record` lets out what the step has emitted. `runner` runs a sync `fn` in place of a
    new thread.
    """

    def __init__(
        self,
        calls: Calls,
        name: str,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        policy: Policy,
        before_record: Callable[[], None],
        runner: Runner | None,
    ) -> None:
        if not callable(fn):
            if inspect.iscoroutine(fn):
                fn.close()
            raise InvalidInput(
                f"The step {name!r} needs a function, not {type(fn).__name__}. Write"
                " task.step(name, fn, *args), and do not call fn yourself."
            )
        self.name = name
        self._calls = calls
        self._attempt = calls.attempt
        self._fn = fn
        self._args = args
        self._policy = policy
        self._before_record = before_record
        self._runner = runner
        self._returns = Returns(fn, f"The result of the step {name!r}")
        self._raised: Exception | None = None  # the first run gets the original

    async def run(self) -> Any:
        with self._calls.make(f"step:{self.name}") as call:
            if self._policy.once and self.name in self._attempt.state.steps:
                call.acted()
            await call.replay()
            while call.open:
                await self._try(call)
            ending = await call.wait()
            match None if ending is None else ending.event:
                case e.StepRecorded(result=result, types=types):
                    call.acted()
                    return self._load(Stored(await call.whole(result), types))
                case e.StepFailed(error=error) if self._raised is None:
                    rebuilt = load_error(error)
                    call.failed(rebuilt)
                    raise rebuilt
            assert self._raised is not None
            call.failed(self._raised)
            try:
                raise self._raised
            finally:
                self._raised = None

    def _load(self, result: Stored) -> Any:
        try:
            return self._returns.load(result)
        except ValueError as error:
            changed = f"The recorded result of the step {self.name!r} no longer fits: {error}"
            raise self._attempt.fail(failure("changed", changed)) from None

    async def _try(self, call: Call) -> None:
        attempt, policy, name = self._attempt, self._policy, self.name
        tries = attempt.state.tries_of(name)
        if tries.retry_at is not None and not tries.under_way:
            self._calls.consider(call)
            await call.pause(tries.retry_at)
            if attempt.told is not None:
                await attempt.raise_stop()
        if not await self._may_begin(call):
            return None
        began_at, call.runs = attempt.services.deadlines.now(), True
        attempt.stepping += 1
        try:
            if policy.once:
                call.acted()
            if policy.once or attempt.state.spec.unwind:
                await attempt.send(
                    c.BeginStep(attempt.number, name, policy.once), asked=policy.once
                )
            try:
                value = await self._run_function(call)
            except Exception as error:
                return await self._record_failure(call, error, began_at, tries.failed)
            call.acted()
            await self._record(value, began_at)
        finally:
            if attempt.told is not None:  # it may have had its effect before it was cut short
                call.acted()
            call.runs = False
            attempt.stepping -= 1

    async def _may_begin(self, call: Call) -> bool:
        attempt, name = self._attempt, self.name
        if attempt.step_threads and name in attempt.step_threads:
            await attempt.step_threads[name].wait()
        await attempt.host.checkpoint()  # an interrupted handler starts no new work
        await self._calls.caught_up()
        if attempt.told == "shutdown":
            await attempt.raise_stop()
        attempt.check_current()
        if call.open and self._policy.once and name in attempt.state.steps:
            self._raised = StepInterrupted(
                f"The step {name!r} began earlier and did not finish. It may have had its"
                " effect, and it is marked once=True, so it does not run again.",
                data={"reason": "step_interrupted"},
            )
            now, failed = attempt.services.deadlines.now(), attempt.state.tries_of(name).failed
            await self._record_failure(call, self._raised, now, failed)
        return call.open

    async def _record(self, value: object, began_at: float) -> None:
        attempt = self._attempt
        try:
            result, types = self._returns.dump(value, attempt.limits)
        except (InvalidInput, LimitExceeded) as error:
            raise attempt.fail(as_failure(error)) from None
        self._before_record()
        await attempt.send(c.RecordStep(attempt.number, self.name, result, began_at, types))

    async def _record_failure(
        self, call: Call, error: Exception, began_at: float, earlier: int
    ) -> None:
        attempt = self._attempt
        if attempt.told is not None or attempt.fault is not None or not attempt.counts:
            raise error  # it may be the interruption's doing, which is no outcome
        retry_at = None
        try:
            if self._policy.retries_after(error, earlier):
                retry_at = attempt.services.deadlines.now() + backoff(earlier)
        except Exception as of_the_predicate:  # the handler meets that one, so it is the outcome
            error = of_the_predicate
        if retry_at is None:
            self._raised = error
        failed = e.StepFailed(self.name, dump_error(error, attempt.limits), began_at, retry_at)
        self._before_record()
        await attempt.send(c.FailStep(attempt.number, failed, earlier), asked=False)

    @contextlib.contextmanager
    def running(self, call: Call) -> Iterator[None]:
        token = inside.set(call)
        try:
            with telemetry.step_span(self._attempt.state, self.name):
                yield
        finally:
            inside.reset(token)

    async def _run_function(self, call: Call) -> Any:
        with self.running(call):
            if self._policy.timeout is None:
                return await self._invoke(self._runner, [])
            return await self._invoke_in_time(call, self._policy.timeout)

    async def _invoke(self, runner: Runner | None, in_thread: list[bool]) -> Any:
        if is_async(self._fn):
            return await self._fn(*self._args)
        attempt, permit = self._attempt, Permit()
        fn: Callable[[], Any] = functools.partial(self._fn, *self._args)
        permits = attempt.services.permits
        try:
            if runner is None:
                await permits.acquire(permit, (Pool("step threads", attempt.limits.threads),))
                fn = attempt.surrounded(fn, is_step=True)
            # A thread cannot be interrupted, so a cancel waits for it, and the result is recorded.
            in_thread.append(True)
            value = await (runner or attempt.in_thread)(fn)
        except Exception:
            # asyncio would otherwise deliver a cancel that the thread outlasted at some later wait.
            await attempt.host.checkpoint()
            raise
        finally:
            in_thread.clear()
            permits.release(permit)
        return await value if inspect.isawaitable(value) else value  # as from `lambda: fetch(url)`

    async def _invoke_in_time(self, call: Call, timeout: float) -> Any:
        """The try gets a job of its own, so that a thread can be left to run out."""
        attempt, host = self._attempt, self._attempt.host
        stopped, over = host.waiter(), host.waiter()
        values, errors, in_thread = list[Any](), list[BaseException](), list[bool]()

        async def job() -> None:
            try:
                values.append(await self._invoke(None, in_thread))
            except BaseException as error:
                errors.append(error)
            finally:
                stopped.set()
                over.set()

        running = host.spawn(job, contextvars.copy_context())
        timer = call.at(attempt.services.deadlines.now() + timeout, over.set)
        try:
            await over.wait()
        finally:
            attempt.services.deadlines.cancel(timer)
            if not stopped.is_set():
                running.cancel()
                if in_thread and timer.passed:
                    attempt.step_threads = {**(attempt.step_threads or {}), self.name: stopped}
                else:
                    await host.wait_shielded(stopped)
        if values:
            return values[0]
        if errors and not (timer.passed and not isinstance(errors[0], Exception)):
            raise errors.pop()
        raise TimeoutError(f"The step {self.name!r} did not finish within {timeout:g} s.")
