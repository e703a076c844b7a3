"""An exception into the log and back, so that a later attempt meets the first one's failure."""

import contextlib
import itertools
import re
import traceback
import types
from collections.abc import Iterator
from typing import Any

import msgspec

from callboard_statemachine.events import NULL, Json

from .._config import Limits
from .._errors import LimitExceeded
from .annotations import field_hints
from .classes import descendants, find, name_of
from .codec import ANY, Types
from .reading import from_json
from .records import SCALARS, fields_of, keeps_secret, layout_of, within
from .secrets import masked, secret_keys, with_secret_keys, without_inputs
from .shapes import Shape, without_own_json
from .text import errors_of, problems_in, storable
from .unset import Unset
from .writing import Survey, write

LARGEST = 64_000  # bytes in one record
LONGEST_MESSAGE = 4000
LONGEST_TRACEBACK = 8000  # a step may have many tries, and every replay loads them
DEEPEST = 8  # causes and groups within each other
MOST_PARTS = 500  # attributes of one object

_HEADERS = re.compile("header|hdrs|cookie|authorization", re.IGNORECASE)
_CREDENTIALS = re.compile("auth|token|secret|passw|key|credential|body", re.IGNORECASE)


class _Value(msgspec.Struct, omit_defaults=True):
    """An argument or attribute: a value, an exception, or what is kept of a live object."""

    json: Any = None
    shape: Shape | None = None
    error: "_Record | None" = None
    live: str | None = None  # its class; `json` then has its scalar fields
    false: bool = False
    unset: Unset = []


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
    traceback: str = ""  # for people to read, in the outermost record alone


class StandIn:
    """What the log has of a live object that an exception carried: its scalar fields."""

    def __init__(self, value: _Value) -> None:
        vars(self).update(value.json or {})
        vars(self)["__value__"] = value

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"{self!r} has no {name!r}. It comes from the task's log, which keeps little of a live"
            " or large object in an exception. Read it inside the step, and return what you need.",
            name=name,
            obj=self,
        )

    def __len__(self) -> Any:
        return self.__getattr__("items")

    def __getitem__(self, key: object) -> Any:
        return self.__getattr__("items")

    def __bool__(self) -> bool:
        return not vars(self)["__value__"].false

    def __repr__(self) -> str:
        return f"<recorded {vars(self)['__value__'].live}>"


def dump_error(error: BaseException, limits: Limits) -> Json:
    """A JSON object of bounded size, with a "type" and a "message" to show. This never raises."""
    room = min(LARGEST, limits.value_size)
    with contextlib.suppress(Exception):
        record = _Writer(room).record(error, 0)
        if len(msgspec.json.encode(record)) <= max(2 * room, 2 * LONGEST_MESSAGE):
            record.traceback = _traceback(error)[-min(room, LONGEST_TRACEBACK) :]
            return Json(msgspec.json.encode(record))
    return Json(msgspec.json.encode(_Writer(room).outline(error)))


def _traceback(error: BaseException | None) -> str:
    """Much as Python prints it, which would spell out a message of any length, and every member."""
    parts: list[str] = []
    with contextlib.suppress(Exception):
        while error is not None and len(parts) < 3:
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[-1]
            frames = "".join(traceback.format_tb(error.__traceback__, limit=-20))
            said = _Writer(2000).outline(error)
            last = f"{said.type}: {said.message}" if said.message else said.type
            parts.append(f"Traceback (most recent call last):\n{frames}{last}\n")
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    between = "\nDuring handling of the above exception, another exception occurred:\n\n"
    return storable(between.join(reversed(parts)))


