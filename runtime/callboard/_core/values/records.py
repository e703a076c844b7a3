"""One view of the classes that have fields: dataclasses, attrs, msgspec and pydantic."""

import contextlib
import contextvars
import dataclasses
import functools
import marshal
import re
from collections import deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from datetime import datetime, time, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar

import attrs
import msgspec

T = TypeVar("T")

MISSING: Any = object()
SCALARS = frozenset({str, int, float, bool, type(None)})
SEQUENCES = (list, tuple, deque)
SETS = (set, frozenset)
VIEWS = (KeysView, ValuesView, ItemsView)


def _by_class(fn: Callable[[Any], T]) -> Callable[[Any], T]:
    """These are asked of every value, and a class is slow to say that it lacks an attribute."""
    return functools.lru_cache(maxsize=1024)(fn)


@_by_class
def is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_root_model__")


@_by_class
def _keeps_secret(cls: type) -> bool:
    return hasattr(cls, "get_secret_value")


def is_secret(value: object) -> bool:
    return _keeps_secret(type(value))


@_by_class
def declared(cls: Any) -> tuple[str, ...] | None:
    """The names of a record's fields, or None for any other class."""
    if issubclass(cls, Enum):
        return None
    if is_model(cls):
        return tuple(cls.model_fields)
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    if attrs.has(cls):
        return tuple(field.name for field in attrs.fields(cls))
    return cls.__struct_fields__ if issubclass(cls, msgspec.Struct) else None


def is_record(cls: type) -> bool:
    return declared(cls) is not None


def fields_of(record: Any) -> dict[str, Any]:
    """All that a record holds, with the attributes that it gave itself, but not its caches."""
    cls: type = type(record)
    held = {
        name: value
        for name in declared(cls) or ()
        if (value := getattr(record, name, MISSING)) is not MISSING
    }
    others = getattr(record, "__dict__", held)
    if is_model(cls):
        others = others | (record.__pydantic_extra__ or {}) | (record.__pydantic_private__ or {})
    if others.keys() <= held.keys():
        return held
    return held | {
        name: value
        for name, value in others.items()
        if not name.startswith(("__", "_attrs_"))
        and not isinstance(getattr(cls, name, None), functools.cached_property)
    }


def written_fields(record: Any) -> list[Any]:
    """The fields that go into a record's JSON as they are."""
    held = [getattr(record, name, None) for name in _written_names(type(record))]
    return [*held, *(getattr(record, "__pydantic_extra__", None) or {}).values()]


@_by_class
def _written_names(cls: Any) -> list[str]:
    names = [name for name in declared(cls) or () if not is_excluded(cls, name)]
    if not is_model(cls):
        return names
    hooks = cls.__pydantic_decorators__
    own = {name for each in hooks.field_serializers.values() for name in each.info.fields}
    return [] if hooks.model_serializers or "*" in own else [n for n in names if n not in own]


def put(record: Any, name: str, value: object) -> None:
    """Set a field, frozen or not, without its validators: the value has been through them."""
    cls: Any = type(record)
    if isinstance(record, msgspec.Struct) and name in record.__struct_fields__:
        msgspec.structs.force_setattr(record, name, value)
    elif is_model(cls) and name in cls.__private_attributes__:
        record.__pydantic_private__[name] = value
    elif is_model(cls) and name not in cls.model_fields and record.model_extra is not None:
        record.model_extra[name] = value
    elif hasattr(record, "__dict__") and not hasattr(getattr(cls, name, None), "__set__"):
        vars(record)[name] = value
        if is_model(cls):
            record.model_fields_set.add(name)
    else:
        with contextlib.suppress(AttributeError):  # the class has since dropped the field
            object.__setattr__(record, name, value)


def assemble(cls: Any, fields: dict[str, Any]) -> Any:
    """A record with these fields and defaults for the rest. Raises ValueError if one has none."""
    known = {name: fields[name] for name in declared(cls) or () if name in fields}
    if is_model(cls):
        record = cls.model_construct(**known)
    elif issubclass(cls, msgspec.Struct):
        record = cls(**known)
    else:
        record = object.__new__(cls)
        fields = {**dict(_defaults(cls, known)), **fields}
    for name, value in fields.items():
        put(record, name, value)
    for name in declared(cls) or ():
        if not hasattr(record, name):
            raise ValueError(f"{cls.__name__} needs the field {name!r}")
    return record


