"""One view of all that holds values. A record is a dataclass, attrs class, Struct or model."""

import contextlib
import dataclasses
import functools
import operator
import re
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar

import attrs
import msgspec

T = TypeVar("T")

MISSING: Any = object()
SCALARS = frozenset({str, int, float, bool, type(None)})
ONLY_TEXT = frozenset({str})
SEQUENCES = (list, tuple, deque)
SETS = (set, frozenset)
COLLECTIONS = SEQUENCES + SETS


class Layout(msgspec.Struct, frozen=True):
    """What the class of a record declares."""

    keys: dict[str, tuple[Any, ...]]  # for each field, what it may be found under in JSON
    written: tuple[str, ...]  # the fields that are neither excluded nor left to a serializer
    get_written: Callable[[Any], tuple[Any, ...]]  # their values, or AttributeError
    is_model: bool = False
    is_root: bool = False  # its JSON is that of its one field
    reads_aliases: bool = True  # a model may write a field under an alias that it cannot read


def by_class(fn: Callable[[Any], T]) -> Callable[[Any], T]:
    """For what is asked of every value. A class is slow to say that it lacks an attribute."""
    return functools.lru_cache(maxsize=1024)(fn)


@by_class
def layout_of(cls: Any) -> Layout | None:
    """None unless the class is that of a record."""
    if hasattr(cls, "__pydantic_root_model__"):
        return _model_layout(cls)
    if issubclass(cls, msgspec.Struct):
        first = int(cls.__struct_config__.tag is not None)  # in an array, the tag comes first
        rows = enumerate(zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True))
        keys: Any = {name: (key, name, first + index) for index, (name, key) in rows}
    elif not issubclass(cls, Enum) and dataclasses.is_dataclass(cls):
        keys = {field.name: (field.name,) for field in dataclasses.fields(cls)}
    elif attrs.has(cls):
        keys = {field.name: (field.name,) for field in attrs.fields(cls)}
    else:
        return None
    return Layout(keys, tuple(keys), _getter(*keys))


def _model_layout(cls: Any) -> Layout:
    hooks = cls.__pydantic_decorators__
    own = {name for each in hooks.field_serializers.values() for name in each.info.fields}
    all_own = hooks.model_serializers or "*" in own or cls.model_config.get("json_encoders")
    keys, written, reads_aliases = {}, [], True
    for name, field in cls.model_fields.items():
        alias = field.validation_alias or name
        reads = [getattr(each, "path", [each])[-1] for each in getattr(alias, "choices", [alias])]
        keys[name] = (field.serialization_alias or name, name, *reads)
        reads_aliases &= keys[name][0] in reads
        if not (all_own or name in own or field.exclude):
            written.append(name)
    is_root = cls.__pydantic_root_model__
    return Layout(keys, tuple(written), _getter(*written), True, is_root, reads_aliases)


def _getter(*names: str) -> Callable[[Any], tuple[Any, ...]]:
    if len(names) > 1:
        return operator.attrgetter(*names)
    return lambda record: tuple([getattr(record, name) for name in names])


def is_model(value: object) -> bool:
    return (layout := layout_of(type(value))) is not None and layout.is_model


@by_class
def keeps_secret(cls: type) -> bool:
    return hasattr(cls, "get_secret_value")


def key_of(layout: Layout, name: str, data: Any) -> Any:
    """The key or index of a field in its record's JSON, or MISSING."""
    present = data if isinstance(data, dict) else range(len(data)) if type(data) is list else ()
    for key in layout.keys.get(name) or (name,):
        if key in present:
            return key
    return MISSING


def json_of(layout: Layout, name: str, data: Any) -> Any:
    """A field's part of its record's JSON, or MISSING."""
    if layout.is_root:
        return data if name == "root" else MISSING
    return key if (key := key_of(layout, name, data)) is MISSING else data[key]


def fields_of(record: Any, layout: Layout) -> dict[str, Any]:
    """All that a record holds, private attributes too, but not its caches. Do not change it."""
    own: dict[str, Any] = getattr(record, "__dict__", {})
    if layout.is_model and (record.__pydantic_extra__ or record.__pydantic_private__):
        own = own | (record.__pydantic_extra__ or {}) | (record.__pydantic_private__ or {})
    if own.keys() == layout.keys.keys():
        return own
    held = {name: getattr(record, name) for name in layout.keys if hasattr(record, name)}
    for name, value in own.items():
        is_cache = isinstance(getattr(type(record), name, None), functools.cached_property)
        if not (is_cache or name.startswith(("__", "_attrs_"))):
            held[name] = value
    return held


def put(record: Any, name: str, value: object) -> None:
    """Set a field, frozen or not, without its validators: the value has been through them."""
    cls, model = type(record), is_model(record)
    if isinstance(record, msgspec.Struct) and name in record.__struct_fields__:
        msgspec.structs.force_setattr(record, name, value)
    elif model and name in cls.__private_attributes__:
        record.__pydantic_private__[name] = value
    elif model and name in cls.model_fields:
        vars(record)[name] = value
        record.model_fields_set.add(name)
    elif model and record.model_extra is not None:
        record.model_extra[name] = value
    elif hasattr(record, "__dict__") and not hasattr(getattr(cls, name, None), "__set__"):
        vars(record)[name] = value
    else:
        with contextlib.suppress(AttributeError):  # the class has since dropped the field
            object.__setattr__(record, name, value)


