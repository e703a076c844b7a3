"""Turning JSON into the type that an annotation names, with msgspec or with pydantic."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import PurePath
from types import SimpleNamespace, UnionType
from typing import Any, TypeVar

import msgspec

from callboard_statemachine.events import Json

T = TypeVar("T")
Converter = Callable[[Json], Any]  # raises ValueError if the value does not fit


if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    # An annotation is evaluated when it is read, and may name what is not defined, or not yet.
    signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _written = functools.partial(get_annotations, format=Format.FORWARDREF)
else:
    signature = inspect.signature

    def _written(fn: Any) -> dict[str, Any]:
        return getattr(fn, "__annotations__", {})


def cached(fn: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember what `fn` makes of each annotation that can be hashed."""
    remembering = functools.lru_cache(maxsize=1024, typed=True)(fn)

    def call(annotation: Any) -> T:
        try:
            return remembering(annotation)
        except TypeError:
            return fn(annotation)

    return call


def brief(text: object, length: int = 300) -> str:
    """The two ends of a text that may quote a user's value, for an error's message."""
    said = str(text)
    return said if len(said) <= length else f"{said[: length // 2]}…{said[-length // 2 :]}"


def hint_of(fn: Callable[..., Any], name: str) -> Any:
    """One annotation of any callable, or None. Raises NameError if it cannot be resolved.

    The others are left alone, as they may name types that were imported only for type checkers.
    """
    if isinstance(fn, functools.partial):
        return hint_of(fn.func, name)
    if inspect.isclass(fn):
        return fn if name == "return" else None
    target = fn if inspect.isroutine(fn) else type(fn).__call__
    written = _written(target)
    if name not in written or (target is not fn and name != "return"):
        if hasattr(fn, "__wrapped__"):  # as `inspect.signature` follows it
            return hint_of(fn.__wrapped__, name)
        if name not in written:
            return None
    only = SimpleNamespace(__annotations__={name: written[name]})
    target = inspect.unwrap(target)
    generics = {each.__name__: each for each in getattr(target, "__type_params__", ())}
    scope = getattr(target, "__globals__", {})
    return typing.get_type_hints(only, scope, generics or None, include_extras=True)[name]


def awaited(annotation: Any) -> Any:
    """What is left of a return annotation once the value has been awaited."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, UnionType) and tuple(map(awaited, args)) != args:
        return typing.Union[tuple(map(awaited, args))]  # noqa: UP007
    if inspect.isclass(cls := origin or annotation) and hasattr(cls, "__await__"):
        return (args or [Any])[-1]
    return annotation


def is_async(fn: Callable[..., Any]) -> bool:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


def mentions(annotation: Any, cls: type) -> bool:
    """Whether an annotation is `cls`, or something like `cls | None`."""
    return annotation is cls or any(each is cls for each in typing.get_args(annotation))


def needs_pydantic(annotation: Any) -> bool:
    if hasattr(annotation, "__get_pydantic_core_schema__") or hasattr(
        annotation, "__pydantic_fields__"
    ):
        return True
    if _is_pydantics(annotation) or _has_constraints(annotation, set()):
        return True
    return any(needs_pydantic(each) for each in typing.get_args(annotation))


def _is_pydantics(annotation: Any) -> bool:
    return type(annotation).__module__.startswith(("pydantic", "annotated_types"))


def _has_constraints(annotation: Any, seen: set[int]) -> bool:
    """Whether an alias or a field hides one of pydantic's constraints, which msgspec would skip."""
    if not inspect.isclass(annotation) and _is_pydantics(annotation):
        return True
    inner = [*typing.get_args(annotation)]
    named = typing.get_origin(annotation) or annotation
    if id(named) not in seen:
        seen.add(id(named))
        if type(named).__name__ == "TypeAliasType":
            inner.append(named.__value__)
        elif inspect.isclass(named) and (is_dataclass(named) or hasattr(named, "__total__")):
            inner += field_hints(named).values()
    return any(_has_constraints(each, seen) for each in inner)


@cached
def field_hints(cls: type) -> dict[str, Any]:
    """The annotations of a class's fields, or none if one of them cannot be resolved."""
    try:
        return typing.get_type_hints(cls, include_extras=True)
    except NameError:
        return {}


def _load(annotation: Any, value: Any) -> Any:
    if hasattr(annotation, "model_validate_json"):
        return validated(annotation.model_validate_json, msgspec.json.encode(value))
    if inspect.isclass(annotation) and issubclass(annotation, PurePath):
        return annotation(value)
    if annotation is object:
        return value
    return validated(adapter(annotation).validate_json, msgspec.json.encode(value))


@cached
def converter(annotation: Any) -> Converter:
    """Raises TypeError if no JSON could ever be turned into this type."""
    if needs_pydantic(annotation):
        return pydantic_converter(annotation)
    try:
        decode = msgspec.json.Decoder(annotation, dec_hook=_load).decode
    except TypeError:  # such as a union of dataclasses, which pydantic can tell apart
        return pydantic_converter(annotation)

    def convert(data: Json) -> Any:
        try:
            return decode(data)
        except msgspec.DecodeError as error:
            raise ValueError(brief(error)) from None

    return convert


@cached
def reader(annotation: Any) -> Converter:
    """A converter for any type. Where no library has one, it turns every value down."""
    try:
        return converter(annotation)
    except (TypeError, NameError):  # such as a union of attrs classes

        def refuse(data: Json) -> Any:
            raise ValueError(f"Expected an instance of {annotation!r}")

        return refuse


def pydantic_converter(annotation: Any) -> Converter:
    validate = adapter(annotation).validate_json
    return lambda data: validated(validate, bytes(data))


def validated(validate: Callable[[bytes], Any], data: bytes) -> Any:
    """Read JSON with one of pydantic's validators. Raises ValueError if it is turned down.

    That error leaves out pydantic's links, and the input, which may be secret.
    """
    try:
        return validate(data)
    except NotImplementedError as error:  # how older releases refuse a field of an arbitrary type
        raise ValueError(str(error)) from None
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        raise ValueError(problems_in(error)) from None


def problems_in(error: Any) -> str:
    """What pydantic's `ValidationError` says, without its links and its input."""
    found = error.errors(include_url=False, include_context=False, include_input=False)
    reasons = [brief(": ".join([*map(str, each["loc"]), each["msg"]]), 200) for each in found[:5]]
    return "; ".join(reasons) + f"; and {len(found) - 5} more" * (len(found) > 5)


@cached
def adapter(annotation: Any) -> Any:
    """pydantic's reader and writer for a type. Raises TypeError if it has none."""
    from pydantic import PydanticUserError, TypeAdapter

    try:
        return TypeAdapter(annotation)
    except PydanticUserError:
        name = annotation.__name__ if inspect.isclass(annotation) else repr(annotation)
        raise TypeError(f"{name} cannot be made from JSON") from None
