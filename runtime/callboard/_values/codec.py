"""A value of one annotation, into the log and back.

The log holds a value's JSON, and its annotation reads that back. Where this alone would not give
the value, as for a subclass, `Types` are stored beside the JSON to make up the difference.
"""

import functools
import logging
import marshal
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from callboard_statemachine.events import NULL, Json

from .._config import Limits
from .._errors import InvalidInput
from .annotations import cached
from .fitting import fits, merged
from .reading import converter, from_json
from .records import is_model, keeps_secret, same
from .secrets import secret_keys, secret_places
from .shapes import Shape, class_named, describe, rebuild, without_own_json
from .text import brief, too_much
from .unset import Place, Unset, leave_out_unset, restore_unset, unset_in
from .writing import Survey, write


class Stored(NamedTuple):
    """A value as the log has it. `types` is null if the annotation alone gives the value back."""

    json: Json
    types: Json = NULL


class Types(msgspec.Struct, omit_defaults=True, frozen=True):
    """What `Stored.types` holds. The shape of a task's arguments has a part for each."""

    shape: Shape | None = None
    secrets: list[Place] = []
    generated: list[str] = []  # arguments that a default factory made
    unset: Unset = []


NO_TYPES = Types()
_decode_types = msgspec.json.Decoder(Types).decode


def read_types(types: Json) -> Types:
    return NO_TYPES if types == NULL else _decode_types(types)


def shown_types(types: Json) -> Json:
    """What a value needs to come back as its own class, and none of the value itself."""
    known = read_types(types)
    if (shape := without_own_json(known.shape)) == known.shape:
        return types
    return Json(msgspec.json.encode(msgspec.structs.replace(known, shape=shape)))


def store(json: Json, types: Types, what: str, limits: Limits) -> Stored:
    if types is NO_TYPES or types == NO_TYPES:
        return Stored(json)
    if len(data := msgspec.json.encode(types)) > max(limits.value_size, 4096):
        raise too_much(f"{what} takes {len(data)} bytes to name its classes", limits)
    return Stored(json, Json(data))


@functools.lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    logging.getLogger("callboard").warning("%s", message)


def refuse_loss(what: str, places: list[str]) -> None:
    if places:
        raise InvalidInput(
            f"{what} would not come back as it went in: `{brief(places[0])}` cannot be recorded."
        )


