"""Values beside their annotations: which are of the type already, and which must be converted."""

import contextlib
import copy
import inspect
import typing
from collections import abc
from datetime import datetime
from enum import Enum
from pathlib import PurePath
from typing import Annotated, Any, Literal

import msgspec

from .annotations import Member, cached, field_hints, filled, is_typed_dict, members, reachable
from .classes import descendants
from .reading import adapter, convert
from .records import (
    COLLECTIONS,
    MISSING,
    SCALARS,
    SEQUENCES,
    SETS,
    fields_of,
    json_of,
    layout_of,
    make_collection,
    put,
    same,
    within,
    zone_of,
)
from .writing import plain


def fits(annotation: Any, value: Any, *, exactly: bool = False) -> bool:
    """Whether a value is of an annotation's type, all the way down.

    `exactly` also asks that converting would not change it, as it does an int into a float.
    """
    if annotation is Any or annotation is type(value) in SCALARS:
        return True
    return any(_fits(member, value, exactly) for member in members(annotation))


def _fits(member: Member, value: Any, exactly: bool) -> bool:
    if member.cls is float and type(value) is int and not exactly:
        member = member._replace(cls=int)
    if not _is_instance(value, member) or (exactly and _is_rewritten(member)):
        return False
    if layout := layout_of(type(value)):
        if hasattr(value, "__pydantic_fields__"):  # it has validated its own fields
            return True
        parts: Any = fields_of(value, layout).items()
    elif member.notes and not _meets_constraints(member, value):
        return False
    elif isinstance(value, dict):
        parts, hint = value.items(), _key_hint(member)
        if not all(fits(hint, key, exactly=exactly) for key in value):
            return False
    else:
        parts = enumerate(value) if isinstance(value, COLLECTIONS) else ()
    return all(fits(_part_hint(member, value, key), part, exactly=exactly) for key, part in parts)


def _is_instance(value: object, member: Member) -> bool:
    cls = member.cls
    if cls is Literal:
        return any(same(value, choice) for choice in member.args)
    if cls is typing.Never or (cls is int and isinstance(value, bool)):
        return False
    if is_typed_dict(cls):
        return isinstance(value, dict) and cls.__required_keys__ <= value.keys()
    try:
        return cls is Any or isinstance(value, cls)
    except TypeError:  # such as a protocol, which cannot be checked
        return True


def _is_rewritten(member: Member) -> bool:
    marks = ("func", "strip_whitespace", "to_upper", "to_lower")
    return any(getattr(note, mark, None) for note in member.notes for mark in marks)


def _meets_constraints(member: Member, value: Any) -> bool:
    constrained = Annotated[(member.cls, *member.notes)]  # type: ignore[name-defined]
    try:
        if any(isinstance(note, msgspec.Meta) for note in member.notes):
            convert(constrained, plain(value))
        else:
            adapter(constrained).validate_python(value)
    except (TypeError, ValueError):
        return False
    return True


def _key_hint(member: Member) -> Any:
    return member.args[0] if member.args and not is_typed_dict(member.cls) else Any


def _part_hint(member: Member, value: Any, key: Any) -> Any:
    """The annotation of one item or field of a value that is an instance of `member`."""
    cls, args, _ = member
    if layout_of(type(value)):
        hint = field_hints(type(value)).get(key, Any)
    elif is_typed_dict(cls) or hasattr(cls, "_fields"):
        hint = field_hints(cls).get(key if isinstance(value, dict) else cls._fields[key], Any)
    elif cls is tuple and args and args[-1] is not ...:
        return args[key] if len(args) == len(value) else typing.Never
    elif isinstance(value, dict):
        return args[1] if len(args) == 2 else Any
    else:
        return args[0] if args else Any
    return filled(hint, getattr(cls, "__parameters__", ()), args) if args else hint


