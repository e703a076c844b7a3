"""A value to JSON, within the limits. pydantic writes its models, and msgspec all the rest."""

import contextlib
import functools
import inspect
import math
from collections import deque
from collections.abc import ItemsView, KeysView, Mapping, ValuesView
from enum import Enum
from pathlib import PurePath
from typing import Any, Literal

import msgspec

from callboard_statemachine.events import NULL, Json

from .._config import Limits
from .._errors import InvalidInput, LimitExceeded
from .reading import adapter, from_json
from .records import COLLECTIONS, ONLY_TEXT, Layout, by_class, keeps_secret, layout_of, within
from .text import brief, too_much

# "shown" JSON is for anyone to read, and has masks for secrets. "stored" has them in the clear.
# A "step" has had its effect, so it also stores the nearest JSON to what would else be refused.
Purpose = Literal["shown", "stored", "step"]

VIEWS = (KeysView, ValuesView, ItemsView)
_TEXTS = (str, bytes, bytearray, memoryview)
_HOLDERS = (dict, *COLLECTIONS)
_BASES: Any = (
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (PurePath, str),
    (deque, list),
)


class Survey:
    """What a value is made of. Raises `LimitExceeded` if its JSON is sure to pass a limit.

    This comes before encoding. A part that is held twice is written twice, so forty small lists
    can make terabytes. Here each part is looked at once, and counted wherever it is held.
    """

    is_plain = True  # it is just what decoding its JSON gives
    is_finite = True
    has_unset = False

    def __init__(self, value: object, what: str, limits: Limits) -> None:
        self.classes: set[type] = set()  # other than JSON's own
        self._what, self._limits = what, limits
        self._seen: set[int] = set()
        self._sizes: dict[int, int] = {}  # of the parts that came again, by id and depth
        self.size = self._least_size((value,), ()) - 1
        if self.size > limits.value_size:
            raise too_much(f"{what} takes at least {self.size} bytes", limits)

    def _least_size(self, level: Any, outer: tuple[int, ...]) -> int:
        """Goes level by level, as a call for each part would cost more than all the rest.

        `outer` has an entry for each level above: the id of a holder that came again, or 0.
        """
        size, seen, sizes, limit = 0, self._seen, self._sizes, self._limits.value_size
        while level and (size := size + len(level)) <= limit:
            below: list[Any] = []
            for part in level:
                if (cls := type(part)) is str:
                    size += len(part)
                elif cls is int:
                    size += (digits := part.bit_length() >> 2)
                    if digits > 1000:  # msgspec writes longer numbers than it reads
                        self.is_plain = False
                        self.classes.add(int)
                elif cls is float:
                    size += 2
                    if not math.isfinite(part):
                        self.is_plain = self.is_finite = False
                elif part is None or cls is bool:
                    continue
                elif sizes and (known := sizes.get(id(part) << 8 | len(outer))):
                    size += known
                elif (inner := part if cls is list else self._held_by(part, cls)) is None:
                    size += len(part) if isinstance(part, _TEXTS) else 1
                elif len(outer) >= self._limits.value_depth:
                    raise too_much(
                        f"{self._what} is nested too deeply", self._limits, "value_depth"
                    )
                elif (least := size + len(below) + len(inner)) > limit:
                    return least
                elif id(part) in seen:
                    size += self._size_again(part, inner, outer)
                else:
                    seen.add(id(part))
                    below += inner
            level, outer = below, (*outer, 0)
        return size

    def _size_again(self, part: object, inner: Any, outer: tuple[int, ...]) -> int:
        if id(part) in outer:
            raise too_much(f"{self._what} holds itself", self._limits, "value_depth")
        size = self._least_size(inner, (*outer, id(part)))
        return self._sizes.setdefault(id(part) << 8 | len(outer), size)

    def _held_by(self, part: Any, cls: type) -> Any:
        """What is written inside a part, a dict's keys too. None if it is no holder."""
        if cls is dict:
            if len(part) > self._limits.value_size:
                return part  # too long to be worth a copy
            self.is_plain = self.is_plain and ONLY_TEXT.issuperset(map(type, part))
            return [*part, *part.values()]
        self.is_plain = False
        self.classes.add(cls)
        if not (layout := layout_of(cls)):
            if not isinstance(part, _HOLDERS):
                return None
            return [*part, *part.values()] if isinstance(part, dict) else part
        try:
            inner = layout.get_written(part)
        except AttributeError:
            inner = tuple(getattr(part, name, None) for name in layout.written)
        if not layout.is_model:
            return inner
        self.has_unset = self.has_unset or not layout.keys.keys() <= part.__pydantic_fields_set__
        return (*inner, *extra.values()) if (extra := part.__pydantic_extra__) else inner


_PLAIN = Survey(None, "", Limits())


def write(value: Any, what: str, limits: Limits, purpose: Purpose) -> tuple[Json, Survey]:
    """Raises `InvalidInput` or `LimitExceeded`, whose message names the value by `what`."""
    try:
        survey = _PLAIN if _is_small(value, inner=False) else Survey(value, what, limits)
        if survey.is_plain:
            data = _encode(value)
        else:
            data = _write_any(value, survey, purpose)
            if any(map(_writes_itself, survey.classes)):
                Survey(from_json(data), what, limits)
                survey.classes.update(map(type, within(value)))
                survey.has_unset = True  # for all that is known
    except LimitExceeded:
        raise
    except RecursionError:
        raise too_much(f"{what} is nested too deeply", limits, "value_depth") from None
    except Exception as error:  # a model's own serializer may raise anything
        raise InvalidInput(f"{what} cannot be written as JSON: {brief(error)}.") from None
    if len(data) > limits.value_size:
        raise too_much(f"{what} takes {len(data)} bytes", limits)
    return Json(data), survey


