"""What an annotation allows: which values are of its type already, and which never could be."""

import contextlib
import inspect
import types
import typing
from collections import abc
from enum import Enum
from pathlib import PurePath
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec

from callboard_statemachine.events import Json

from .annotations import adapter, converter, field_hints
from .classes import descendants
from .plain import plain
from .records import MISSING, SEQUENCES, SETS, declared, fields_of, is_record, same

_WRAPPERS = {"Required", "NotRequired", "ReadOnly", "Final"}


def members(annotation: Any) -> list[tuple[Any, tuple[Any, ...]]]:
    """The types that an annotation offers, each with its `Annotated` metadata."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return [(member, (*notes, *args[1:])) for member, notes in members(args[0])]
    if origin in (typing.Union, types.UnionType):
        return [member for each in args for member in members(each)]
    if type(alias := origin or annotation).__name__ == "TypeAliasType":
        variables = dict(zip(alias.__type_params__, args, strict=False))
        return members(_bound(alias.__value__, variables))
    if getattr(origin, "__name__", None) in _WRAPPERS and not inspect.isclass(origin):
        return members(args[0])
    if isinstance(annotation, typing.NewType):
        return members(annotation.__supertype__)
    if isinstance(annotation, TypeVar):
        limits = annotation.__constraints__ or [annotation.__bound__ or Any]
        return [member for each in limits for member in members(each)]
    return [(type(None) if annotation is None else annotation, ())]


def _bound(annotation: Any, variables: dict[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return variables.get(annotation, annotation)
    if get_origin(annotation) and (free := getattr(annotation, "__parameters__", ())):
        return annotation[tuple(variables.get(each, each) for each in free)]
    return annotation


def admitting(annotation: Any, value: object) -> Any:
    """The member of an annotation that a value is an instance of, or MISSING.

    A value with none is converted, as a dict is to a model. So is one that a validator rewrites.
    """
    found = [
        member
        for member, notes in members(annotation)
        if _is_instance(value, member) and not any(map(_rewrites, notes))
    ]
    if len(found) > 1:
        return next((member for member in found if fits(member, value)), found[0])
    return found[0] if found else MISSING


def _rewrites(note: object) -> bool:
    marks = ("func", "strip_whitespace", "to_upper", "to_lower")
    return any(getattr(note, mark, None) for mark in marks)


def _is_typed_dict(cls: object) -> bool:
    return inspect.isclass(cls) and hasattr(cls, "__total__")


def _is_instance(value: object, member: Any) -> bool:
    cls = get_origin(member) or member
    if cls is Literal:
        return any(same(value, choice) for choice in get_args(member))
    if _is_typed_dict(cls):
        return isinstance(value, dict) and cls.__required_keys__ <= value.keys()
    if cls is int and isinstance(value, bool):
        return False
    try:
        return cls is Any or isinstance(value, cls)
    except TypeError:  # such as a protocol, which cannot be checked
        return True


def part_hint(member: Any, value: Any, key: Any) -> Any:
    """The annotation of the item or field `key` of a value that `member` admits."""
    cls, args = get_origin(member) or member, get_args(member)
    variables = dict(zip(getattr(cls, "__parameters__", ()), args, strict=False))
    if hasattr(value, "__pydantic_fields__"):  # it has validated its own fields
        return Any
    if is_record(type(value)):
        return _bound(field_hints(type(value)).get(key, Any), variables)
    if _is_typed_dict(cls):
        return _bound(field_hints(cls).get(key, Any), variables)
    if isinstance(key, int) and isinstance(value, tuple):
        if names := getattr(cls, "_fields", None):
            return _bound(field_hints(cls).get(names[key], Any), variables)
        if cls is tuple and args and args[-1] is not ...:
            return args[key] if len(args) == len(value) else typing.Never
    if isinstance(value, dict):
        return args[1] if len(args) == 2 else Any
    return args[0] if args else Any


def key_hint(member: Any) -> Any:
    args = get_args(member)
    return args[0] if args and not _is_typed_dict(get_origin(member)) else Any


def fits(annotation: Any, value: Any) -> bool:
    """Whether a value is of an annotation's type as it stands, all the way down."""
    return any(_fits(member, notes, value) for member, notes in members(annotation))


