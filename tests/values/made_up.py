"""Made-up types, and values of them. A seed gives the same class names in any process."""

import collections
import dataclasses
import enum
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar, Union
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
from typing_extensions import TypedDict

T = TypeVar("T")
PARIS = ZoneInfo("Europe/Paris")
SECRET = "hunter2"


class Colour(enum.Enum):
    RED = "red"


class Size(enum.StrEnum):
    BIG = "big"


class Level(enum.IntEnum):
    LOW = 1


@dataclasses.dataclass
class Page(Generic[T]):
    item: T


KEYS = {
    str: ["", "a", "1", "2030-01-02", "aGk="],
    int: [0, 1, -(10**20)],
    date: [date(2030, 1, 2)],
    UUID: [UUID(int=7)],
    Colour: [Colour.RED],
    Size: [Size.BIG],
    Level: [Level.LOW],
}
LEAVES = KEYS | {
    float: [1.0, -2.5],
    bool: [True, False],
    type(None): [None],
    bytes: [b"", b"hi", b"\x89PNG"],
    Decimal: [Decimal("1.10")],
    timedelta: [timedelta(days=1, microseconds=5)],
    time: [time(1, 2)],
    Path: [Path("a/b")],
    Literal["a", 1]: ["a", 1],
    pydantic.SecretStr: [pydantic.SecretStr(SECRET)],
    datetime: [
        datetime(2030, 1, 2),
        datetime(2030, 1, 2, tzinfo=UTC),
        datetime(2030, 1, 2, tzinfo=timezone(timedelta(hours=-3))),
        datetime(2030, 6, 2, tzinfo=PARIS),
        datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=PARIS),
    ],
}


def class_name(rng):
    return f"Made{rng.getrandbits(48)}"


def record_class(rng, library, fields, base):
    name, bases = class_name(rng), (base,) if base else ()
    match library:
        case "dataclass":
            return dataclasses.make_dataclass(name, fields.items(), bases=bases)
        case "attrs":
            made = {name: attrs.field(type=kind) for name, kind in fields.items()}
            return attrs.make_class(name, made, bases or (object,), slots=True, frozen=True)
        case "msgspec":
            return msgspec.defstruct(name, fields.items(), bases=bases or None, rename="upper")
    config = {} if base else {"__config__": {"arbitrary_types_allowed": True}}
    required = {name: (kind, ...) for name, kind in fields.items()}
    return pydantic.create_model(name, __base__=base, **config, **required)


def made_up(rng, depth):
    """An annotation, and a function that makes values of it."""
    kinds = "leaf list tuple set dict union any generic named typed record record subclass subclass"
    kind = rng.choice(kinds.split()) if depth else "leaf"
    if kind == "leaf":
        leaf = rng.choice(list(LEAVES))
        return leaf, lambda: rng.choice(LEAVES[leaf])
    (a, make_a), (b, make_b) = made_up(rng, depth - 1), made_up(rng, rng.randrange(depth))
    key = rng.choice(list(KEYS))
    match kind:
        case "list":
            cls = rng.choice([list, list, collections.deque])
            return cls[a], lambda: cls(make_a() for _ in range(rng.randrange(3)))
        case "tuple":
            return tuple[a, b], lambda: (make_a(), make_b())
        case "set":
            cls = rng.choice([set, frozenset])
            return cls[key], lambda: cls(KEYS[key])
        case "dict":
            cls = rng.choice([dict, dict, collections.OrderedDict])
            return dict[key, a], lambda: cls((each, make_a()) for each in KEYS[key][:2])
        case "union":
            return Union[a, b], lambda: rng.choice([make_a, make_b])()  # noqa: UP007
        case "any":
            return rng.choice([Any, T]), make_a
        case "generic":
            return Page[a], lambda: Page(make_a())
        case "named":
            cls = NamedTuple(class_name(rng), [("a", a), ("b", b)])  # noqa: UP014
            return cls, lambda: cls(make_a(), make_b())
        case "typed":
            cls = TypedDict(class_name(rng), {"a": a, "b": b})  # noqa: UP013
            return cls, lambda: {"b": make_b(), "a": make_a()}
    library = rng.choice(["dataclass", "attrs", "msgspec", "pydantic"])
    base = record_class(rng, library, {"a": a}, None)
    sub = record_class(rng, library, {"b": b}, base)
    return (base if kind == "subclass" else sub), lambda: sub(a=make_a(), b=make_b())


def spelled(value):
    """Text that is the same only for equal values of the same classes."""
    match value:
        case dict():
            parts = sorted(f"{spelled(key)}: {spelled(item)}" for key, item in value.items())
        case set() | frozenset():
            parts = sorted(map(spelled, value))
        case list() | tuple() | collections.deque():
            parts = list(map(spelled, value))
        case datetime():
            parts = [value.isoformat(), getattr(value.tzinfo, "key", None)]
        case pydantic.SecretStr():
            parts = [value.get_secret_value()]
        case _ if isinstance(value, Page) or type(value).__name__.startswith("Made"):
            parts = [spelled(getattr(value, name, ...)) for name in ("a", "b", "item")]
        case _:
            parts = [repr(value)]
    return f"{type(value).__name__}({', '.join(map(str, parts))})"


def cases(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        try:
            annotation, make = made_up(rng, rng.randint(1, 3))
            yield seed, annotation, make()
        except (pydantic.PydanticUserError, pydantic.ValidationError):  # it will not hold these
            continue
