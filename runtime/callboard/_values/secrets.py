"""Where the secrets are in stored JSON, so that whatever shows it can mask them."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from callboard_statemachine.events import NULL, Json, encode

from .annotations import Member, cached, field_hints, is_typed_dict, reachable
from .reading import from_json
from .records import keeps_secret, layout_of, within
from .unset import Place
from .writing import plain

MASK = "**********"
WHOLE = ""  # as a secret key: all of the value

_INPUT = re.compile(r", input_value=.{0,200}, input_type=[^\]\n]{0,200}\]$", re.MULTILINE)


def without_inputs(text: str) -> str:
    """A traceback without the inputs that pydantic's errors quote, which may be secret."""
    return _INPUT.sub("]", text)


def _search(data: Any, is_secret: Callable[[Any, Any], bool], at: Place = ()) -> Iterator[Place]:
    """The outermost places whose key and part `is_secret` holds for."""
    if is_secret(at[-1] if at else WHOLE, data):
        yield at
    elif isinstance(data, dict | list):
        for key, part in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _search(part, is_secret, (*at, key))


def secret_places(value: object, data: Any) -> list[Place]:
    """Where in `data` the secrets of `value` are. If one cannot be found, all of it is secret."""
    # By value and not by name, since aliases and validators may move a field anywhere.
    secrets = {encode(plain(each)) for each in within(value) if keeps_secret(type(each))} - {b'""'}
    found = set()

    def is_secret(key: object, part: object) -> bool:
        found.add(text if (text := encode(part)) in secrets else b"")
        return text in secrets

    places = list(_search(data, is_secret)) if secrets else []
    return places if secrets <= found else [()]


def secrets_in(checked: Mapping[str, Any], sent: Json) -> Json:
    """The `types` for arguments that are stored as they were `sent`, and read as `checked`."""
    places: list[Place] = []
    for name, value in checked.items():
        if not any(keeps_secret(type(part)) for part in within(value)):
            continue
        if name in (data := from_json(sent)):
            places += [(name, *place) for place in secret_places(value, data[name])]
        else:  # it was sent under an alias, or is a default and was not sent
            others = {key: part for key, part in data.items() if key not in checked}
            for place in secret_places(value, others):
                places += [place] if place else [(key,) for key in others]
    return Json(encode({"secrets": places})) if places else NULL


@cached
def secret_keys(annotation: Any) -> tuple[str, ...]:
    """The JSON keys, at any depth, under which a value of this type holds secrets.

    They come from the type and not from a value, so they also serve for JSON that does not fit.
    """

    def inner(member: Member, keys: tuple[Any, ...]) -> Iterator[tuple[Any, tuple[Any, ...]]]:
        cls = member.cls
        hints, layout = field_hints(cls), layout_of(cls)
        yield from ((hint, keys) for hint in member.args)
        is_array = getattr(getattr(cls, "__struct_config__", None), "array_like", False)
        if is_array or hasattr(cls, "_fields") or (layout and layout.is_root):  # they have no keys
            yield from ((hint, keys) for hint in hints.values())
        elif layout or is_typed_dict(cls):
            for name, hint in hints.items():
                yield hint, layout.keys.get(name, ()) if layout else (name,)

    found = reachable(annotation, (WHOLE,), inner)
    secret = {key for member, keys in found if keeps_secret(member.cls) for key in keys}
    return tuple(sorted(key for key in secret if isinstance(key, str)))


def with_secret_keys(json: Json, types: Json, keys: Collection[str]) -> Json:
    """`types`, which now also knows of the secrets under those keys of `json`."""
    if not keys:
        return types
    known, places = from_json(types) or {}, _search(from_json(json), lambda key, _: key in keys)
    return Json(encode(known | {"secrets": [*known.get("secrets", ()), *places]}))


def masked(json: Json, types: Json) -> Json:
    """The JSON with a mask in the place of every secret that `types` knows of."""
    if not (places := (from_json(types) or {}).get("secrets")):
        return json
    root = [from_json(json)]
    for *way, last in ([0, *place] for place in places):
        with contextlib.suppress(LookupError, TypeError):  # it is inside what is masked already
            holder = root
            for key in way:
                holder = holder[key]
            holder[last] = MASK
    return Json(encode(root[0]))
