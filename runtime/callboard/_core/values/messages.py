"""A message's value. Its sender does not know the type that will receive it."""

from typing import Any

from ..config import Limits
from .annotations import converter
from .codec import Stored, codec_for, read_types, refuse_loss, write_types
from .plain import encode, from_json
from .records import is_model
from .secrets import secret_keys
from .unset import restore_unset


def dump_message(value: object, limits: Limits) -> Stored:
    """Raises `InvalidInput` or `LimitExceeded`."""
    what, lost = "The message", list[str]()
    json = encode(value, what, limits)
    types, _ = codec_for(Any).study(value, json, "value", lost.append)
    refuse_loss(what, lost)
    return Stored(json, write_types(types, what, limits))


class Receiver:
    """Reads messages as one type. Raises TypeError if no JSON could be of that type."""

    def __init__(self, annotation: Any) -> None:
        converter(annotation)
        self._codec = codec_for(annotation)
        self.secrets = secret_keys(annotation)

    def load(self, stored: Stored) -> Any:
        """What was sent, converted as an argument is. Raises ValueError if it does not fit."""
        types = read_types(stored.types)
        if types.shape is None:
            return self._codec.load(stored.json, types)
        try:
            sent = codec_for(Any).load(stored.json, types)
        except ValueError:  # the sender's classes need not be the receiver's
            types.shape = None
            return self._codec.load(stored.json, types)
        if type(sent) is self._codec.annotation and is_model(type(sent)):
            return sent
        _, value = self._codec.study(sent, stored.json, "value", lambda place: None)
        restore_unset(value, from_json(stored.json), types.unset)
        return value
