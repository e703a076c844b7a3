"""A value of one annotation, to JSON with what else it takes to come back, and back again."""

import functools
import logging
from typing import Any, NamedTuple

import msgspec

from callboard_statemachine.events import NULL, Json

from ..config import Limits
from .admitting import fits
from .annotations import cached, reader
from .classes import descendants, find, name_of
from .plain import from_json
from .records import SCALARS, is_plain, is_record, same
from .secrets import Place, secret_places
from .shapes import Lose, Shape, describe, rebuild


class Stored(NamedTuple):
    """A value as the log has it. `types` is null if the annotation alone gives the value back."""

    json: Json
    types: Json = NULL


class Types(msgspec.Struct, omit_defaults=True):
    """What `Stored.types` holds. The shape of a task's arguments has a part for each."""

    shape: Shape | None = None
    secrets: list[Place] = []
    generated: list[str] = []  # arguments that a default factory made


_decode_types = msgspec.json.Decoder(Types).decode
NO_TYPES = Types()


def read_types(types: Json) -> Types:
    return NO_TYPES if types == NULL else _decode_types(types)


def write_types(types: Types, what: str, limits: Limits) -> Json:
    if types == NO_TYPES:
        return NULL
    data = msgspec.json.encode(types)
    if types.shape and len(data) > max(limits.value_size, 4096):
        warn_once(f"{what} may come back as other classes: they take over Limits.value_size.")
        return write_types(msgspec.structs.replace(types, shape=None), what, limits)
    return Json(data)


@functools.lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    logging.getLogger("callboard").warning("%s", message)


def warn_of_loss(what: str, place: str) -> None:
    warn_once(f"{what} will not come back as it went in: `{place}` cannot be recorded as it is.")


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
        except (ValueError, TypeError) as error:
            return from_json(json), ValueError(str(error))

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
        try:
            if misfit is None and same(value, given):
                return Types(secrets=secret_places(given, data)), given
            shape = describe(value, data, given, self.annotation, name, lose)
            copy = given if shape is None and misfit is None else self.load(json, shape)
        except Exception:  # the value's own methods may raise anything
            if misfit:
                raise misfit from None
            lose(name)
            shape, copy = None, self._convert(json)
        return Types(shape, secret_places([value, copy], data)), copy

    def load(self, json: Json, shape: Shape | None) -> Any:
        """A new copy of a value. Raises ValueError if it does not fit the annotation."""
        given, misfit = self._read(json)
        value = given
        try:
            if shape:
                value = rebuild(shape, from_json(json), given, functools.cache(_class))
        except Exception as error:  # a class that has changed may raise anything
            raise misfit or ValueError(str(error)) from None
        if misfit and not fits(self.annotation, value):
            raise misfit
        return value


def _class(name: str, given: type) -> type | None:
    """What the annotation names comes first, and then its subclasses, wherever they have moved."""
    if name == name_of(given):
        return given
    cls = find(name)
    if is_record(given) and not (cls and issubclass(cls, given)):
        family = [given, *descendants(given)]
        namesakes = [each for each in family if name.endswith(f":{each.__qualname__}")]
        cls = next((each for each in namesakes if not cls or name_of(each) == name), cls)
    # pydantic makes a class for `Page[Item]` only when a program first spells it.
    if cls := cls or (find(name.partition("[")[0]) if "[" in name else None):
        return cls
    warn_once(
        f"A recorded value was a {name.replace(':', '.')}, which this program has not imported."
        " It comes back as its annotation reads it."
    )
    return None


codec_for = cached(Codec)
