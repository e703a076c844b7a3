"""A mapping that is never changed, and is cheap to extend, so that a fold takes linear time."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, overload

from rpds import HashTrieMap, List

K = TypeVar("K")
V = TypeVar("V")
D = TypeVar("D")


class Map(Mapping[K, V]):
    """Like a `dict`, it keeps its keys in the order in which they first came.

    `EMPTY` is the only empty one, which is quicker to ask than its length.
    """

    __slots__ = ("_added", "_entries", "_oldest")

    def __init__(
        self, entries: "HashTrieMap[K, tuple[int, V]]", added: int, oldest: "List[tuple[int, K]]"
    ) -> None:
        self._entries = entries
        self._added = added
        self._oldest = oldest  # the places and keys that `first` last sorted, some of them gone

    def __getitem__(self, key: K) -> V:
        return self._entries[key][1]

    @overload
    def get(self, key: K, /) -> V | None: ...

    @overload
    def get(self, key: K, /, default: V | D) -> V | D: ...

    def get(self, key: K, /, default: Any = None) -> Any:
        found = self._entries.get(key)  # quicker than the exception that `Mapping` would catch
        return default if found is None else found[1]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[K]:
        if len(self._entries) < 2:
            return iter(self._entries)
        return (key for key, _ in self._sorted())

    def in_order(self) -> list[tuple[K, V]]:
        """Its items, with no look-up for each."""
        return [(key, value) for key, (_, value) in self._sorted()]

    def _sorted(self) -> list[tuple[K, tuple[int, V]]]:
        # Its iterators make a new trie at each step. What it gives pickle takes a fifth as long.
        reduced: Any = self._entries.__reduce__()
        return sorted(reduced[1][0], key=operator.itemgetter(1))  # no two share a place

    def __repr__(self) -> str:
        return repr(dict(self))

    def first(self) -> K:
        """New keys come last, so one sort serves every later map until its keys have gone."""
        if len(entries := self._entries) == 1:
            return next(iter(entries))
        for place, key in (oldest := self._oldest):
            if key in entries and entries[key][0] == place:
                break
            oldest = oldest.drop_first()
        else:
            oldest = List([(place, key) for key, (place, _) in self._sorted()])
        self._oldest = oldest
        return next(iter(oldest))[1]

    def set(self, key: K, value: V) -> "Map[K, V]":
        entries, added = self._entries, self._added
        place = found[0] if (found := entries.get(key)) else added
        return Map(entries.insert(key, (place, value)), added + 1, self._oldest)

    def without(self, key: K) -> "Map[K, V]":
        if key not in self._entries:
            return self
        rest = self._entries.remove(key)
        return Map(rest, self._added, self._oldest) if rest else EMPTY


EMPTY: Map[Any, Any] = Map(HashTrieMap(), 0, List())