class Codec:
    """Reads JSON by an annotation, and notes where that alone would not give a value back."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        try:
            self._convert = converter(annotation)
        except (TypeError, NameError):  # such as a union of attrs classes: shapes do it all
            self._convert = self._refuse

    def _refuse(self, json: Json) -> Any:
        raise ValueError(f"Expected an instance of {self.annotation!r}")

    def read(self, json: Json) -> tuple[Any, ValueError | None]:
        """The JSON as the annotation reads it, or else as it stands, and why."""
        try:
            return self._convert(json), None
        except ValueError as error:
            return from_json(json), error

    def takes(self, value: object, survey: Survey) -> bool:
        """Whether it is sure, without a trial, that the value needs no `Types`."""
        return survey.is_plain and (self.annotation is Any or self.annotation is type(value))

    def study(
        self, value: Any, json: Json, survey: Survey, name: str, lost: list[str]
    ) -> tuple[Types, Any]:
        """What `json` lacks of `value`, and a copy of it with every field set.

        `lost` gets the places that cannot be kept. Raises ValueError if the value does not fit.
        """
        read, invalid = self.read(json)
        if invalid and not fits(self.annotation, value):
            raise invalid
        if self.takes(value, survey) or (survey.is_plain and _is_same_json(value, read)):
            return NO_TYPES, read
        differs = invalid is not None or not _is_same(value, read)
        may_be_secret = differs or any(map(keeps_secret, survey.classes))
        if not (may_be_secret or survey.has_unset):
            return NO_TYPES, read
        shape, data = None, from_json(json)
        try:
            if differs:
                wanted = value if invalid else merged(self.annotation, value, read)
                if shape := describe(wanted, data, read, name, lost):
                    read = _rebuild(shape, from_json(json), read)
        except InvalidInput:
            raise
        except Exception:  # the value's own methods may raise anything
            lost.append(name)
            shape, read = None, self._convert(json)
        secrets = secret_places([value, read], data) if may_be_secret else []
        return Types(shape, secrets, unset=unset_in(value, data) if survey.has_unset else []), read

    def load(self, json: Json, types: Types) -> Any:
        """A new copy of a value. Raises ValueError if it does not fit the annotation."""
        value, invalid = self.read(json)
        if types.shape:
            try:
                value = _rebuild(types.shape, from_json(json), value)
            except Exception as error:  # a class that has changed may raise anything
                raise invalid or ValueError(brief(error)) from None
        if invalid and not fits(self.annotation, value):
            raise invalid
        if types.unset:
            restore_unset(value, from_json(json), types.unset)
        return value


codec_for = cached(Codec)
ANY = codec_for(Any)


def _rebuild(shape: Shape | None, data: Any, read: Any) -> Any:
    return rebuild(shape, data, read, functools.cache(class_named))


def _is_same(value: object, read: object) -> bool:
    try:
        return same(value, read)
    except Exception:  # the value's own `__eq__` may raise anything
        return False


def _is_same_json(value: Any, read: Any) -> bool:
    """As `same`, for a plain value, with no loop in Python."""
    try:
        # marshal refuses subclasses, and its second version writes equal values alike.
        return marshal.dumps(value, 2) == marshal.dumps(read, 2)
    except ValueError:
        return False


def to_json(value: object, what: str, limits: Limits, *, to_rebuild: bool = False) -> Json:
    """Encode a value that has no `Types`. Raises `InvalidInput` or `LimitExceeded`.

    `to_rebuild` is for one that another library will validate, such as a tool's arguments: its
    secrets are in the clear, and its unset fields are left out.
    """
    json, survey = write(value, what, limits, "stored" if to_rebuild else "shown")
    if survey.is_plain or not to_rebuild:
        return json
    types, _ = ANY.study(value, json, survey, "value", [])
    refuse_loss(what, list(_only_in(types.shape, "value")))
    leave_out_unset(value, data := from_json(json))
    return Json(msgspec.json.encode(data))


def _only_in(shape: Shape | None, name: str) -> Iterator[str]:
    """The names of the parts that a shape holds and the JSON does not, such as a private field."""
    if shape is not None:
        if shape.json is not msgspec.UNSET:
            yield name
        for key, part in [*shape.parts.items(), (name, shape.each)]:
            yield from _only_in(part, key)


def dump_message(value: object, limits: Limits) -> Stored:
    """Its sender does not know the type that will receive it. Raises as `to_json` does."""
    what, lost = "The message", list[str]()
    json, survey = write(value, what, limits, "stored")
    types = NO_TYPES if survey.is_plain else ANY.study(value, json, survey, "value", lost)[0]
    refuse_loss(what, lost)
    return store(json, types, what, limits)


class Receiver:
    """Reads messages as one type. Raises TypeError if no JSON could be of that type."""

    def __init__(self, annotation: Any) -> None:
        converter(annotation)
        self._codec = codec_for(annotation)
        self.secrets = secret_keys(annotation)

    def load(self, stored: Stored) -> Any:
        """What was sent, converted as an argument is. Raises ValueError if it does not fit."""
        codec, json, types = self._codec, stored.json, read_types(stored.types)
        if types.shape is None:
            return codec.load(json, types)
        try:
            sent = ANY.load(json, types)
        except ValueError:  # the sender's classes need not be the receiver's
            return codec.load(json, Types(unset=types.unset))
        if type(sent) is codec.annotation and is_model(sent):
            return sent
        read, invalid = codec.read(json)
        if invalid and not fits(codec.annotation, sent):
            raise invalid
        value = sent if invalid else merged(codec.annotation, sent, read)
        if types.unset:
            restore_unset(value, from_json(json), types.unset)
        return value