class _Writer:
    """Writes what there is room for, the outermost exception first."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._effort = 2 * LARGEST  # bytes to look through, kept or not, since it holds the loop
        self._open: set[int] = set()

    def _is_small(self, value: object) -> bool:
        most = max(500, min(self._room, self._effort // 2))
        try:
            survey = Survey(value, "", Limits(value_size=most))
        except LimitExceeded:
            self._effort -= most // 4
            return False
        cost = survey.size * (1 if survey.is_plain else 8)  # its classes must be described too
        self._effort -= min(cost, most)
        return cost <= 2 * most

    def _spend(self, part: object) -> bool:
        if fits := (size := len(msgspec.json.encode(part))) <= self._room:
            self._room -= size
        return fits

    def outline(self, error: BaseException) -> _Record:
        cls, message = type(error), ""
        with contextlib.suppress(Exception):
            message = self._message(error)[: max(200, min(LONGEST_MESSAGE, self._room // 4))]
        name = f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
        return _Record(storable(name), storable(without_inputs(message)), _lineage(cls))

    def _message(self, error: Any) -> str:
        if _is_validation_error(type(error)):
            return f"Invalid {error.title}: {problems_in(error)}"
        if all(type(each) is str for each in error.args) or self._is_small(error.args):
            return str(error)
        shown = (each if type(each) is str else f"<{type(each).__name__}>" for each in error.args)
        return ", ".join(itertools.islice(shown, 20))  # `str` would spell out all of them

    def record(self, error: Any, depth: int) -> _Record:
        record = self.outline(error)
        self._room -= len(msgspec.json.encode(record))
        self._open.add(id(error))
        for name, held in itertools.islice(_attributes(error), MOST_PARTS):
            if not _HEADERS.search(name) and (value := self._value(held, depth)):
                keys = secret_keys(field_hints(type(error)).get(name, Any))
                record.attributes[name] = _hidden(value, keys) if keys and not value.live else value
            else:
                record.lacks.append(name)
        if isinstance(error, BaseExceptionGroup):
            record.args = [_Value(storable(error.message[:LONGEST_MESSAGE]))]
            # One of each class is always kept, so that every `except*` still finds its own.
            firsts = {id(each) for each in {type(e): e for e in error.exceptions[::-1]}.values()}
            for each in error.exceptions if depth < DEEPEST else ():
                if self._room > 0 or id(each) in firsts:
                    record.group.append(self.record(each, depth + 1))
        elif _is_validation_error(type(error)):
            record.args = [_Value(error.title)]
            problems = ((each["type"], list(each["loc"]), each["msg"]) for each in errors_of(error))
            record.problems = list(itertools.takewhile(self._spend, problems))
        else:
            record.args = [self._value(each, depth) or _cut(each) for each in error.args[:20]]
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
            value = (self._is_small(held) and _data(held)) or _stand_in(held)
            return value if value and self._spend(value) else None
        return None


def _lineage(cls: type) -> list[str]:
    return [storable(name_of(each)) for each in cls.__mro__ if issubclass(each, BaseException)][:-1]


def _hidden(value: _Value, keys: tuple[str, ...]) -> _Value:
    """The same value, with what lies under those keys only in its shape, which is never shown."""
    json, shape = Json(msgspec.json.encode(value.json)), value.shape or Shape()
    if shape.json is msgspec.UNSET:
        shape.json = value.json
    shown = from_json(masked(json, with_secret_keys(json, NULL, keys)))
    return msgspec.structs.replace(value, json=shown, shape=shape)


def _cut(argument: object) -> _Value:
    if isinstance(argument, str):
        return _Value(storable(argument[:200]))
    return _Value(live=name_of(type(argument)).replace(":", "."))


def _is_validation_error(cls: type) -> bool:
    return cls.__name__ == "ValidationError" and hasattr(cls, "from_exception_data")


def _attributes(holder: object) -> Iterator[tuple[str, Any]]:
    """What an object holds in its dict and its slots. Properties are not run."""
    yield from list(getattr(holder, "__dict__", {}).items())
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
    if type(held) is str:
        return _Value(storable(without_inputs(held)))
    held = _without_headers(held)
    for part in within(held):
        layout = layout_of(type(part))
        names = fields_of(part, layout) if layout else getattr(part, "_fields", ())
        for name in map(str, part if isinstance(part, dict) else names):
            if _HEADERS.search(name) or (layout and name[0] == "_" and _CREDENTIALS.search(name)):
                return None
    try:
        json, survey = write(held, "", Limits(), "shown")  # the shape has what is masked
        types, _ = ANY.study(held, json, survey, "", [])
    except ValueError:
        return None
    return _Value(from_json(json), types.shape, unset=types.unset)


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
    if isinstance(held, dict | list | tuple | set | float | int | str | bytes) or keeps_secret(
        type(held)
    ):
        return None
    fields = {
        name: storable(field) if isinstance(field, str) else field
        for name, field in itertools.islice(_attributes(held), MOST_PARTS)
        if not (name.startswith("_") or _HEADERS.search(name) or _CREDENTIALS.search(name))
        and (type(field) in SCALARS or isinstance(field, int))
        and len(str(field)) <= LONGEST_MESSAGE
    }
    name = name_of(type(held)).replace(":", ".")
    return _Value(fields, live=name, false=not held)


def shown_error(json: Json, *, typed: bool = False) -> Json:
    """A recorded exception without its values' shapes, which may hold secrets.

    With `typed`, it keeps those parts of them that hold none.
    """

    def strip(record: _Record) -> None:
        for value in (*record.args, *record.attributes.values()):
            value.shape = without_own_json(value.shape) if typed else None
            value.unset = value.unset if typed else []
        values = (value.error for value in (*record.args, *record.attributes.values()))
        for inner in filter(None, (*values, *record.group, record.cause, record.context)):
            strip(inner)

    if b'"shape"' not in bytes(json):
        return json
    strip(record := msgspec.json.decode(json, type=_Record))
    return Json(msgspec.json.encode(record))


def load_error(json: Json) -> BaseException:
    """The exception, as its own class or else its nearest base that this program has imported."""
    return _load(msgspec.json.decode(json, type=_Record))


def _load(record: _Record) -> BaseException:
    args = tuple(_load_value(each) for each in record.args)
    if record.group:
        args = (*args, [_load(each) for each in record.group])
    error, exact = _instance(record, args)
    object.__setattr__(error, "args", args)  # it may be frozen
    for name, value in record.attributes.items():
        held = _load_value(value)
        try:
            object.__setattr__(error, name, held)
        except (AttributeError, TypeError):
            vars(error)[name] = held
    if not exact and _says(error) != record.message:
        object.__setattr__(error, "args", (record.message,))
    for name in record.lacks:
        if hasattr(type(error), name) and name not in dir(BaseException):
            # The class's default would pass for the real value.
            vars(error)[name] = StandIn(_Value(live=name))
    if record.lacks:
        note = f"This exception comes from the task's log, which lacks: {', '.join(record.lacks)}."
        vars(error)["__notes__"] = list(dict.fromkeys([*vars(error).get("__notes__", ()), note]))
    for name, linked in (("__context__", record.context), ("__cause__", record.cause)):
        if linked:
            object.__setattr__(error, name, _load(linked))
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
        if name in record.classes[index + 1 :]:  # it took a base's name, as pydantic-ai's errors do
            alike = (each for each in descendants(cls) if _lineage(each) == record.classes[index:])
            cls = next(alike, cls)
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


def _load_value(value: _Value) -> Any:
    if value.error:
        return _load(value.error)
    if value.live:
        return StandIn(value)
    try:
        types = Types(value.shape, unset=value.unset)
        return ANY.load(Json(msgspec.json.encode(value.json)), types)
    except ValueError:
        return value.json