def make_record(cls: Any, layout: Layout, fields: dict[str, Any]) -> Any:
    """A record with these fields and defaults for the rest. Raises ValueError if one has none."""
    if layout.is_model or issubclass(cls, msgspec.Struct):
        known = {name: fields[name] for name in layout.keys if name in fields}
        record = (cls.model_construct if layout.is_model else cls)(**known)
    else:
        record = object.__new__(cls)
        field: Any
        for field in attrs.fields(cls) if attrs.has(cls) else dataclasses.fields(cls):
            factory = getattr(field, "default_factory", getattr(field.default, "factory", None))
            if field.name not in fields and callable(factory):
                put(record, field.name, factory())
            elif field.default is not attrs.NOTHING and field.default is not dataclasses.MISSING:
                put(record, field.name, field.default)
    for name, value in fields.items():
        put(record, name, value)
    if lacking := [name for name in layout.keys if not hasattr(record, name)]:
        raise ValueError(f"{cls.__name__} needs the field {lacking[0]!r}")
    return record


def make_collection(cls: Any, items: list[Any], maxlen: int | None) -> Any:
    """Made by its built-in base, since a subclass's constructor may take anything."""
    base: Any = next(base for base in SEQUENCES + SETS if issubclass(cls, base))
    if len(getattr(cls, "_fields", items)) != len(items):
        return cls(*items)  # a named tuple that has gained a field
    if base in (tuple, frozenset):
        return base.__new__(cls, items)
    made = base.__new__(cls)
    base.__init__(made, items, *([maxlen] if base is deque else []))
    return made


def within(value: object) -> Iterator[Any]:
    """A value and all that it holds, but for JSON's scalars."""
    waiting, seen = [value], set()
    while waiting:
        if type(item := waiting.pop()) in SCALARS or id(item) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, COLLECTIONS):
            waiting += item
        elif layout := layout_of(type(item)):
            waiting += fields_of(item, layout).values()


def zone_of(moment: datetime | time) -> object:
    """A time's zone, by name if it has one. None if its offset, which JSON keeps, says it all."""
    zone = moment.tzinfo
    if zone is None or hasattr(zone, "localize"):  # pytz's keep one offset, whatever is added
        return None
    if key := getattr(zone, "key", None):
        return key
    if zone.utcoffset(None) is not None:
        return None
    path = re.search(r"/zoneinfo/([\w/+-]+)", repr(zone))  # dateutil's give their name only so
    return path[1] if path else zone


def same(a: Any, b: Any) -> bool:
    """Whether two values are equal, and of the same classes all the way down."""
    ours, theirs, seen = [a], [b], set()
    for a, b in zip(ours, theirs):  # noqa: B905 - both grow meanwhile, which is quicker than calls
        if a is b:
            continue
        if (cls := type(a)) is not type(b):
            return False
        if cls in SCALARS:
            if a != b:
                return False
            continue
        if (pair := id(a) << 64 | id(b)) in seen:  # a private field may hold itself, or its record
            continue
        seen.add(pair)
        if cls is list:
            pass
        elif layout := layout_of(cls):
            a, b = _paired_fields(a, b, layout)
        elif isinstance(a, dict):
            if getattr(a, "default_factory", None) is not getattr(b, "default_factory", None):
                return False
            if not ONLY_TEXT.issuperset(map(type, [*a, *b])):
                ours.append(set(a))
                theirs.append(set(b))
            a, b = _paired(a, b)
        elif isinstance(a, SETS):
            a, b = _paired(dict(zip(a, a, strict=True)), dict(zip(b, b, strict=True)))
        elif not isinstance(a, SEQUENCES):
            if not _same_leaf(a, b):
                return False
            continue
        elif getattr(a, "maxlen", None) != getattr(b, "maxlen", None):
            return False
        if b is None or len(a) != len(b):
            return False
        ours += a
        theirs += b
    return True


def _paired(a: dict[Any, Any], b: dict[Any, Any]) -> tuple[Any, Any]:
    """The items of each, in one order. The second is None if their keys differ."""
    if [*a] == [*b]:
        return a.values(), b.values()
    return a.values(), [b[key] for key in a] if a.keys() == b.keys() else None


def _paired_fields(a: Any, b: Any, layout: Layout) -> tuple[Any, Any]:
    if not hasattr(a, "__dict__"):
        try:
            return layout.get_written(a), layout.get_written(b)
        except AttributeError:  # a slot that was never set
            pass
    return _paired(fields_of(a, layout), fields_of(b, layout))


def _same_leaf(a: Any, b: Any) -> bool:
    if isinstance(a, (datetime, time)) and (a.tzinfo is not b.tzinfo or a.fold != b.fold):
        return (a.isoformat(), zone_of(a)) == (b.isoformat(), zone_of(b))
    return str(a) == str(b) if isinstance(a, Decimal) else (a == b) is True
