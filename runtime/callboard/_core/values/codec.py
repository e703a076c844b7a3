"""A value of one annotation, to JSON with what else it takes to come back, and back again."""

import functools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from callboard_statemachine.events import NULL, Json

from ..config import Limits, exceeded
from ..errors import InvalidInput
from .admitting import fits
from .annotations import brief, cached, reader
from .classes import descendants, find, name_of
from .plain import as_shown, encode, from_json
from .records import SCALARS, is_plain, is_record, same, within
from .secrets import secret_places
from .shapes import Lose, Shape, describe, rebuild
from .unset import Place, Unset, leave_out_unset, restore_unset, unset_in


class Stored(NamedTuple):
    """A value as the log has it. `types` is null if the annotation alone gives the value back."""

    json: Json
    types: Json = NULL


class Types(msgspec.Struct, omit_defaults=True):
    """What `Stored.types` holds. The shape of a task's arguments has a part for each."""

    shape: Shape | None = None
    secrets: list[Place] = []
    generated: list[str] = []  # arguments that a default factory made
    unset: Unset = []


_decode_types = msgspec.json.Decoder(Types).decode
NO_TYPES = Types()


def read_types(types: Json) -> Types:
    return NO_TYPES if types == NULL else _decode_types(types)


def write_types(types: Types, what: str, limits: Limits) -> Json:
    if types == NO_TYPES:
        return NULL
    data = msgspec.json.encode(types)
    if len(data) > max(limits.value_size, 4096):
        raise exceeded(limits, "value_size", f"{what} takes {len(data)} bytes to name its classes")
    return Json(data)


@functools.lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    logging.getLogger("callboard").warning("%s", message)


def warn_of_loss(what: str, place: str) -> None:
    warn_once(f"{what} will not come back as it went in: `{place}` cannot be recorded as it is.")


def refuse_loss(what: str, places: list[str]) -> None:
    if places:
        raise InvalidInput(
            f"{what} would not come back as it went in: `{brief(places[0])}` cannot be recorded."
        )


class Codec:
    """Reads JSON by an annotation, and notes where that alone would not give a value back."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self._convert = reader(annotation)
        # Values of these classes come back as they are, and cannot be changed, so need no study.
        self.exact = [each for each in SCALARS if annotation is Any or annotation is each]

    def _read(self, json: Json) -> tuple[Any, ValueError | None]:
        """The JSON as the annotation reads it, or else as it stands, and why."""
        try:
            return self._convert(json), None
        except Exception as error:  # a validator may raise anything
            return from_json(json), ValueError(brief(error, 1200))

    def study(self, value: Any, json: Json, name: str, lose: Lose) -> tuple[Types, Any]:
        """What `json` lacks of `value`, and the copy that `load` gives. Raises ValueError."""
        given, misfit = self._read(json)
        if misfit and not fits(self.annotation, value):
            raise misfit
        if type(value) in SCALARS and type(given) is type(value) and given == value:
            return NO_TYPES, given
        data = from_json(json)
        if is_plain(value, data) and is_plain(given, data):
            return NO_TYPES, given
        unset = unset_in(value, data)
        try:
            shape = None
            if misfit or not same(value, given):
                shape = describe(value, data, given, self.annotation, name, lose)
            copy = given if shape is None and misfit is None else self.load(json, Types(shape))
        except InvalidInput:
            raise
        except Exception:  # the value's own methods may raise anything
            if misfit:
                raise misfit from None
            lose(name)
            shape, copy = None, self._convert(json)
        if unset:
            restore_unset(copy, data, unset)
        return Types(shape, secret_places([value, copy], data), unset=unset), copy

    def load(self, json: Json, types: Types) -> Any:
        """A new copy of a value. Raises ValueError if it does not fit the annotation."""
        given, misfit = self._read(json)
        value = given
        try:
            if types.shape:
                value = rebuild(types.shape, from_json(json), given, functools.cache(_class))
        except Exception as error:  # a class that has changed may raise anything
            raise misfit or ValueError(brief(error)) from None
        if misfit and not fits(self.annotation, value):
            raise misfit
        if types.unset:
            restore_unset(value, from_json(json), types.unset)
        return value


def _class(name: str, given: type) -> type:
    """What the annotation names comes first, and then its subclasses, wherever they have moved."""
    if name in ("", name_of(given)):
        return given
    cls = find(name)
    if is_record(given) and not (cls and issubclass(cls, given)):
        family = [given, *descendants(given)]
        namesakes = [each for each in family if name.endswith(f":{each.__qualname__}")]
        cls = next((each for each in namesakes if not cls or name_of(each) == name), cls)
    # pydantic makes a class for `Page[Item]` only when a program first spells it.
    if cls := cls or (find(name.partition("[")[0]) if "[" in name else None):
        return cls
    raise ValueError(
        f"it was a {name.replace(':', '.')}, which this program has not imported. Import that class"
        " before the board opens"
    )


codec_for = cached(Codec)


def to_json(value: object, what: str, limits: Limits, *, to_rebuild: bool = False) -> Json:
    """Encode a value. `what` names it in the error if it is not JSON or is past a limit.

    `to_rebuild` is for a value that another library will validate from the JSON alone, such as a
    tool's arguments: its secrets are in the clear, and its unset fields are left out.
    """
    if not to_rebuild:
        return as_shown(value, what, limits)
    json = encode(value, what, limits)
    if not any(is_record(type(part)) for part in within(value)):
        return json
    types, _ = codec_for(Any).study(value, json, "value", lambda place: None)
    refuse_loss(what, list(_left_out(types.shape, "value")))
    leave_out_unset(value, data := from_json(json))
    return Json(msgspec.json.encode(data))


def _left_out(shape: Shape | None, name: str) -> Iterator[str]:
    """The names of the parts that only a shape holds, such as a private field."""
    if shape is not None:
        if shape.json is not msgspec.UNSET:
            yield name
        for key, part in [*shape.parts.items(), (name, shape.each)]:
            yield from _left_out(part, key)
