"""Shapes: where a value differs from what its annotation makes of its JSON, and how to mend that.

`describe` and `rebuild` walk three things in step: `data`, the JSON at some place; `given`,
what the annotation made of it (or `data` again); and the value or its shape.
"""

import contextlib
import copy
import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from datetime import datetime, time
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from callboard_statemachine.events import Json

from ..config import Limits
from ..errors import InvalidInput
from .admitting import admitting, fits, key_hint, part_hint
from .annotations import converter, field_hints, pydantic_converter, reader
from .classes import remember
from .plain import encode, from_json, plain
from .records import (
    MISSING,
    SCALARS,
    SEQUENCES,
    SETS,
    VIEWS,
    assemble,
    declared,
    fields_of,
    is_model,
    is_record,
    json_of,
    put,
    same,
    within,
    zone_of,
)

Lose = Callable[[str], None]  # is told the place of something that will not come back
Find = Callable[[str, type], type]  # a class by its name, and by the class that was given


class Shape(msgspec.Struct, omit_defaults=True):
    """How to make the value at one place. Without a class, it is the JSON as it stands."""

    cls: str | None = msgspec.field(default=None, name="class")  # "": as it is given
    parts: dict[str, "Shape"] = {}  # by index, JSON key or field; any other part is as given
    each: "Shape | None" = None  # in place of `parts`, when they are all alike
    keys: dict[str, "Shape"] = {}
    json: Any = msgspec.UNSET  # for a field that its record's JSON leaves out
    by_pydantic: bool = False
    zone: str | None = None
    fold: int = 0
    maxlen: int | None = None
    factory: str | None = None


def describe(value: Any, data: Any, given: Any, hint: Any, at: str, lose: Lose) -> Shape | None:
    """The shape that makes `value`, or None if `given` is right, or is the best to be had."""
    if same(value, given):
        return None
    if (member := admitting(hint, value)) is MISSING:
        value = _converted(value, given)
        if value is given or (member := admitting(hint, value)) is MISSING:
            return None
    cls = type(value)
    if is_record(cls):
        return _describe_record(value, data, given, member, at, lose)
    if (
        isinstance(value, dict)
        and isinstance(data, dict)
        and len(set(map(str, value))) < len(value)
    ):
        raise InvalidInput(f"Two keys of `{at}` are the same in JSON, so one would be lost.")
    if isinstance(value, dict) and isinstance(data, dict) and len(value) == len(data):
        shape = _describe_dict(value, data, given, member, at, lose)
    elif isinstance(value, SEQUENCES + SETS) and isinstance(data, list) and len(value) == len(data):
        shape = Shape(remember(cls), maxlen=getattr(value, "maxlen", None))
        for index, row in enumerate(zip(value, data, _items(cls, data, given), strict=True)):
            hint = Any if isinstance(value, SETS) else part_hint(member, value, index)
            if part := describe(*row, hint, f"{at}[]", lose):
                shape.parts[str(index)] = part
        if isinstance(value, SETS) and not all(_is_own(member, value, item) for item in value):
            return None
    else:
        return _describe_leaf(value, data, at, lose)
    parts = list(shape.parts.values())
    if not (parts or shape.keys or shape.maxlen or shape.factory) and type(given) is cls:
        return shape if isinstance(value, SETS) or len(given) < len(value) else None
    if len(parts) == len(data) > 1 and all(part == parts[0] for part in parts):
        shape.each, shape.parts = parts[0], {}
    return shape


def _converted(value: Any, given: Any) -> Any:
    """A value in the class that it is converted to, with the parts that conversion would spoil."""
    if isinstance(value, SEQUENCES) and type(given) in SEQUENCES:
        return type(given)(value)
    if not (is_record(type(given)) and (isinstance(value, dict) or is_record(type(value)))):
        return given
    cls, made = type(given), given
    for name in declared(cls) or ():
        part = json_of(cls, name, value if isinstance(value, dict) else fields_of(value))
        if type(part) in SCALARS or part is MISSING:
            continue
        hint = cls.model_fields[name].annotation if is_model(cls) else field_hints(cls).get(name)
        if _kinds(part) - _kinds(getattr(given, name, None)) and fits(hint, part):
            made = copy.copy(made)
            put(made, name, part)
    return made


def _kinds(value: object) -> set[object]:
    """The records' classes and the time zones in a value."""
    held = list(within(value))
    zones = {str(zone) for each in held if isinstance(each, datetime) and (zone := zone_of(each))}
    return {*zones, *(type(each) for each in held if is_record(type(each)))}


