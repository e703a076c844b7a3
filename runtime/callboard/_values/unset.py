"""Which fields of a pydantic model were never set. JSON does not say, and a PATCH depends on it."""

from collections.abc import Iterator
from typing import Any, Literal, get_origin

import msgspec

from .records import (
    MISSING,
    SCALARS,
    SEQUENCES,
    SETS,
    Layout,
    fields_of,
    key_of,
    layout_of,
    put,
    same,
)
from .writing import plain

Place = tuple[str | int, ...]  # the keys and indexes that lead to a part of some JSON
Unset = list[tuple[Place, list[str]]]  # each model's place, and the keys of its unset fields

_are_scalars = SCALARS.issuperset


def _walk(value: Any, data: Any) -> Iterator[tuple[Any, Layout | None, Any, Place]]:
    """A value and each part that may be or hold a record, with its layout, JSON and place."""
    waiting: list[tuple[Any, Any, Place]] = [(value, data, ())]
    while waiting:
        value, data, at = waiting.pop()
        parts: Any = ()
        if (layout := layout_of(type(value))) and layout.is_root:
            waiting.append((value.root, data, at))
        elif layout:
            parts = fields_of(value, layout).items()
        elif isinstance(value, dict) and isinstance(data, dict):
            by_text = value.keys() <= data.keys()
            parts = value.items() if by_text else zip(data, value.values(), strict=False)
        elif isinstance(value, SEQUENCES) and isinstance(data, list):
            parts = zip(range(len(data)), value, strict=False)
        elif isinstance(value, SETS) and isinstance(data, list):  # each copy has its own order
            indexes = {repr(item): index for index, item in enumerate(data)}
            parts = [(indexes.get(repr(plain(item)), MISSING), item) for item in value]
        for key, part in parts:
            if (cls := type(part)) in SCALARS or (cls is list and _are_scalars(map(type, part))):
                continue
            if (key := key_of(layout, key, data) if layout else key) is not MISSING:
                waiting.append((part, data[key], (*at, key)))
        yield value, layout, data, at


def _unset_fields(value: Any, data: Any) -> Iterator[tuple[Any, dict[str, str], Any, Place]]:
    """Each model that has unset fields, with their names by key, its JSON and its place."""
    for model, layout, json, place in _walk(value, data):
        if layout and layout.is_model:
            given = model.__pydantic_fields_set__
            if names := {
                _key(layout, name, json): name for name in layout.keys if name not in given
            }:
                yield model, names, json, place


def _key(layout: Layout, name: str, data: Any) -> str:
    return key if isinstance(key := key_of(layout, name, data), str) else layout.keys[name][0]


def unset_in(value: object, data: Any) -> Unset:
    return [(place, list(names)) for _, names, _, place in _unset_fields(value, data)]


def restore_unset(value: object, data: Any, unset: Unset) -> None:
    """Unset those fields again in a value that was read from `data`, as whatever class."""
    by_place = dict(unset)
    for part, layout, json, place in _walk(value, data):
        keys = by_place.get(place, ())
        if isinstance(part, dict):
            for key in keys:  # a dict has no defaults, so only what holds nothing can go
                if part.get(key, MISSING) is None:
                    del part[key]
        elif layout and keys:
            for name, known_as in layout.keys.items():
                if known_as[0] in keys or (name in keys and _key(layout, name, json) == name):
                    _unset(part, layout, name)


def _unset(record: Any, layout: Layout, name: str) -> None:
    if layout.is_model:
        record.__pydantic_fields_set__.discard(name)
    elif getattr(record, name) is None:
        cls = type(record)
        fields = msgspec.structs.fields(cls) if isinstance(record, msgspec.Struct) else ()
        defaults = [field.default for field in fields if field.name == name]
        if msgspec.UNSET in (*defaults, getattr(cls, name, None)):
            put(record, name, msgspec.UNSET)


def leave_out_unset(value: object, data: Any) -> None:
    """Take out of `data` each unset field that its reader will fill in with the same value."""
    for model, names, json, _ in _unset_fields(value, data):
        for key, name in names.items() if isinstance(json, dict) else ():
            # The reader may know only a base class, which may have another default.
            bases = [getattr(each, "model_fields", {}) for each in type(model).__mro__]
            if all(_is_default(getattr(model, name), each[name]) for each in bases if name in each):
                json.pop(key, None)


def _is_default(value: object, field: Any) -> bool:
    if get_origin(field.annotation) is Literal and len(field.annotation.__args__) == 1:
        return False  # it may be what tells the members of a union apart
    factory = field.default_factory
    always_alike = factory in (list, dict, set) or hasattr(factory, "model_fields")
    return same(value, factory() if always_alike else field.default)