def _fits(member: Any, notes: tuple[Any, ...], value: Any) -> bool:
    if member is float and type(value) is int:
        member = int
    if member is typing.Never or not _is_instance(value, member):
        return False
    if notes and not is_record(type(value)) and not _meets(member, notes, value):
        return False
    parts: abc.Iterable[tuple[Any, Any]] = ()
    if isinstance(value, dict):
        parts = value.items()
        if not all(fits(key_hint(member), key) for key in value):
            return False
    elif isinstance(value, SEQUENCES + SETS):
        parts = enumerate(value)
    elif is_record(type(value)):
        parts = fields_of(value).items()
    hints = ((part_hint(member, value, key), part) for key, part in parts)
    return all(hint is Any or fits(hint, part) for hint, part in hints)


def _meets(member: Any, notes: tuple[Any, ...], value: Any) -> bool:
    """Whether a value is within its constraints. Its parts are checked apart."""
    loose = get_origin(member) or member
    constrained = Annotated[(loose, *notes)]  # type: ignore[valid-type]
    try:
        if any(isinstance(note, msgspec.Meta) for note in notes):
            converter(constrained)(Json(msgspec.json.encode(plain(value))))
        else:
            adapter(constrained).validate_python(value)
    except (TypeError, ValueError):
        return False
    return True


def unrecordable(annotation: Any, seen: tuple[Any, ...] = ()) -> str | None:
    """The name of a type in an annotation that has no JSON form."""
    if annotation in seen or len(seen) > 20:
        return None
    for member, notes in members(annotation):
        cls = get_origin(member) or member
        if not inspect.isclass(cls) or cls in (Any, object, msgspec.UnsetType, range):
            continue
        if any(hasattr(each, "__get_pydantic_core_schema__") for each in notes):
            continue
        if cls in _LIVE:
            return cls.__name__
        inner = [*get_args(member)]
        if hasattr(cls, "__pydantic_fields__"):
            inner = _unwritten(cls)
        elif is_record(cls) or _is_typed_dict(cls) or hasattr(cls, "_fields"):
            hints = field_hints(cls)
            inner += [hints.get(name, Any) for name in declared(cls) or hints if name[0] != "_"]
        elif not _has_json_form(cls):
            return cls.__name__
        for each in inner:
            if name := unrecordable(each, (*seen, annotation)):
                return name
    return None


_LIVE = (
    *(type, abc.Callable, abc.Awaitable, abc.Coroutine),
    *(abc.Iterator, abc.Generator, abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator),
    *(typing.IO, typing.TextIO, typing.BinaryIO),
)


def _unwritten(model: Any) -> list[Any]:
    """The annotations of those fields of a model that pydantic may be unable to write."""
    hooks = model.__pydantic_decorators__
    with contextlib.suppress(Exception):
        adapter(model).json_schema(mode="serialization")
        return []
    if hooks.field_serializers or hooks.model_serializers:
        return []
    fields = model.__pydantic_fields__.values()
    return [field.annotation for field in fields if not (field.exclude or field.metadata)]


def _has_json_form(cls: type) -> bool:
    if issubclass(cls, (str, int, float, Enum, PurePath)) or hasattr(cls, "model_dump"):
        return True
    if issubclass(cls, (abc.Mapping, *SEQUENCES, *SETS)) or cls.__module__ == abc.__name__:
        return True
    if typing.Protocol in cls.__bases__ or inspect.isabstract(cls) or cls.__module__ == "numbers":
        return True
    if not isinstance(msgspec.inspect.type_info(cls), msgspec.inspect.CustomType):
        return True
    with contextlib.suppress(TypeError):
        return bool(adapter(cls))
    return any(map(is_record, descendants(cls)))
