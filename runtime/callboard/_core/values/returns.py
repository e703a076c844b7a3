"""What a step or a handler returns, into the log and back."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any

from ..config import Limits
from ..errors import InvalidInput
from .admitting import members, unrecordable
from .annotations import awaited, cached, hint_of
from .codec import Codec, Stored, codec_for, read_types, warn_of_loss, warn_once, write_types
from .plain import as_shown, encode


def _annotation(fn: Callable[..., Any]) -> Any:
    try:
        annotation = hint_of(fn, "return")
    except Exception:  # it cannot be resolved, so the value's own class is recorded instead
        return Any
    return Any if annotation is None else awaited(annotation)


_unrecordable = cached(unrecordable)


class Returns:
    """The result of a step, which `what` names in messages. Make it before the step's effect.

    Raises `InvalidInput` if `fn` says that it may return what cannot be recorded.
    """

    def __init__(self, fn: Callable[..., Any], what: str) -> None:
        self._what = what
        self._fn = fn
        annotation = _annotation(fn)
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise InvalidInput(f"{what} cannot be recorded: a generator has no JSON form.")
        if name := _unrecordable(annotation):
            raise InvalidInput(f"{what} cannot be recorded: {name} has no JSON form.")
        self._codec = codec_for(annotation)

    @staticmethod
    def of_handler(fn: Callable[..., Any]) -> "Returns":
        """A handler's result, which is JSON for others to read, whatever its annotation says."""
        return _HandlerReturns(fn)

    @property
    def _source(self) -> str:
        """Named for the function, since a loop may give its steps a new name each time."""
        fn = self._fn.func if isinstance(self._fn, functools.partial) else self._fn
        return f"The result of {getattr(fn, '__qualname__', type(fn).__qualname__)}"

    def _lose(self, place: str) -> None:
        warn_of_loss(self._source, place)

    def dump(self, value: object, limits: Limits) -> Stored:
        """Raises `InvalidInput` or `LimitExceeded`."""
        json = encode(value, self._what, limits, of_step=True)
        try:
            types, _ = self._codec.study(value, json, "result", self._lose)
        except InvalidInput:
            raise
        except ValueError as error:
            raise InvalidInput(
                f"{self._what} does not fit its return annotation: {error}"
            ) from None
        return Stored(json, write_types(types, self._what, limits))

    def load(self, stored: Stored) -> Any:
        """A new copy of the value. Raises ValueError if it no longer fits."""
        return self._codec.load(stored.json, read_types(stored.types))


class _HandlerReturns(Returns):
    def __init__(self, fn: Callable[..., Any]) -> None:
        self._what = "The result"
        self._fn = fn

    @functools.cached_property
    def _codec(self) -> Codec:  # type: ignore[override]
        """Made on first use, since the annotation may name a class from further down the module."""
        try:
            return codec_for(_value_of(_annotation(self._fn)))
        except Exception:  # 1.0 never read this annotation, so it may be anything
            return codec_for(Any)

    def dump(self, value: object, limits: Limits) -> Stored:
        json = as_shown(value, self._what, limits)
        if type(value) in self._codec.exact:
            return Stored(json)
        for codec in (self._codec, codec_for(Any)):
            try:
                types, copy = codec.study(value, json, "result", self._lose)
                if types.secrets:  # anyone may be shown the JSON, so only the shape holds them
                    shown = as_shown(copy, self._what, limits)
                    types, json = codec.study(copy, shown, "result", self._lose)[0], shown
                    types.secrets = []
            except InvalidInput:
                raise
            except Exception:  # it does not fit, or its validators raise: that fails no task
                continue
            return Stored(json, write_types(types, self._what, limits))
        return Stored(json)

    def load(self, stored: Stored) -> Any:
        """The value by its annotation, or, if it does not fit that, as it was returned."""
        try:
            return super().load(stored)
        except ValueError as error:
            warn_once(f"{self._source} does not fit its return annotation, so it is not converted.")
            try:
                return codec_for(Any).load(stored.json, read_types(stored.types))
            except ValueError:
                raise error from None


def _value_of(annotation: Any) -> Any:
    """`Result[T] | InputRequired` is how a handler says that its value is a `T`."""
    offered = [member for member, _ in members(annotation)]
    if not any(_outcome(member) for member in offered):
        return annotation
    values = [
        (typing.get_args(member) or [Any])[0] if _outcome(member) else member
        for member in offered
        if _outcome(member) != "InputRequired"
    ]
    return typing.Union[tuple(values)] if values else Any  # noqa: UP007


def _outcome(member: Any) -> str | None:
    """By name, since those classes are built on this package."""
    cls = typing.get_origin(member) or member
    ours = inspect.isclass(cls) and cls.__module__.partition(".")[0] == "callboard"
    return cls.__name__ if ours and cls.__name__ in ("Result", "InputRequired") else None
