"""Steps: run until they have an outcome, which every later attempt reads from the log."""

import contextvars
import functools
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.calls import CallId
from callboard_statemachine.effects import backoff
from callboard_statemachine.outlines import stub_of

from .._checks import Backoff, Duration, checked_backoff, flag, optional_seconds, pause_after, whole
from .._engine import django_orm, telemetry
from .._engine.loops.deadlines import A_TURN
from .._engine.permits import Permit, Pool
from .._errors import (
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
from .._values import Returns, Stored, dump_error, is_async, load_error
from .journal.calls import Call, Scope, inside, previous
from .large import read_whole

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
    backoff: Backoff | None

    @classmethod
    def of(
        cls,
        once: bool,
        retries: int,
        retry_on: RetryOn,
        timeout: Duration | None,
        backoff: Backoff | None,
    ) -> "Policy":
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
        return cls(once, retries, retry_on, optional_seconds(timeout), checked_backoff(backoff))

    def retries_after(self, error: Exception, earlier: int) -> bool:
        if earlier >= self.retries or isinstance(sole_cause(error), TaskFailed | TaskCancelled):
            return False
        retry_on: Any = self.retry_on
        return isinstance(error, retry_on) if _are_classes(retry_on) else bool(retry_on(error))


def _are_classes(given: object) -> bool:
    classes = given if isinstance(given, tuple) else (given,)
    return all(isinstance(each, type) and issubclass(each, BaseException) for each in classes)


PLAIN_OPTIONS = False, 0, Exception, None, None
PLAIN = Policy(*PLAIN_OPTIONS)


class Step:
    """One call of `task.step`. Whatever is wrong with `fn` is found before it has had its effect.

    `runner` runs a sync `fn` in place of a new thread.
    """

    def __init__(
        self,
        scope: Scope,
        name: str,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        policy: Policy,
        runner: Runner | None,
    ) -> None:
        self._id = scope.named("step", name)
        if not callable(fn):
            if inspect.iscoroutine(fn):
                fn.close()
            raise InvalidInput(
                f"The step {name!r} needs a function, not {type(fn).__name__}. Write"
                " task.step(name, fn, *args), and do not call fn yourself."
            )
        self._name = name
        self._scope = scope
        self._attempt = scope.calls.attempt
        self._fn = fn
        self._args = args
        self._policy = policy
        self._runner = runner
        self._returns = Returns(fn, f"The result of the step {name!r}")
        self._raised: Exception | None = None  # the first run gets the original
        self._cleanup: CallId | None = None  # what the step went on to from that

    async def run(self) -> Any:
        if len(self._scope.under_way) >= A_TURN and self._may_wait_in_line():
            try:
                await self._scope.replay.line_up().wait()
            except self._attempt.host.Cancelled:
                with self._scope.call(self._id):  # which records that it was given up
                    raise
        with self._scope.call(self._id) as call:
            if call.entry.began_once:
                call.acted()
            if call.replays_giving_up:
                await call.replay()
            while call.open:
                await self._try(call)
            ending = await call.wait()
            assert ending is not None
            if type(event := ending.event) is e.StepRecorded:
                call.acted()
                if stub_of(result := event.result) is not None:
                    result = await read_whole(self._scope, result)
                return self._load(Stored(result, event.types))
            assert isinstance(event, e.StepFailed)
            error, self._raised = self._raised or load_error(event.error), None
            call.failed(error, self._cleanup)
            if isinstance(sole_cause(error), TaskCancelled):  # from a call inside it
                self._scope.calls.met_cancel(call)
            try:
                raise error
            finally:
                del error  # or its traceback would hold it in a cycle

    def _may_wait_in_line(self) -> bool:
        attempt = self._attempt
        return attempt.stop_reason is None and attempt.state.entry(self._id).cut is None

    def _load(self, result: Stored) -> Any:
        try:
            return self._returns.load(result)
        except ValueError as error:
            changed = f"The recorded result of the step {self._name!r} no longer fits: {error}"
            raise self._attempt.fail(failure("changed", changed)) from None

    # One try

    async def _try(self, call: Call) -> None:
        attempt, scope, once = self._attempt, self._scope, self._policy.once
        if (entry := call.entry).retry_at is not None and not entry.under_way:
            scope.calls.consider_cancel(call)
            await call.pause(entry.retry_at)
            if attempt.stop_reason is not None:
                await attempt.raise_stop()
        if not await self._may_begin(call):
            return None
        began_at, call.runs, held = attempt.services.deadlines.now(), True, call.new_try()
        attempt.once_steps += once
        try:
            if once:
                call.acted()
            # After a give-up, a later attempt must be able to tell which way the handler went.
            if once or attempt.state.spec.unwind or scope.replay.gave_up:
                await attempt.commit(e.StepBegun(self._name, once, inside=scope.path), asked=once)
            try:
                value = await self._run_function(call, held)
            except Exception as error:
                return await self._record_failure(call, error, began_at, held)
            call.acted()
            await attempt.commit(self._recorded(value, began_at))
        finally:
            if attempt.stop_reason is not None:
                call.acted()  # it may have had its effect before it was cut short
            call.runs = False
            attempt.once_steps -= once

    async def _may_begin(self, call: Call) -> bool:
        attempt, scope = self._attempt, self._scope
        if attempt.leftovers and self._id in attempt.leftovers.step_threads:
            await attempt.leftovers.step_threads[self._id].wait()
        await attempt.host.checkpoint()  # an interrupted handler starts no new work
        if not (scope.replay.caught_up and attempt.services.store.leased):
            await scope.caught_up()
        if attempt.stop_reason == "shutdown":
            await attempt.raise_stop()
        scope.check_open()
        if self._policy.once and call.open and call.entry.began_once:
            interrupted = StepInterrupted(
                f"The step {self._name!r} began earlier and did not finish. It may have had its"
                " effect, and it is marked once=True, so it does not run again.",
                data={"reason": "step_interrupted"},
            )
            await self._record_failure(call, interrupted, attempt.services.deadlines.now())
        if scope.replay.has_record and call.open:
            await scope.replay.check_path(call.id)
            if scope.replay.behind and not (scope.calls.warned or scope.replay.stalled):
                self._warn_if_new()
        return call.open and await scope.calls.may_run(call)

    def _warn_if_new(self) -> None:
        if self._id not in self._attempt.state.calls:
            self._scope.calls.warned = True
            text = (
                "runs the step %r, which is not on record, where its record goes on. If the step is"
                " new, and not for the past, put it under `if await task.patched(name)`."
            )
            telemetry.log(logging.WARNING, self._attempt.state, text, self._id.full_name)

    def _recorded(self, value: object, began_at: float) -> e.StepRecorded:
        attempt = self._attempt
        try:
            result, types = self._returns.dump(value, attempt.limits)
        except (InvalidInput, LimitExceeded) as error:
            raise attempt.fail(as_failure(error)) from None
        attempt.flush_output()
        return e.StepRecorded(self._name, result, began_at, types, inside=self._scope.path)

    async def _record_failure(
        self, call: Call, error: Exception, began_at: float, held: Scope | None = None
    ) -> None:
        attempt, earlier, retry_at = self._attempt, call.entry.tries, None
        if attempt.stop_reason is not None or attempt.fault is not None or not attempt.is_current:
            raise error  # it may be the interruption's doing, which is no outcome
        inner = [] if held is None else held.failures
        self._cleanup = self._scope.calls.choices.conclude(error, inner, call.place.handling)
        try:
            if self._cleanup is None and self._policy.retries_after(error, earlier):
                if (pause := pause_after(self._policy.backoff, earlier + 1, error)) is None:
                    pause = backoff(earlier, f"{attempt.state.id} {self._id}")
                retry_at = attempt.services.deadlines.now() + pause
        except Exception as of_the_policy:  # the handler meets that one, so it is the outcome
            error = of_the_policy
        if retry_at is None:
            self._raised = error
        for each in inner:
            each.forgotten = not (each.kept_by or attempt.state.entry(each.call).timed_out)
        forgets = tuple(each.call for each in inner if each.forgotten)
        recorded = dump_error(error, attempt.limits)
        failed = e.StepFailed(
            self._name, recorded, began_at, retry_at, earlier, forgets, inside=self._scope.path
        )
        attempt.flush_output()
        await attempt.commit(failed, asked=False)

    # Its function

    async def _run_function(self, call: Call, held: Scope) -> Any:
        attempt, timeout = self._attempt, self._policy.timeout
        token, self._is_async = inside.set(held), is_async(self._fn)
        try:
            if not self._is_async and (self._runner is None or timeout is not None):
                self._scope.free_threads()
                call.thread, pool = Permit(), Pool("step threads", attempt.limits.threads)
                await attempt.services.permits.acquire(call.thread, (pool,))
            run = self._invoke(call, []) if timeout is None else self._invoke_in_time(call, timeout)
            return await telemetry.in_step_span(attempt.state, self._id, run)
        finally:
            inside.reset(token)
            if previous.get() is not self._id:
                previous.set(self._id)  # not its last call, which a replay does not come to
            held.close()
            if call.thread is not None:
                attempt.services.permits.release(call.thread)

    async def _invoke(self, call: Call, in_thread: list[bool]) -> Any:
        if self._is_async:
            django_orm.check_for_async()
            return await self._fn(*self._args)
        attempt, permit = self._attempt, call.thread
        fn = functools.partial(self._fn, *self._args)
        try:
            # A thread cannot be interrupted, so a cancel waits for it, and the result is recorded.
            in_thread.append(True)
            if permit is None and self._runner is not None:
                value = await self._runner(django_orm.checked(fn, closes=False))
            else:
                value = await attempt.in_thread(attempt.surrounded(fn, is_step=True))
        except Exception:
            # asyncio would otherwise deliver a cancel that the thread outlasted at some later wait.
            await attempt.host.checkpoint()
            raise
        finally:
            in_thread.clear()
            if permit is not None:
                attempt.services.permits.release(permit)
        if not inspect.isawaitable(value):
            return value
        django_orm.check_for_async()
        return await value  # as from `lambda: fetch(url)`

    async def _invoke_in_time(self, call: Call, timeout: float) -> Any:
        """The try gets a job of its own, so that a thread can be left to run out."""
        attempt, host = self._attempt, self._attempt.host
        stopped, over = host.waiter(), host.waiter()
        values, errors, in_thread = list[Any](), list[BaseException](), list[bool]()
        stop_lingering: Callable[[], None] | None = None

        async def job() -> None:
            try:
                values.append(await self._invoke(call, in_thread))
            except BaseException as error:
                errors.append(error)
            finally:
                stopped.set()
                over.set()
                if stop_lingering is not None:
                    stop_lingering()

        running = host.spawn(job, contextvars.copy_context())
        timer = call.at(attempt.services.deadlines.now() + timeout, over.set)
        try:
            await over.wait()
        finally:
            attempt.services.deadlines.cancel(timer)
            if not stopped.is_set():
                running.cancel()
                if in_thread and timer.passed:
                    attempt.leave_over().step_threads[self._id] = stopped
                    call.thread = None  # the thread keeps its permit until it ends
                    stop_lingering = attempt.services.lingering.add(attempt.state)
                else:
                    await host.wait_shielded(stopped)
        if stop_lingering is not None:  # before the task can end
            await attempt.services.lingering.save()
        if values:
            return values[0]
        if errors and not (timer.passed and not isinstance(errors[0], Exception)):
            raise errors.pop()
        raise TimeoutError(f"The step {self._name!r} did not finish within {timeout:g} s.")
