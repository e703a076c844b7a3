"""Where the secrets are in stored JSON, so that whatever shows it can mask them."""

from collections.abc import Iterator, Mapping
from typing import Any

from callboard_statemachine.events import NULL, Json, encode

from .plain import from_json, plain
from .records import is_secret, within

MASK = "**********"

Place = list[str | int]  # the keys and indexes that lead there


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


def secrets_of(value: object, json: Json) -> Json:
    """The `types` for one value that is stored as `json`."""
    places = secret_places(value, from_json(json)) if any(map(is_secret, within(value))) else []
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
