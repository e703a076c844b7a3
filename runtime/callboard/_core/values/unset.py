"""Which fields of a pydantic model were never set. JSON does not say, and a PATCH depends on it."""

from collections.abc import Iterator
from typing import Any, Literal, get_origin

import msgspec

from .records import (
    MISSING,
    SCALARS,
    SEQUENCES,
    SETS,
    declared,
    is_model,
    json_key,
    keys_of,
    put,
    same,
)

Place = list[str | int]  # the keys and indexes that lead to a part of some JSON
Unset = list[tuple[Place, list[str]]]  # each model's place, and the keys of its unset fields


def _in_step(value: Any, data: Any, at: Place) -> Iterator[tuple[Any, Any, Place]]:
    """A value and all that it holds, each with its JSON and its place. Scalars are left out."""
    cls = type(value)
    parts: Any = ()
    yield value, data, at
    if is_model(cls) and cls.__pydantic_root_model__:
        yield from _in_step(value.root, data, at)
    elif (names := declared(cls)) is not None:
        names += tuple(getattr(value, "__pydantic_extra__", None) or ())
        parts = ((json_key(cls, name, data), getattr(value, name, None)) for name in names)
    elif isinstance(value, dict) and isinstance(data, dict):
        if value.keys() <= data.keys():
            parts = value.items()
        else:  # its keys are not text
            parts = zip(data, value.values(), strict=False)
    elif isinstance(value, SEQUENCES) and isinstance(data, list):
        parts = zip(range(len(data)), value, strict=False)
    elif isinstance(value, SETS) and isinstance(data, list):  # each copy has its own order
        places = {_likeness(item): index for index, item in enumerate(data)}
        parts = ((places.get(_likeness(item), MISSING), item) for item in value)
    for key, part in parts:
        if key is not MISSING and type(part) not in SCALARS:
            yield from _in_step(part, data[key], [*at, key])


def _likeness(item: Any) -> bytes:
    def dump(part: Any) -> Any:
        return part.model_dump(mode="json", by_alias=True) if is_model(type(part)) else None

    return msgspec.json.encode(item, enc_hook=dump)


def _unset_names(value: Any) -> list[str]:
    if not is_model(type(value)):
        return []
    return [name for name in declared(type(value)) or () if name not in value.model_fields_set]


def _key(cls: type, name: str, data: Any) -> str:
    return key if isinstance(key := json_key(cls, name, data), str) else keys_of(cls, name)[0]


def unset_in(value: object, data: Any) -> Unset:
    return [
        (place, [_key(type(part), name, json) for name in names])
        for part, json, place in _in_step(value, data, [])
        if (names := _unset_names(part))
    ]


def restore_unset(value: object, data: Any, unset: Unset) -> None:
    """Unset those fields again in a value that was read from `data`, as whatever class."""
    by_place = {tuple(place): keys for place, keys in unset}
    for part, json, place in list(_in_step(value, data, [])):
        if (keys := by_place.get(tuple(place))) is None:
            continue
        if isinstance(part, dict):  # it has no defaults, so only what holds nothing can go
            for key in keys:
                if part.get(key, MISSING) is None:
                    del part[key]
        for name in declared(cls := type(part)) or ():
            if _key(cls, name, json) not in keys:
                continue
            if is_model(cls):
                part.model_fields_set.discard(name)
            elif getattr(part, name) is None and _may_be_unset(cls, name):
                put(part, name, msgspec.UNSET)


def _may_be_unset(cls: type, name: str) -> bool:
    if issubclass(cls, msgspec.Struct):
        fields = msgspec.structs.fields(cls)
        return any(each.name == name and each.default is msgspec.UNSET for each in fields)
    return getattr(cls, name, None) is msgspec.UNSET


def leave_out_unset(value: object, data: Any) -> None:
    """Take out of `data` each unset field that its reader will fill in with the same value."""
    for part, json, _ in list(_in_step(value, data, [])):
        for name in _unset_names(part) if isinstance(json, dict) else ():
            # The reader may know only a base class, which may have another default.
            bases = (each for each in type(part).__mro__ if name in (declared(each) or ()))
            if all(_is_default(getattr(part, name), each.model_fields[name]) for each in bases):  # type: ignore[attr-defined]
                json.pop(_key(type(part), name, json), None)


def _is_default(value: object, field: Any) -> bool:
    if get_origin(field.annotation) is Literal and len(field.annotation.__args__) == 1:
        return False  # it may be what tells the members of a union apart
    made_alike = field.default_factory in (list, dict, set) or is_model(field.default_factory)
    return same(value, field.default_factory() if made_alike else field.default)