def _is_own(member: Any, value: object, item: object) -> bool:
    return admitting(part_hint(member, value, 0), item) is not MISSING


def _items(cls: type, data: list[Any], given: Any) -> Any:
    """The given items, in the JSON's order. A set has lost that."""
    in_step = isinstance(given, SEQUENCES) and len(given) == len(data)
    return given if in_step and not issubclass(cls, SETS) else data


def _entries(data: dict[str, Any], given: Any) -> Any:
    if isinstance(given, dict) and given.keys() < data.keys():
        return (data | given).items()  # a TypedDict is read without the keys that it lacks
    return (given if isinstance(given, dict) and len(given) == len(data) else data).items()


def _describe_dict(value: Any, data: Any, given: Any, member: Any, at: str, lose: Lose) -> Shape:
    shape = Shape(remember(type(value)))
    if isinstance(value, defaultdict) and value.default_factory is not None:
        if isinstance(value.default_factory, type):
            shape.factory = remember(value.default_factory)
        else:
            lose(f"{at}.default_factory")
    for name, (key, item), (given_key, given_item) in _in_step(value, data, given):
        if part := describe(key, name, given_key, key_hint(member), f"{at}.keys()", lose):
            shape.keys[name] = part
        hint = part_hint(member, value, key)
        if part := describe(item, data[name], given_item, hint, f"{at}[]", lose):
            shape.parts[name] = part
    return shape


def _in_step(value: Any, data: dict[str, Any], given: Any) -> Any:
    """Each JSON key with its two entries. A TypedDict may be read or written in another order."""

    def by_name(entries: Any) -> Any:
        held = {entry[0]: entry for entry in entries}
        return [held[name] for name in data] if held.keys() == data.keys() else entries

    return zip(data, by_name(value.items()), by_name(_entries(data, given)), strict=True)


def _read(cls: type, data: Any, given: Any) -> dict[str, Any]:
    """The fields of a record as its own library reads them, or else as the JSON has them."""
    if type(given) is not cls:
        try:
            given = reader(cls)(Json(msgspec.json.encode(data)))
        except Exception:  # its validators may raise anything
            found = {name: json_of(cls, name, data) for name in declared(cls) or ()}
            return {name: part for name, part in found.items() if part is not MISSING}
    return fields_of(given)


def _describe_record(
    value: Any, data: Any, given: Any, member: Any, at: str, lose: Lose
) -> Shape | None:
    cls = type(value)
    shape, read = Shape("" if type(given) is cls else remember(cls)), _read(cls, data, given)
    for name, field in fields_of(value).items():
        place, part_data = f"{at}.{name}", json_of(cls, name, data)
        part_given = read.get(name, part_data)
        if name in read and same(field, part_given):
            continue
        if part_data is not MISSING:
            hint = part_hint(member, value, name)
            part = describe(field, part_data, part_given, hint, place, lose)
            if part is None and name not in read:
                part = Shape()
        else:
            part = _describe_whole(field, place, lose)
            undeclared = name not in (declared(cls) or ())
            if part is None and undeclared and type(field) is type(part_given):
                continue  # the record makes its own, as of a lock
            if part is None:
                lose(place)
        if part:
            shape.parts[name] = part
    return shape if shape.parts or type(given) is not cls else None


def _describe_whole(value: Any, at: str, lose: Lose) -> Shape | None:
    """A shape that carries its own JSON. It may be secret, so shapes are never shown."""
    if value is msgspec.UNSET:
        return Shape(remember(type(value)), json=None)
    try:
        data = from_json(encode(value, at, Limits(), of_step=True))
    except Exception:  # it has no JSON form, or it is too large
        return None
    shape = describe(value, data, data, Any, at, lose) or Shape()
    shape.json = data if shape.json is msgspec.UNSET else shape.json
    return shape


