"""Where the secrets are in stored JSON, so that whatever shows it can mask them."""

import inspect
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, get_args, get_origin

from callboard_statemachine.events import NULL, Json, encode

from .admitting import members
from .annotations import cached, field_hints
from .plain import from_json, plain
from .records import declared, is_model, is_secret, keys_of, within
from .unset import Place

MASK = "**********"
WHOLE = ""  # among secret keys: all of the value

_INPUT = re.compile(r", input_value=.*, input_type=[^\]\n]*\]$", re.MULTILINE)


def without_inputs(text: str) -> str:
    """A traceback without the inputs that pydantic's errors quote, which may be secret."""
    return _INPUT.sub("]", text)


@cached
def secret_keys(annotation: Any) -> tuple[str, ...]:
    """The JSON keys, at any depth, under which a value of this type holds secrets.

    They come from the type and not from a value, so they also serve for JSON that does not fit.
    """
    return tuple(sorted(_secret_keys(annotation, (WHOLE,), [])))


def _secret_keys(annotation: Any, keys: tuple[str, ...], seen: list[Any]) -> set[str]:
    """`keys` are those of the nearest field that holds the annotation."""
    found: set[str] = set()
    if (annotation, keys) in seen:
        return found
    seen.append((annotation, keys))
    for member, _ in members(annotation):
        cls = get_origin(member) or member
        if hasattr(cls, "get_secret_value"):
            found.update(keys)
        inner = [(each, keys) for each in get_args(member)]
        if inspect.isclass(cls):
            inner += [(hint, names or keys) for hint, names in _fields(cls)]
        for hint, names in inner:
            found |= _secret_keys(hint, names, seen)
    return found


def _fields(cls: Any) -> Iterator[tuple[Any, tuple[str, ...]]]:
    """Each field's annotation, and its keys if it is found by a key."""
    if is_model(cls) and cls.model_fields:
        cls.model_rebuild(raise_errors=False)  # it may name a class that was defined after it
        for name, field in cls.model_fields.items():
            alias = field.validation_alias
            ways = [getattr(each, "path", [each]) for each in getattr(alias, "choices", [alias])]
            names = (*keys_of(cls, name), *(key for way in ways for key in way if type(key) is str))
            yield field.annotation, () if cls.__pydantic_root_model__ else names
    elif declared(cls) is not None or hasattr(cls, "__total__") or hasattr(cls, "_fields"):
        config = getattr(cls, "__struct_config__", None)
        by_place = hasattr(cls, "_fields") or (config and config.array_like)
        for name, hint in field_hints(cls).items():
            yield hint, () if by_place else tuple(keys_of(cls, name))


def with_secret_keys(json: Json, types: Json, keys: Collection[str]) -> Json:
    """`types`, which now also knows of the secrets under those keys of `json`."""
    if not keys:
        return types
    known = from_json(types) or {}
    places = [[]] if WHOLE in keys else list(_under(from_json(json), keys, []))
    return Json(encode(known | {"secrets": [*known.get("secrets", ()), *places]}))


def _under(data: Any, keys: Collection[str], at: Place) -> Iterator[Place]:
    if isinstance(data, dict | list):
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from [[*at, key]] if key in keys else _under(part, keys, [*at, key])


def secret_places(value: object, data: Any) -> list[Place]:
    """Where in `data` the secrets of `value` are. If one cannot be found, all of it is secret."""
    secrets = {encode(plain(each)) for each in within(value) if is_secret(each)} - {b'""'}
    found = list(_search(data, secrets, [])) if secrets else []
    return [place for place, _ in found] if {text for _, text in found} == secrets else [[]]


def _search(data: Any, secrets: set[bytes], at: Place) -> Iterator[tuple[Place, bytes]]:
    # By value and not by name, since aliases and validators may move a field anywhere.
    if (text := encode(data)) in secrets:
        yield at, text
    elif isinstance(data, dict | list):
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _search(part, secrets, [*at, key])


def secrets_in(checked: Mapping[str, Any], sent: Json) -> Json:
    """The `types` for arguments that are stored as they were `sent`, and read as `checked`."""
    places: list[Place] = []
    data = None
    for name, value in checked.items():
        if any(map(is_secret, within(value))):
            data = from_json(sent) if data is None else data
            if name in data:
                places += [[name, *place] for place in secret_places(value, data[name])]
            else:  # it was sent under an alias, or is a default and was not sent
                unnamed = {key: part for key, part in data.items() if key not in checked}
                for place in secret_places(value, unnamed):
                    places += [place] if place else [[key] for key in unnamed]
    return Json(encode({"secrets": places})) if places else NULL


def masked(json: Json, types: Json) -> Json:
    """The JSON with a mask in the place of every secret that `types` knows of."""
    places = (from_json(types) or {}).get("secrets")
    if not places:
        return json
    root = [from_json(json)]
    for place in places:
        way: Place = [0, *place]
        holder: Any = root
        try:
            for key in way[:-1]:
                holder = holder[key]
            holder[way[-1]] = MASK
        except (LookupError, TypeError):  # it is inside what has been masked already
            continue
    return Json(encode(root[0]))
