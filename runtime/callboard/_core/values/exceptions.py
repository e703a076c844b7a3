"""An exception into the log and back, so that a later attempt meets the first one's failure."""

import contextlib
import itertools
import re
import types
from collections.abc import Iterator
from typing import Any

import msgspec

from callboard_statemachine.events import Json

from ..config import Limits
from ..errors import held_by
from .classes import find, name_of
from .codec import codec_for
from .plain import from_json, storable, to_json
from .records import SCALARS, declared, is_secret, within
from .shapes import Shape

LARGEST = 64_000  # bytes in one record
LONGEST_MESSAGE = 4000
DEEPEST = 8  # causes and groups within each other

_HEADERS = re.compile("header|hdrs|cookie|authorization", re.IGNORECASE)
_CREDENTIALS = re.compile("auth|token|secret|passw|key|credential|body", re.IGNORECASE)
_ORIGIN = "__recorded__"


class _Value(msgspec.Struct, omit_defaults=True):
    """An argument or attribute: a value, an exception, or what is kept of a live object."""

    json: Any = None
    shape: Shape | None = None
    error: "_Record | None" = None
    live: str | None = None  # its class; `json` then has its scalar fields
    lacks: list[str] = []
    false: bool = False


class _Record(msgspec.Struct, omit_defaults=True):
    type: str
    message: str
    classes: list[str] = []  # its own, then its bases
    args: list[_Value] = []
    attributes: dict[str, _Value] = {}
    lacks: list[str] = []
    group: list["_Record"] = []
    cause: "_Record | None" = None
    context: "_Record | None" = None
    problems: list[tuple[str, list[str | int], str]] = []  # of pydantic's ValidationError


class StandIn:
    """What the log has of a live object that an exception carried: its scalar fields."""

    def __init__(self, value: _Value, origin: "_Origin") -> None:
        vars(self).update(value.json or {})
        vars(self).update({_ORIGIN: origin, "__value__": value})

    def __bool__(self) -> bool:
        return not vars(self)["__value__"].false

    def __repr__(self) -> str:
        return f"<recorded {vars(self)['__value__'].live}>"


class _Origin(msgspec.Struct):
    """Marks what was rebuilt. `lacks` is None where it is not known what the original had."""

    rebuilt: list[BaseException]  # holds the outermost exception, once that is made
    lacks: list[str] | None


def dump_error(error: BaseException, limits: Limits) -> Json:
    """A JSON object of bounded size, with a "type" and a "message" to show. This never raises."""
    room = min(LARGEST, limits.value_size)
    with contextlib.suppress(Exception):
        data = msgspec.json.encode(_Writer(room).record(error, 0))
        if len(data) <= max(2 * room, 2 * LONGEST_MESSAGE):
            return Json(data)
    return Json(msgspec.json.encode(_outline(error, room)))