def _defaults(cls: Any, known: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    field: Any
    for field in attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(cls):
        if field.name in known:
            continue
        factory = getattr(field, "default_factory", getattr(field.default, "factory", None))
        if callable(factory):
            yield field.name, factory()
        elif field.default is not attrs.NOTHING and field.default is not dataclasses.MISSING:
            yield field.name, field.default


def is_excluded(cls: Any, name: str) -> bool:
    """Whether its author has said that a field must not be written."""
    return is_model(cls) and bool(getattr(cls.model_fields.get(name), "exclude", False))


def keys_of(cls: Any, name: str) -> list[str]:
    """What a field may be called in JSON."""
    if is_model(cls) and (field := cls.model_fields.get(name)):
        return [field.serialization_alias or field.alias or name, name]
    if issubclass(cls, msgspec.Struct) and name in cls.__struct_fields__:
        return [cls.__struct_encode_fields__[cls.__struct_fields__.index(name)]]
    return [name]


def json_key(cls: Any, name: str, data: Any) -> Any:
    """The key or index of a field in its record's JSON, or MISSING."""
    if isinstance(data, dict):
        return next((key for key in keys_of(cls, name) if key in data), MISSING)
    if isinstance(data, list) and name in getattr(cls, "__struct_fields__", ()):
        index = cls.__struct_fields__.index(name) + (cls.__struct_config__.tag is not None)
        return index if index < len(data) else MISSING
    return MISSING


def json_of(cls: Any, name: str, data: Any) -> Any:
    """A field's part of its record's JSON, or MISSING."""
    if is_model(cls) and cls.__pydantic_root_model__:
        return data if name == "root" else MISSING
    return key if (key := json_key(cls, name, data)) is MISSING else data[key]


def within(value: object) -> Iterator[Any]:
    """A value and all that it holds, but for JSON's scalars."""
    waiting, seen = [value], set()
    while waiting:
        item = waiting.pop()
        if type(item) in SCALARS or id(item) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, SEQUENCES + SETS):
            waiting += item
        elif is_record(type(item)):
            waiting += fields_of(item).values()


def is_plain(value: Any, data: Any) -> bool:
    """Whether a value is exactly this decoded JSON. As `same`, but with no loop in Python."""
    try:
        # marshal refuses subclasses, and its second version writes equal values alike.
        return marshal.dumps(value, 2) == marshal.dumps(data, 2)
    except ValueError:
        return False


def zone_of(moment: datetime | time) -> object:
    """What a time's zone says beyond its offset, which is all that JSON keeps."""
    zone = moment.tzinfo
    if zone is None or isinstance(zone, timezone) or type(zone).__name__ == "TzInfo":
        return None
    if hasattr(zone, "localize") or zone.utcoffset(None) is not None:  # pytz's never change either
        return None
    named = re.search(r"/zoneinfo/([\w/+-]+)", repr(zone))  # as dateutil's tell their names
    return getattr(zone, "key", None) or (named[1] if named else zone)


_comparing: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("ids", default=())


def _same_attributes(record: object, ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """An attribute that is no field may lead back to its record, as a `_parent` does."""
    if id(record) in _comparing.get():
        return True
    token = _comparing.set((*_comparing.get(), id(record)))
    try:
        return all(same(item, theirs[name]) for name, item in ours.items())
    finally:
        _comparing.reset(token)


def same(a: Any, b: Any) -> bool:
    """Whether two values are equal, and of the same classes all the way down."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) in SCALARS:
        return bool(a == b or (a != a and b != b))  # NaN equals nothing
    if (names := declared(type(a))) is not None:
        ours, theirs = fields_of(a), fields_of(b)
        if ours.keys() != theirs.keys():
            return False
        if len(ours) == len(names):
            return all(map(same, ours.values(), theirs.values()))
        return _same_attributes(a, ours, theirs)
    if isinstance(a, dict):
        return (
            (same(list(a), list(b)) or same(set(a), set(b)))
            and all(same(item, b[key]) for key, item in a.items())
            and getattr(a, "default_factory", None) is getattr(b, "default_factory", None)
        )
    if isinstance(a, SETS):
        twins = {item: item for item in b}
        return len(a) == len(b) and all(same(item, twins.get(item, MISSING)) for item in a)
    if isinstance(a, SEQUENCES):
        bounds = getattr(a, "maxlen", None), getattr(b, "maxlen", None)
        return len(a) == len(b) and bounds[0] == bounds[1] and all(map(same, a, b))
    if isinstance(a, datetime | time):
        return (a.isoformat(), zone_of(a)) == (b.isoformat(), zone_of(b))
    if isinstance(a, Decimal):
        return str(a) == str(b)
    return (a == b) is True