def _describe_leaf(value: Any, data: Any, at: str, lose: Lose) -> Shape | None:
    if same(value, data):
        return Shape()
    if value is None:  # a key
        return Shape(json=None)
    shape = Shape(remember(type(value)))
    if type(value) is range:
        return Shape(shape.cls, json=[value.start, value.stop, value.step])
    if type(value) is float and not math.isfinite(value):
        return Shape(shape.cls, json=str(value))
    if isinstance(value, (*VIEWS, Mapping)) and not isinstance(value, dict):
        copied = dict(value) if isinstance(value, Mapping) else list(value)
        lose(f"{at}.__class__")
        return describe(copied, data, data, Any, at, lose) or Shape()
    if isinstance(value, datetime | time) and isinstance(zone := zone_of(value), str):
        shape.zone, shape.fold = zone, value.fold
    # pydantic writes bytes as text, where msgspec writes base64.
    for shape.by_pydantic in (False, True):
        with contextlib.suppress(Exception):  # a type's own validation may raise anything
            made = _leaf(type(value), shape, data)
            if same(made, value):
                return shape
            if isinstance(value, datetime) and made == value:
                lose(f"{at}.tzinfo")
                return shape
    with contextlib.suppress(Exception):
        if plain(value) != data:  # a serializer has changed it, or masked a secret
            return _describe_whole(value, at, lose)
    lose(at)
    return None


def _leaf(cls: Any, shape: Shape, data: Any) -> Any:
    if shape.by_pydantic:
        return pydantic_converter(cls)(Json(msgspec.json.encode(data)))
    if cls in (int, float) and isinstance(data, str):  # a key, or such as "inf"
        return cls(data)
    if cls is bool and isinstance(data, str):
        return data == "true"
    if cls is range:
        return range(*data)
    if cls is msgspec.UnsetType:
        return msgspec.UNSET
    if issubclass(cls, Enum):
        # A number is text when it is a key, and flags combine into values that no member has.
        spellings = ((member, plain(member.value)) for member in cls)
        found = [member for member, json in spellings if data == json]
        return found[0] if found else cls(int(data) if isinstance(data, str) else data)
    if type(data) in SCALARS and issubclass(cls, type(data)):
        return type(data).__new__(cls, data)
    if cls.__name__ == "SecretBytes":
        return cls(msgspec.convert(data, bytes))
    if hasattr(cls, "get_secret_value"):
        return cls(data)
    value = converter(cls)(Json(msgspec.json.encode(data)))
    if shape.zone is None:
        return value
    # By the clock on the wall, which also keeps a time that the zone skips or has twice.
    return value.replace(tzinfo=ZoneInfo(shape.zone), fold=shape.fold)


def rebuild(shape: Shape | None, data: Any, given: Any, find: Find) -> Any:
    """The value that a shape describes."""
    if shape is None:
        return given
    if shape.json is not msgspec.UNSET:
        data = given = plain(shape.json)
    if shape.cls is None:
        return data
    cls: Any = find(shape.cls, type(given))

    def part(key: object, data: Any, given: Any) -> Any:
        return rebuild(shape.parts.get(str(key), shape.each), data, given, find)

    if is_record(cls):
        return _rebuild_record(cls, shape, data, given, find)
    if issubclass(cls, dict) and isinstance(data, dict):
        made = cls.__new__(cls)
        if shape.factory:
            module = "builtins:" * (":" not in shape.factory)  # which 1.1 left out
            made.default_factory = find(module + shape.factory, object)
        for name, _, (key, item) in _in_step(data, data, given):
            made[rebuild(shape.keys.get(name), name, key, find)] = part(name, data[name], item)
        return made
    if issubclass(cls, SEQUENCES + SETS) and isinstance(data, list):
        rows = enumerate(zip(data, _items(cls, data, given), strict=True))
        return _collection(cls, [part(index, *row) for index, row in rows], shape.maxlen)
    return _leaf(cls, shape, data)


def _rebuild_record(cls: type, shape: Shape, data: Any, given: Any, find: Find) -> Any:
    fields = _read(cls, data, given)
    for name, part in shape.parts.items():
        part_data = json_of(cls, name, data)
        if part_data is not MISSING or part.json is not msgspec.UNSET:
            fields[name] = rebuild(part, part_data, fields.get(name, part_data), find)
    if type(given) is not cls:
        return assemble(cls, fields)
    for name in shape.parts.keys() & fields.keys():
        put(given, name, fields[name])
    return given


def _collection(cls: Any, items: list[Any], maxlen: int | None) -> Any:
    """Made by its built-in base, since a subclass's constructor may take anything."""
    base: Any = next(base for base in SEQUENCES + SETS if issubclass(cls, base))
    if base in (tuple, frozenset):
        if len(getattr(cls, "_fields", items)) != len(items):
            return cls(*items)  # a named tuple that has gained a field
        return base.__new__(cls, items)
    made = base.__new__(cls)
    base.__init__(made, items, *([maxlen] if base is deque else []))
    return made