def _is_small(value: Any, inner: bool = True) -> bool:
    """Whether it needs no survey: a short scalar, or a few of those by name."""
    if (cls := type(value)) is int:
        return bool(value.bit_length() < 64)
    if cls is str:
        return len(value) < 1000
    if cls is dict and not inner and len(value) < 10:
        return ONLY_TEXT.issuperset(map(type, value)) and all(map(_is_small, value.values()))
    return value is None or cls is bool


def meta_to_json(meta: object, what: str, limits: Limits) -> Json:
    """Encode metadata, which is an object or nothing."""
    if not isinstance(meta, Mapping | None):
        raise InvalidInput(f"{what} must be a mapping, not {type(meta).__name__}.")
    return write(dict(meta), what, limits, "shown")[0] if meta else NULL


def plain(value: object) -> Any:
    """A value as JSON's own lists, objects and scalars, with its secrets in the clear."""
    return from_json(write(value, "It", _WIDEST, "step")[0])


_encode = msgspec.json.Encoder().encode
_WIDEST = Limits(value_size=256 * 2**20, value_depth=200)


@by_class
def _writes_itself(cls: type) -> bool:
    """Whether its JSON must be read back, since it may hold what a survey has not seen."""
    if layout := layout_of(cls):
        return len(layout.written) < len(layout.keys)
    if issubclass(cls, (Enum, dict)):
        return False
    return hasattr(cls, "model_dump") or issubclass(cls, (Json, int, Mapping, *VIEWS))


@by_class
def _needs_care(cls: type) -> bool:
    """Whether pydantic would write it in a way that it cannot read back."""
    return keeps_secret(cls) or not getattr(layout_of(cls), "reads_aliases", True)


def _write_any(value: object, survey: Survey, purpose: Purpose) -> bytes:
    careful = purpose != "shown" and any(map(_needs_care, survey.classes))
    hook = functools.partial(_simplify, purpose, careful)
    data = msgspec.json.encode(value, enc_hook=hook)
    if not survey.is_finite and purpose != "step":  # msgspec has written null in its place
        for part in within([msgspec.to_builtins(value, enc_hook=hook)]):
            for item in part.values() if isinstance(part, dict) else part:
                if isinstance(item, float) and not math.isfinite(item):
                    raise ValueError(f"{item} has no JSON form")
    return data


def _simplify(purpose: Purpose, careful: bool, value: Any) -> Any:
    """msgspec asks for each value that it does not know, and each key that is no text or number."""
    cls = type(value)
    if (layout := layout_of(cls)) and layout.is_model:
        return _dump_model(value, layout, purpose, careful)
    if layout or value is None or isinstance(value, tuple | frozenset | dict):
        if purpose != "step":
            raise TypeError(
                f"{'None' if value is None else cls.__name__} as a key has no JSON form"
            )
        return str(value)
    if purpose != "shown" and keeps_secret(cls):
        return value.get_secret_value()
    if purpose == "step" and isinstance(value, (range, Mapping, *VIEWS)):
        if isinstance(value, range) and value[10_000:]:
            return str(value)
        return dict(value) if isinstance(value, Mapping) else list(value)
    for base, exact in _BASES:
        if isinstance(value, base):
            return exact(value)
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError("it is a coroutine, so an await is missing")
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    with contextlib.suppress(TypeError, ValueError):  # such as a URL or an IP address
        if (dumped := adapter(cls).dump_python(value, mode="json")) is not value:
            return dumped
    raise TypeError(f"{cls.__name__} has no JSON form")


def _dump_model(model: Any, layout: Layout, purpose: Purpose, careful: bool) -> Any:
    """A field that pydantic cannot write, or not so as to read it back, is left for msgspec."""
    by_alias = layout.reads_aliases or purpose == "shown"
    options = {"mode": "json", "by_alias": by_alias, "round_trip": purpose != "shown"}
    options["warnings"] = False  # they quote the value, which may be secret
    try:
        if not careful:
            return model.model_dump(**options)
    except ValueError:
        pass
    apart = [name for name in layout.written if _is_apart(model, name, options, careful)]
    if not apart:
        return model.model_dump(**options)
    if layout.is_root:
        return model.root
    fields = {layout.keys[name][0] if by_alias else name: getattr(model, name) for name in apart}
    return model.model_dump(exclude=set(apart), **options) | fields


def _is_apart(model: Any, name: str, options: dict[str, Any], careful: bool) -> bool:
    for cls in map(type, within(getattr(model, name, None)) if careful else ()):
        inner = layout_of(cls)
        if keeps_secret(cls) or (
            inner and inner.is_model and inner.reads_aliases != options["by_alias"]
        ):
            return True
    try:
        model.model_dump(include=None if model.__pydantic_root_model__ else {name}, **options)
    except ValueError:  # such as bytes that are no text, or a Struct
        return True
    return False