def merged(annotation: Any, value: Any, read: Any) -> Any:
    """What a value is to come back as. `read` is what the annotation has made of its JSON.

    A part that is of its type stays as it is, subclass and all. Any other is taken from `read`.
    """
    if annotation is type(read) and type(value) is dict and layout_of(annotation):
        if not _beyond_json(value):  # the commonest conversion, and it can lose nothing
            return read
    elif fits(annotation, value, exactly=True):
        return value
    offered = [each for each in members(annotation) if not _is_rewritten(each)]
    own = next((each for each in offered if _is_instance(value, each)), None)
    member = own or next((each for each in offered if _is_instance(read, each)), None)
    if member is None or type(value) in SCALARS:
        return read
    base = value if own else read

    def part(key: Any, ours: Any, theirs: Any) -> Any:
        return merged(_part_hint(member, base, key), ours, theirs)

    if isinstance(value, SEQUENCES) and isinstance(read, SEQUENCES) and len(value) == len(read):
        items = list(map(part, range(len(read)), value, read))
        return make_collection(type(base), items, getattr(base, "maxlen", None))
    if isinstance(value, dict) and isinstance(read, dict):
        if read.keys() <= value.keys():  # a TypedDict is read in its own order, and its keys alone
            keys = {key: key for key in read}
            read = {keys.get(key, key): read.get(key, item) for key, item in value.items()}
        if len(read) == len(value):
            (made := copy.copy(base)).clear()
            for (key, item), theirs in zip(value.items(), read.items(), strict=True):
                made[merged(_key_hint(member), key, theirs[0])] = part(key, item, theirs[1])
            return made
    layout, ours = layout_of(type(read)), layout_of(type(value))
    if layout and (ours or isinstance(value, dict)):
        fields, made = fields_of(value, ours) if ours else value, read
        for name, theirs in fields_of(read, layout).items():
            field = fields.get(name, MISSING) if own else json_of(layout, name, fields)
            if field is not MISSING and (own or _is_spoilt(field, theirs)):
                made = copy.copy(base) if made is read else made
                put(made, name, part(name, field, theirs))
        return made
    return read


def _is_spoilt(field: object, read: object) -> bool:
    """Whether the way through JSON, and no validator, has taken something from a field."""
    ours = _beyond_json(field)
    return bool(ours) and (not ours <= _beyond_json(read) or plain(field) == plain(read))


def _beyond_json(value: object) -> set[object]:
    """The classes of the records in a value, and its time zones."""
    found: set[object] = set()
    for part in within(value):
        if layout_of(type(part)):
            found.add(type(part))
        elif isinstance(part, datetime) and (zone := zone_of(part)):
            found.add(str(zone))
    return found


@cached
def unrecordable(annotation: Any) -> str | None:
    """The name of a type in an annotation that has no JSON form."""

    def inner(member: Member, _: None) -> abc.Iterator[tuple[Any, None]]:
        cls, hints = member.cls, [*member.args]
        if (layout := layout_of(cls)) or is_typed_dict(cls) or hasattr(cls, "_fields"):
            names = layout.written if layout else field_hints(cls)
            hints += [field_hints(cls).get(name, Any) for name in names if name[0] != "_"]
        return ((hint, None) for hint in hints if not _says_how(member))

    for member, _ in reachable(annotation, None, inner):
        if not (_says_how(member) or _has_json_form(member.cls)):
            return str(member.cls.__name__)
    return None


def _says_how(member: Member) -> bool:
    """Whether `Annotated` tells pydantic how to write it."""
    return any(hasattr(note, "__get_pydantic_core_schema__") for note in member.notes)


_LIVE = (
    *(type, abc.Callable, abc.Awaitable, abc.Coroutine, abc.Iterator, abc.Generator),
    *(abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator),
    *(typing.IO, typing.TextIO, typing.BinaryIO),
)
_WRITTEN = (str, int, float, range, Enum, PurePath, abc.Mapping, *SEQUENCES, *SETS)


def _has_json_form(cls: Any) -> bool:
    if cls in _LIVE:
        return False
    if cls in (Any, object, msgspec.UnsetType) or issubclass(cls, _WRITTEN) or layout_of(cls):
        return True
    is_open = typing.Protocol in cls.__bases__ or inspect.isabstract(cls)  # any class may meet it
    if is_open or cls.__module__ == "numbers" or hasattr(cls, "model_dump"):
        return True
    if hasattr(cls, "__get_pydantic_core_schema__"):
        return True
    if not isinstance(msgspec.inspect.type_info(cls), msgspec.inspect.CustomType):
        return True
    with contextlib.suppress(TypeError):
        return bool(adapter(cls))
    return any(map(layout_of, descendants(cls)))
