"""Refusing a value that is past a limit, before any of it is encoded."""

from collections.abc import Collection
from typing import Any

from ..config import Limits, exceeded
from .records import SEQUENCES, SETS, is_record, written_fields


def measure(value: object, what: str, limits: Limits) -> set[type]:
    """Raises `LimitExceeded` if a value's JSON is sure to be too large or to have no end.

    A part that is held twice is written twice, so forty small lists can make terabytes. Each part
    is therefore measured once, and counted wherever it is held. Returns the classes that it met,
    other than JSON's scalars.
    """
    sizes: dict[int, int] = {}  # by id; 0 while the part is being measured
    classes: set[type] = set()

    def least_size(parts: Collection[Any], depth: int) -> int:
        size = len(parts)
        for part in parts:
            if size > limits.value_size:
                break
            if (cls := type(part)) is str:
                size += len(part)
            elif cls is int:
                size += part.bit_length() >> 2
            elif cls is float:
                size += 2
            elif part is not None and cls is not bool:
                known = sizes.get(id(part))
                if known is None and depth <= 2 * limits.value_depth:  # a root model adds no level
                    classes.add(cls)
                    sizes[id(part)] = 0
                    known = sizes[id(part)] = 1 + inner_size(part, depth + 1)
                if not known:
                    fault = "holds itself" if known == 0 else "is nested too deeply"
                    raise exceeded(limits, "value_depth", f"{what} {fault}")
                size += known
        return size

    def inner_size(part: Any, depth: int) -> int:
        if isinstance(part, dict):
            return least_size(part, depth) + least_size(part.values(), depth)
        if isinstance(part, SEQUENCES + SETS):
            return least_size(part, depth)
        if is_record(type(part)):
            return least_size(written_fields(part), depth)
        return len(part) if isinstance(part, str | bytes | bytearray | memoryview) else 0

    if (size := least_size([value], 0) - 1) > limits.value_size:
        raise exceeded(limits, "value_size", f"{what} takes at least {size} bytes")
    return classes
