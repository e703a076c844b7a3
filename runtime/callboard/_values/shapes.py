"""A shape says where a value differs from what its annotation reads from its JSON.

`describe` makes one, and `rebuild` applies it. Both go down through `data`, which is the decoded
JSON at some place, and `read`, which is what the annotation made of that (or else `data` again).
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime, time
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import UNSET

from callboard_statemachine.events import Json

from .._errors import InvalidInput, LimitExceeded
from .classes import find, name_of
from .reading import convert, pydantic_converter
from .records import (
    COLLECTIONS,
    MISSING,
    SCALARS,
    SEQUENCES,
    SETS,
    Layout,
    fields_of,
    json_of,
    keeps_secret,
    layout_of,
    make_collection,
    make_record,
    put,
    same,
    zone_of,
)
from .writing import VIEWS, plain


class Shape(msgspec.Struct, omit_defaults=True):
    """How to make the value at one place. It may hold secrets, so it is never shown."""

    # With no class, the value is the JSON as it stands. "" is the class that was read.
    cls: str | None = msgspec.field(default=None, name="class")
    parts: dict[str, "Shape"] = {}  # by index, JSON key or field; any other part is as it was read
    each: "Shape | None" = None  # in place of `parts`, when they are all alike
    keys: dict[str, "Shape"] = {}
    json: Any = UNSET  # in place of JSON that lacks the value, as it does a private field
    by_pydantic: bool = False  # pydantic writes bytes as text, and msgspec as base64
    zone: str | None = None
    fold: int = 0
    maxlen: int | None = None
    factory: str | None = None


def without_own_json(shape: Shape | None) -> Shape | None:
    """The classes alone. A part with JSON of its own, such as a private field, is left out."""
    if shape is None or shape.json is None or shape.cls in (name_of(range), name_of(float)):
        return shape
    if shape.json is not UNSET:
        return None
    parts = {key: part for key, each in shape.parts.items() if (part := without_own_json(each))}
    return msgspec.structs.replace(shape, parts=parts, each=without_own_json(shape.each))


def describe(value: Any, data: Any, read: Any, at: str, lost: list[str]) -> Shape | None:
    """None if `read` will do. `at` names the place, and `lost` gets those that cannot be kept."""
    if same(value, read):
        return None
    cls, shape = type(value), Shape()
    if layout := layout_of(cls):
        return _describe_record(value, layout, data, read, at, lost)
    if isinstance(value, dict) and type(data) is dict and len(value) == len(data):
        ours = _entries(value, data)
        for name, (key, item) in _entries(read, data).items():
            if part := describe(ours[name][0], name, key, f"{at}.keys()", lost):
                shape.keys[name] = part
            if part := describe(ours[name][1], data[name], item, f"{at}[]", lost):
                shape.parts[name] = part
        if isinstance(value, defaultdict) and isinstance(value.default_factory, type):
            shape.factory = name_of(value.default_factory)
        elif getattr(value, "default_factory", None):
            lost.append(f"{at}.default_factory")
    elif isinstance(value, COLLECTIONS) and type(data) is list and len(value) == len(data):
        shape.maxlen = getattr(value, "maxlen", None)
        for index, row in enumerate(zip(value, data, _items(cls, read, data), strict=True)):
            if part := describe(*row, f"{at}[]", lost):
                shape.parts[str(index)] = part
    else:
        return _describe_leaf(value, data, at, lost)
    shape.cls, parts = name_of(cls), list(shape.parts.values())
    if len(parts) == len(data) > 1 and all(part == parts[0] for part in parts):
        shape.each, shape.parts = parts[0], {}
    return shape


def _entries(held: Any, data: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The key and the item of a dict for each key of its JSON, or else the JSON's own."""
    entries = {key: (key, item) for key, item in data.items()}
    if isinstance(held, dict) and held.keys() <= data.keys():  # a TypedDict may drop or move keys
        return entries | {entry[0]: entry for entry in held.items()}
    if isinstance(held, dict) and len(held) == len(data):
        return dict(zip(data, held.items(), strict=True))
    return entries


def _items(cls: type, read: Any, data: list[Any]) -> Any:
    """The items as they were read, if they are still in the JSON's order. A set's are not."""
    in_order = isinstance(read, SEQUENCES) and len(read) == len(data)
    return read if in_order and not issubclass(cls, SETS) else data


def _read_record(cls: type, layout: Layout, data: Any, read: Any) -> tuple[Any, dict[str, Any]]:
    """A record as its own library reads it, and its fields. Failing that, None and the JSON's."""
    try:
        record = read if type(read) is cls else convert(cls, data)
        if type(record) is cls:
            return record, fields_of(record, layout)
    except (ValueError, TypeError, NameError):
        pass
    found = {name: json_of(layout, name, data) for name in layout.keys}
    return None, {name: part for name, part in found.items() if part is not MISSING}


def _describe_record(
    value: Any, layout: Layout, data: Any, read: Any, at: str, lost: list[str]
) -> Shape | None:
    cls = type(value)
    shape = Shape("" if type(read) is cls else name_of(cls))
    _, theirs = _read_record(cls, layout, data, read)
    for name, field in fields_of(value, layout).items():
        if same(field, theirs.get(name, MISSING)):
            continue
        place, json = f"{at}.{name}", json_of(layout, name, data)
        if json is not MISSING:
            part = describe(field, json, theirs.get(name, json), place, lost)
            part = part or (None if name in theirs else Shape())
        else:
            part = _with_own_json(field, place, lost)
            makes_its_own = name not in layout.keys and type(field) is type(theirs.get(name))
            if part is None and not makes_its_own:  # as it may a lock
                lost.append(place)
        if part:
            shape.parts[name] = part
    return shape if shape.parts or shape.cls else None


