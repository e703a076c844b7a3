"""Steps: run once, recorded, and read from the log by every later attempt."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from callboard_statemachine import commands as c
from callboard_statemachine.events import Json

from . import telemetry
from .errors import InvalidInput, LimitExceeded, StepInterrupted, failure
from .outcomes import as_failure
from .places import Ticket
from .values import Converter, awaited, converter, from_json, hint_of, is_async, to_json

if TYPE_CHECKING:
    from .attempt import Attempt

inside: contextvars.ContextVar[Step | None] = contextvars.ContextVar("step", default=None)


def _result_converter(name: str, fn: Callable[..., Any]) -> Converter | None:
    """Whatever is wrong with `fn` is found here, before it has had its effect."""
    if not callable(fn):
        if inspect.iscoroutine(fn):
            fn.close()
        raise InvalidInput(
            f"The step {name!r} needs a function, not {type(fn).__name__}. Write"
            " task.step(name, fn, *args), and do not call fn yourself."
        )
    try:
        annotation = hint_of(fn, "return")
        return None if annotation is None else converter(awaited(annotation))
    except NameError:
        return None
    except TypeError as error:
        raise InvalidInput(
            f"The result of the step {name!r} cannot be recorded: {error}."
        ) from None


class Step:
    """One call of `task.step`, in parts, so that a sync handler can run `fn` in its own thread."""

    def __init__(self, attempt: Attempt, name: str, fn: Callable[..., Any], once: bool) -> None:
        self.attempt = attempt
        self.name = name
        self._fn = fn
        self._once = once
        self._convert = _result_converter(name, fn)
        self._began_at = 0.0

    async def run(self, args: tuple[Any, ...]) -> Any:
        if (recorded := await self.begin()) is not None:
            return self.replay(recorded)
        if not is_async(self._fn):
            return await self._run_in_thread(args)
        with self.running():
            value = await self._fn(*args)
        return await self.record(value)

    async def begin(self) -> Json | None:
        """The recorded result, or None if the step must run now."""
        attempt = self.attempt
        if (recorded := attempt.state.steps.get(self.name)) is not None:
            return recorded
        if self._once and self.name in attempt.state.steps:
            raise StepInterrupted(
                f"The step {self.name!r} began earlier and did not finish. It may have had its"
                " effect, and it is marked once=True, so it does not run again.",
                data={"reason": "step_interrupted"},
            )
        if self._once:
            await attempt.send(c.BeginStep(attempt.number, self.name))
        self._began_at = attempt.engine.now()
        return None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token = inside.set(self)
        try:
            with telemetry.step_span(self.attempt.state, self.name):
                yield
        finally:
            inside.reset(token)

    async def record(self, value: object) -> Any:
        """Commit the result, and return it as every later attempt will get it."""
        attempt, what = self.attempt, f"The result of the step {self.name!r}"
        try:
            result = to_json(value, what, attempt.engine.limits, to_rebuild=True)
            decoded = self._decode(result)
            if self._convert is None and not _is_plain(value):
                raise InvalidInput(
                    f"{what} is not plain JSON. Make the step a function of your own that has a"
                    " return annotation, with names that its module can resolve at run time."
                )
        except (InvalidInput, LimitExceeded) as error:
            raise attempt.fail(as_failure(error)) from None
        except ValueError as error:
            misfit = f"{what} does not fit its return annotation: {error}"
            raise attempt.fail(failure("invalid", misfit)) from None
        await attempt.send(c.RecordStep(attempt.number, self.name, result, self._began_at))
        return decoded

    def replay(self, recorded: Json) -> Any:
        try:
            return self._decode(recorded)
        except ValueError as error:
            changed = f"The recorded result of the step {self.name!r} no longer fits: {error}"
            raise self.attempt.fail(failure("changed", changed)) from None

    def _decode(self, result: Json) -> Any:
        return (self._convert or from_json)(result)

    async def _run_in_thread(self, args: tuple[Any, ...]) -> Any:
        attempt, engine, ticket = self.attempt, self.attempt.engine, Ticket()
        try:
            await engine.take_place(ticket, (("step threads", engine.limits.threads),))
            # A thread cannot be interrupted, so a cancel waits for it, and the result is recorded.
            with self.running():
                value = await attempt.in_thread(functools.partial(self._fn, *args))
                engine.places.release(ticket)
                if inspect.isawaitable(value):  # such as from `lambda: fetch(url)`
                    value = await value
        except Exception:
            # asyncio would otherwise deliver a cancel that the thread outlasted at some later wait.
            await engine.host.checkpoint()
            raise
        finally:
            engine.places.release(ticket)
        return await self.record(value)


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool)
