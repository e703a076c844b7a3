"""What a step or a handler returns, into the log and back."""

import functools
import inspect
import typing
import weakref
from collections.abc import Callable
from types import FunctionType
from typing import Any

from .._config import Limits
from .._errors import InvalidInput
from .annotations import awaited, cached, hint_of, members
from .codec import ANY, Codec, Stored, Types, codec_for, read_types, store, warn_once
from .fitting import unrecordable
from .reading import from_json
from .unset import restore_unset
from .writing import write

_codecs: weakref.WeakKeyDictionary[Any, Codec] = weakref.WeakKeyDictionary()  # by step function


def _is_generator(fn: Any) -> bool:
    if type(fn) is FunctionType:  # each lambda is a new function, and is asked again
        return bool(fn.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR))
    return inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)


def _annotation(hint: Any) -> Any:
    return Any if hint is None else awaited(hint)


@cached
def _step_codec(hint: Any) -> Codec | str:
    """The codec for a return annotation, or the name of a type in it that has no JSON form."""
    return unrecordable(annotation := _annotation(hint)) or codec_for(annotation)


class Returns:
    """The result of a step, which `what` names in messages. Make it before the step's effect.

    Raises `InvalidInput` if `fn` says that it may return what cannot be recorded.
    """

    def __init__(self, fn: Callable[..., Any], what: str) -> None:
        if type(fn) is not FunctionType:
            fn = fn.func if isinstance(fn, functools.partial) else fn
            fn = getattr(fn, "__func__", fn)
        self._fn, self._what = fn, what
        self._codec = (type(fn) is FunctionType and _codecs.get(fn)) or self._checked_codec(fn)

    def _checked_codec(self, fn: Any) -> Codec:
        if _is_generator(fn):
            raise InvalidInput(f"{self._what} cannot be recorded: a generator has no JSON form.")
        try:
            hint = hint_of(fn, "return")
        except Exception:  # the value's own class is recorded instead
            return ANY
        if isinstance(codec := _step_codec(hint), str):
            raise InvalidInput(f"{self._what} cannot be recorded: {codec} has no JSON form.")
        if hint is not None and type(fn) is FunctionType:
            _codecs[fn] = codec
        return codec

    @staticmethod
    def of_handler(fn: Callable[..., Any]) -> "Returns":
        """A handler's result, which is JSON for others to read, whatever its annotation says."""
        return _HandlerReturns(fn)

    def dump(self, value: object, limits: Limits) -> Stored:
        """Raises `InvalidInput` or `LimitExceeded`."""
        json, survey = write(value, self._what, limits, "step")
        if self._codec.takes(value, survey):
            return Stored(json)
        try:
            types, _ = self._codec.study(value, json, survey, "result", lost := list[str]())
        except InvalidInput:
            raise
        except ValueError as why:
            raise InvalidInput(f"{self._what} does not fit its return annotation: {why}") from None
        return self._store(json, types, lost, limits)

    def load(self, stored: Stored) -> Any:
        """A new copy of the value. Raises ValueError if it no longer fits."""
        return self._codec.load(stored.json, read_types(stored.types))

    def _store(self, json: Any, types: Types, lost: list[str], limits: Limits) -> Stored:
        for place in lost:  # the work is done, so it is too late to refuse
            self._warn(f"will not come back as it went in: `{place}` cannot be recorded as it is")
        return store(json, types, self._what, limits)

    def _warn(self, what: str) -> None:
        """It names the function, since a loop may give its steps a new name each time."""
        name = getattr(self._fn, "__qualname__", type(self._fn).__qualname__)
        warn_once(f"The result of {name} {what}.")


class _HandlerReturns(Returns):
    def __init__(self, fn: Callable[..., Any]) -> None:
        self._fn, self._what = fn, "The result"

    @functools.cached_property
    def _codec(self) -> Codec:  # type: ignore[override]
        """Made on first use, since the annotation may name a class from further down the module."""
        try:
            return codec_for(_value_of(_annotation(hint_of(self._fn, "return"))))
        except Exception:  # a handler's annotation may be anything
            return ANY

    def dump(self, value: object, limits: Limits) -> Stored:
        json, survey = write(value, self._what, limits, "shown")
        if self._codec.takes(value, survey):
            return Stored(json)
        codec = self._codec
        try:
            types, copy = codec.study(value, json, survey, "result", lost := list[str]())
        except ValueError:  # it does not fit, which fails no task
            types, copy = (codec := ANY).study(value, json, survey, "result", lost := list[str]())
        if types.secrets:  # anyone may be shown the JSON, so only the shape may hold them
            restore_unset(copy, from_json(json), types.unset)
            json, survey = write(copy, self._what, limits, "shown")
            types, _ = codec.study(copy, json, survey, "result", lost)
            types = Types(types.shape, unset=types.unset)
        return self._store(json, types, lost, limits)

    def load(self, stored: Stored) -> Any:
        """The value by its annotation, or, if it does not fit that, as it was returned."""
        try:
            return self._codec.load(stored.json, read_types(stored.types))
        except ValueError:
            value = ANY.load(stored.json, read_types(stored.types))
        self._warn("does not fit its return annotation, so it is not converted")
        return value


def _value_of(annotation: Any) -> Any:
    """`Result[T] | InputRequired` is how a handler says that its value is a `T`."""

    def is_ours(cls: Any, *names: str) -> bool:  # by name, since those classes import this package
        return (
            inspect.isclass(cls)
            and cls.__module__.startswith("callboard")
            and cls.__name__ in names
        )

    offered, again = members(annotation), ("InputRequired", "Continue")
    if not any(is_ours(each.cls, "Result", *again) for each in offered):
        return annotation
    values = [
        (args or [Any])[0] if is_ours(cls, "Result") else cls[args] if args else cls
        for cls, args, _ in offered
        if not is_ours(cls, *again)
    ]
    return typing.Union[tuple(values)] if values else Any  # noqa: UP007