def _outline(error: BaseException, room: int) -> _Record:
    cls = type(error)
    try:
        message = str(error)
    except Exception:
        message = ""
    bases = [each for each in cls.__mro__ if issubclass(each, BaseException)]
    name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
    message = storable(message[: max(200, min(LONGEST_MESSAGE, room // 4))])
    return _Record(storable(name), message, [storable(name_of(each)) for each in bases[:-1]])


class _Writer:
    """Writes what there is room for, the outermost exception first."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._open: set[int] = set()

    def _spend(self, part: object) -> bool:
        size = len(msgspec.json.encode(part))
        if size <= self._room:
            self._room -= size
            return True
        return False

    def record(self, error: BaseException, depth: int) -> _Record:
        record = _outline(error, self._room)
        self._room -= len(msgspec.json.encode(record))
        self._open.add(id(error))
        for name, held in _attributes(error):
            if not _HEADERS.search(name) and (value := self._value(held, depth)):
                record.attributes[name] = value
            else:
                record.lacks.append(name)
        if isinstance(error, BaseExceptionGroup):
            record.args = [_Value(storable(error.message[:LONGEST_MESSAGE]))]
            # One of each class comes first, so that every `except*` still finds its own.
            firsts = {id(each) for each in {type(e): e for e in error.exceptions[::-1]}.values()}
            for each in error.exceptions if depth < DEEPEST else ():
                if self._room > 0 or id(each) in firsts:
                    record.group.append(self.record(each, depth + 1))
        else:
            record.args = [self._value(each, depth) or _cut(each) for each in error.args[:20]]
        if _is_validation_error(type(error)):
            found = error.errors()  # type: ignore[attr-defined]
            problems = [(each["type"], list(each["loc"]), each["msg"]) for each in found]
            record.problems = [each for each in problems if self._spend(each)]
            record.args = [_Value(error.title)]  # type: ignore[attr-defined]
        record.cause = self._linked(error.__cause__, depth)
        if not error.__suppress_context__:
            record.context = self._linked(error.__context__, depth)
        self._open.discard(id(error))
        return record

    def _linked(self, error: BaseException | None, depth: int) -> _Record | None:
        if error is None or id(error) in self._open or depth >= DEEPEST or self._room <= 0:
            return None
        return self.record(error, depth + 1)

    def _value(self, held: Any, depth: int) -> _Value | None:
        if isinstance(held, BaseException):
            record = self._linked(held, depth)
            return _Value(error=record) if record else None
        with contextlib.suppress(Exception):  # a live object may raise anything
            value = _data(held) or _stand_in(held)
            return value if value and self._spend(value) else None
        return None


def _cut(argument: object) -> _Value:
    return _Value(storable(argument[:200]) if isinstance(argument, str) else None)


def _is_validation_error(cls: type) -> bool:
    return cls.__name__ == "ValidationError" and hasattr(cls, "from_exception_data")


def _attributes(holder: object) -> Iterator[tuple[str, Any]]:
    """What an object holds in its dict and its slots. Properties are not run."""
    for name, held in list(getattr(holder, "__dict__", {}).items()):
        if name != _ORIGIN:
            yield name, held
    for cls in type(holder).__mro__:
        for name, slot in vars(cls).items():
            if isinstance(slot, types.MemberDescriptorType) and not name.startswith("__"):
                held = getattr(holder, name, None)
                # To OSError, a filename of None is not the same as none at all.
                unset = held is None and cls.__module__ == "builtins"
                if cls is not BaseExceptionGroup and hasattr(holder, name) and not unset:
                    yield name, held


def _data(held: Any) -> _Value | None:
    """A value that JSON can hold, less any headers in it."""
    if isinstance(held, str) and type(held) is str:
        return _Value(storable(held))
    parts = list(within(held))
    if any(map(is_secret, parts)):
        return None
    names = (declared(type(part)) or getattr(part, "_fields", ()) for part in parts)
    if any(map(_HEADERS.search, itertools.chain.from_iterable(names))):
        return None
    held = _without_headers(held)
    try:
        json = to_json(held, "", Limits(), to_rebuild=True)
        shape = codec_for(Any).study(held, json, "", lambda place: None)[0].shape
    except ValueError:
        return None
    return _Value(from_json(json), shape)


def _without_headers(held: Any) -> Any:
    if type(held) in (list, tuple):
        return type(held)(map(_without_headers, held))
    if isinstance(held, dict):
        kept = (key for key in held if not _HEADERS.search(str(key)))
        return {key: _without_headers(held[key]) for key in kept}
    return held


def _stand_in(held: Any) -> _Value | None:
    if isinstance(held, StandIn):
        value: _Value = vars(held)["__value__"]
        return value
    if isinstance(held, dict | list | tuple | set | float | int) or is_secret(held):
        return None
    fields = {
        name: storable(field) if isinstance(field, str) else field
        for name, field in _attributes(held)
        if not (name.startswith("_") or _HEADERS.search(name) or _CREDENTIALS.search(name))
        and (type(field) in SCALARS or isinstance(field, int))
        and len(str(field)) <= LONGEST_MESSAGE
    }
    lacks = [name for name in dir(held) if name not in fields and not name.startswith("__")]
    name = name_of(type(held)).replace(":", ".")
    return _Value(fields, live=name, lacks=lacks, false=not held)


def load_error(json: Json) -> BaseException:
    """The exception, as its own class or else its nearest base that this program has imported."""
    rebuilt: list[BaseException] = []
    rebuilt.append(_load(msgspec.json.decode(json, type=_Record), rebuilt))
    return rebuilt[0]


def _load(record: _Record, rebuilt: list[BaseException]) -> BaseException:
    args = tuple(_load_value(each, rebuilt) for each in record.args)
    if record.group:
        args = (*args, [_load(each, rebuilt) for each in record.group])
    error, exact = _instance(record, args)
    object.__setattr__(error, "args", args)  # it may be frozen
    for name, value in record.attributes.items():
        held = _load_value(value, rebuilt)
        try:
            object.__setattr__(error, name, held)
        except (AttributeError, TypeError):
            vars(error)[name] = held
    if not exact and _says(error) != record.message:
        object.__setattr__(error, "args", (record.message,))
    vars(error)[_ORIGIN] = _Origin(rebuilt, record.lacks if exact else None)
    for name, linked in (("__context__", record.context), ("__cause__", record.cause)):
        if linked:
            object.__setattr__(error, name, _load(linked, rebuilt))
    return error


def _says(error: BaseException) -> str | None:
    with contextlib.suppress(Exception):
        return str(error)
    return None


def _instance(record: _Record, args: tuple[Any, ...]) -> tuple[BaseException, bool]:
    """An empty exception, and whether it is of the recorded class. No `__init__` is run."""
    for index, name in enumerate(record.classes):
        cls: Any = find(name, BaseException)
        if cls is None:
            continue
        if _is_validation_error(cls) and args:
            return _validation_error(cls, args[0], record), index == 0
        for maker in cls.__mro__:
            if maker.__module__ == "builtins" or maker is cls:
                with contextlib.suppress(Exception):
                    made = maker.__new__(cls, *(args if record.group else ()))
                    if isinstance(made, cls):
                        return made, index == 0
    return Exception(), False


def _validation_error(cls: Any, title: str, record: _Record) -> BaseException:
    from pydantic_core import PydanticCustomError

    problems = [
        {"type": PydanticCustomError(kind, message), "loc": tuple(place), "input": None}
        for kind, place, message in record.problems
    ]
    error: BaseException = cls.from_exception_data(title, problems)
    return error


def _load_value(value: _Value, rebuilt: list[BaseException]) -> Any:
    if value.error:
        return _load(value.error, rebuilt)
    if value.live:
        return StandIn(value, _Origin(rebuilt, value.lacks))
    try:
        return codec_for(Any).load(Json(msgspec.json.encode(value.json)), value.shape)
    except ValueError:
        return value.json


def lacking_from(error: BaseException) -> BaseException | None:
    """The rebuilt exception, if `error` comes of asking it for something that the record lacks."""
    for each in held_by(error):
        if isinstance(each, AttributeError) and isinstance(each.obj, BaseException | StandIn):
            origin: _Origin | None = vars(each.obj).get(_ORIGIN)
            if origin and (origin.lacks is None or each.name in origin.lacks):
                return origin.rebuilt[0]
    return None
