"""What steps change in a run's context, so that a replay, which skips them, can change it too."""

import dataclasses
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs
import pydantic

from .._agents import plain_data

# When, a path of attributes, keys and indexes, and the new value, unless that part has gone.
Change: TypeAlias = list[Any]


class _Seen(NamedTuple):
    value: object
    parts: "dict[Any, _Seen] | None"
    data: object = None  # of a value with no parts


class Changes:
    """Only the part that changed is recorded, so a list that grows costs the log its new items."""

    def __init__(self, context: object, outer: "Changes | None") -> None:
        """`outer` is of a run that holds this one, and has the same context."""
        self.context = context
        self._seen = _look(context)
        self._is_inner = outer is not None
        self._changed_at: dict[tuple[Any, ...], float] = outer._changed_at if outer else {}

    def take(self) -> list[Change]:
        """Since the last step ended, whoever made them: steps that overlap cannot be told apart."""
        before, self._seen = self._seen, _look(self.context)
        now, found = time.time(), list(_between(before, self._seen, []))
        self._changed_at |= {tuple(path): now for path, *_ in found}
        return [[now, *each] for each in found]

    def apply(self, changes: list[Change]) -> None:
        for at, path, *value in changes:
            # A sub-agent is replayed after its tool's siblings, whose changes may be newer.
            places = [tuple(path[: n + 1]) for n in range(len(path))]
            if self._is_inner and any(self._changed_at.get(each, at) > at for each in places):
                continue
            self._changed_at[places[-1]] = at
            holder: Any = self.context
            for key in path[:-1]:
                holder = holder[key] if isinstance(holder, dict | list) else getattr(holder, key)
            (_put if value else _remove)(holder, path[-1], *value)
        self._seen = _look(self.context)


def _look(value: Any, within: tuple[int, ...] = ()) -> _Seen:
    if id(value) in within or (parts := _parts(value, is_context=not within)) is None:
        return _Seen(value, None, plain_data(value))
    within = (*within, id(value))
    return _Seen(value, {key: _look(each, within) for key, each in parts.items()})


def _parts(value: Any, is_context: bool) -> dict[Any, Any] | None:
    """Below the context itself, an object that is no record is a client or the like."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return dict(enumerate(value))
    if isinstance(value, set):
        return dict.fromkeys(value)
    if isinstance(value, pydantic.BaseModel):
        return dict(value)
    if attrs.has(kind := type(value)):
        names = list(attrs.fields_dict(kind))
    elif dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif is_context:
        names = list(getattr(value, "__dict__", ()))
    else:
        return None
    return {name: getattr(value, name, None) for name in names if not name.startswith("_")}


def _between(old: _Seen, new: _Seen, path: list[Any]) -> Iterator[Change]:
    if old.parts is None or new.parts is None or old.value is not new.value:
        if _data(old) != _data(new):
            yield [path, new.value]
        return
    for key in reversed(old.parts):
        if key not in new.parts:
            yield [[*path, key]]
    for key, part in new.parts.items():
        if key in old.parts:
            yield from _between(old.parts[key], part, [*path, key])
        else:
            yield [[*path, key], part.value]


def _data(seen: _Seen) -> object:
    parts = seen.parts or {}
    return type(seen.value), seen.data, {key: _data(each) for key, each in parts.items()}


# A sub-agent's steps and the tool that holds them record the same changes, so these may repeat.


def _put(holder: Any, key: Any, value: object) -> None:
    if isinstance(holder, list):
        holder.extend([None] * (key + 1 - len(holder)))
    if isinstance(holder, dict | list):
        holder[key] = value
    elif isinstance(holder, set):
        holder.add(key)
    else:
        setattr(holder, key, value)


def _remove(holder: Any, key: Any) -> None:
    if isinstance(holder, list):
        del holder[key:]
    elif isinstance(holder, set):
        holder.discard(key)
    else:
        (holder if isinstance(holder, dict) else vars(holder)).pop(key, None)