def _with_own_json(value: Any, at: str, lost: list[str]) -> Shape | None:
    if value is UNSET:
        return Shape(name_of(type(value)), json=None)
    try:
        data = plain(value)
    except (InvalidInput, LimitExceeded):
        return None
    shape = describe(value, data, data, at, lost) or Shape()
    shape.json = data if shape.json is UNSET else shape.json
    return shape


def _describe_leaf(value: Any, data: Any, at: str, lost: list[str]) -> Shape | None:
    if same(value, data):
        return Shape()
    if value is None:
        return Shape(json=None)
    shape = Shape(name_of(type(value)))
    if type(value) is range:
        return Shape(shape.cls, json=[value.start, value.stop, value.step])
    if type(value) is float and not math.isfinite(value):
        return Shape(shape.cls, json=str(value))
    if isinstance(value, (Mapping, *VIEWS)) and not isinstance(value, dict):
        lost.append(f"{at}.__class__")
        copied = dict(value) if isinstance(value, Mapping) else list(value)
        return describe(copied, data, data, at, lost) or Shape()
    if isinstance(value, datetime | time) and isinstance(zone := zone_of(value), str):
        shape.zone, shape.fold = zone, value.fold
    for shape.by_pydantic in (False, True):
        with contextlib.suppress(Exception):  # a type's own validation may raise anything
            if same(made := _make_leaf(type(value), shape, data), value):
                return shape
            if isinstance(value, datetime) and made == value:
                lost.append(f"{at}.tzinfo")
                return shape
    with contextlib.suppress(InvalidInput, LimitExceeded):
        if plain(value) != data:  # a serializer has changed it, or masked a secret
            return _with_own_json(value, at, lost)
    if isinstance(value, dict):
        raise InvalidInput(f"Two keys of `{at}` are the same in JSON, so one would be lost.")
    lost.append(at)
    return None


def _make_leaf(cls: Any, shape: Shape, data: Any) -> Any:
    if shape.by_pydantic:
        return pydantic_converter(cls)(Json(msgspec.json.encode(data)))
    if cls in (int, float, bool) and isinstance(data, str):  # a key, or such as "inf"
        return data == "true" if cls is bool else cls(data)
    if issubclass(cls, Enum):
        # A number is text when it is a key, and flags combine into values that no member has.
        found = [member for member in cls if plain(member.value) == data]
        return found[0] if found else cls(int(data) if isinstance(data, str) else data)
    if type(data) in SCALARS and issubclass(cls, type(data)):
        return type(data).__new__(cls, data)
    if keeps_secret(cls):
        return cls(convert(bytes, data) if cls.__name__ == "SecretBytes" else data)
    if cls in (range, msgspec.UnsetType):
        return range(*data) if cls is range else UNSET
    value = convert(cls, data)
    # By the clock on the wall, which also keeps a time that the zone skips or has twice.
    return value.replace(tzinfo=ZoneInfo(shape.zone), fold=shape.fold) if shape.zone else value


Find = Callable[[str, type], type]


def rebuild(shape: Shape | None, data: Any, read: Any, find: Find) -> Any:
    """The value that a shape describes. It may be `read` itself, changed."""
    if shape is None:
        return read
    if shape.json is not UNSET:
        data = read = plain(shape.json)  # a copy, since one shape may serve for many items
    if shape.cls is None:
        return data
    cls: Any = find(shape.cls, type(read))

    def part(key: object, data: Any, read: Any) -> Any:
        return rebuild(shape.parts.get(str(key), shape.each), data, read, find)

    if layout := layout_of(cls):
        (record, fields), changed = _read_record(cls, layout, data, read), {}
        for name, inner in shape.parts.items():
            if (json := json_of(layout, name, data)) is not MISSING or inner.json is not UNSET:
                changed[name] = part(name, json, fields.get(name, json))
        if record is None:
            return make_record(cls, layout, fields | changed)
        for name, field in changed.items():
            put(record, name, field)
        return record
    if issubclass(cls, dict) and isinstance(data, dict):
        made = cls.__new__(cls)
        if factory := shape.factory:
            made.default_factory = find(
                factory if ":" in factory else f"builtins:{factory}", object
            )
        for name, (key, item) in _entries(read, data).items():
            made[rebuild(shape.keys.get(name), name, key, find)] = part(name, data[name], item)
        return made
    if issubclass(cls, COLLECTIONS) and isinstance(data, list):
        items = map(part, range(len(data)), data, _items(cls, read, data))
        return make_collection(cls, list(items), shape.maxlen)
    return _make_leaf(cls, shape, data)


def class_named(name: str, read: type) -> type:
    """The class that was read comes first, and then its subclasses, wherever they have moved."""
    if name in ("", f"{read.__module__}:{read.__qualname__}"):
        return read
    # pydantic makes a class for `Page[Item]` only when a program first spells it.
    for spelling in dict.fromkeys([name, name.partition("[")[0]]):
        cls = find(spelling)
        if layout_of(read) and not (cls and issubclass(cls, read)):
            cls = find(spelling, read, moved=cls is None) or cls
        if cls:
            return cls
    raise ValueError(
        f"it was a {name.replace(':', '.')}, which this program has not imported. Import that class"
        " before the board opens"
    )
