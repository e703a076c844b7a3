"""A mapping that is never changed, and is cheap to extend, so that a fold takes linear time."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from rpds import HashTrieMap

K = TypeVar("K")
V = TypeVar("V")


class Map(Mapping[K, V]):
    """Like a `dict`, it keeps its keys in the order in which they first came."""

    __slots__ = ("_added", "_entries")

    def __init__(self, entries: "HashTrieMap[K, tuple[int, V]]", added: int) -> None:
        self._entries = entries
        self._added = added

    def __getitem__(self, key: K) -> V:
        return self._entries[key][1]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[K]:
        if len(self._entries) < 2:
            return iter(self._entries)
        return iter(sorted(self._entries, key=self._entries.__getitem__))  # no two share a place

    def __repr__(self) -> str:
        return repr(dict(self))

    def set(self, key: K, value: V) -> "Map[K, V]":
        place, _ = self._entries.get(key) or (self._added, None)
        return Map(self._entries.insert(key, (place, value)), self._added + 1)

    def without(self, key: K) -> "Map[K, V]":
        return Map(self._entries.remove(key), self._added) if key in self._entries else self


EMPTY: Map[Any, Any] = Map(HashTrieMap(), 0)
