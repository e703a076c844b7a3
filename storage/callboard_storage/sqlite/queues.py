"""Whose turn it is in a queue. Tasks that wait are reached by seeks, never by a scan."""

import collections
import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any

from ..store import InLine
from .reader import Reader, json_list

# If so many priorities in a row have only full groups, it asks each group for its highest instead.
MOST_PASSED = 4

_OF_HANDLER = """FROM queued INDEXED BY queued_by_group
    WHERE NOT admitted AND queue = :queue AND name = handler"""
_HIGHEST_BY_GROUP = f"""
WITH RECURSIVE handlers (handler) AS (SELECT value FROM json_each(:names)),
seen (handler, known) AS (
    SELECT handler, (SELECT min(group_name) {_OF_HANDLER}) FROM handlers
    UNION ALL SELECT handler, (SELECT min(group_name) {_OF_HANDLER} AND group_name > known)
    FROM seen WHERE known IS NOT NULL
)
SELECT max((
    SELECT max(priority) {_OF_HANDLER} AND group_name = known
    AND task NOT IN (SELECT value FROM json_each(:damaged))
)) FROM seen WHERE known NOT IN (SELECT value FROM json_each(:full))"""


class Line:
    """The tasks with one of some handlers that wait their turn in one queue."""

    def __init__(
        self, reader: Reader, queue: str, names: Collection[str], damaged: Collection[str] = ()
    ) -> None:
        self._reader = reader
        self._queue = queue
        self._names = json_list(names)
        self._damaged = json_list(damaged)

    def next(self, after: str, without: Collection[str], limit: int) -> list[InLine]:
        full = set(without)
        for priority in self._priorities(full):
            groups = (group for group in self._groups(priority, after) if group not in full)
            if turns := list(itertools.islice(groups, limit)):
                return list(itertools.islice(self._in_turn(priority, turns), limit))
        return []

    def _priorities(self, full: Collection[str]) -> Iterator[float]:
        priority = math.inf
        for _ in range(MOST_PASSED):
            if (priority := self._seek("max", "priority", "priority < ?", priority)) is None:
                return
            yield priority
        given = {"queue": self._queue, "names": self._names, "damaged": self._damaged}
        [[highest]] = self._reader.rows(_HIGHEST_BY_GROUP, given | {"full": json_list(full)})
        if highest is not None:
            yield highest

    def _groups(self, priority: float, after: str) -> Iterator[str]:
        """Each group once, beginning behind `after` and going round."""
        group = after
        while (group := self._group(priority, ">", group)) is not None:
            yield group
        group = self._group(priority, ">=", "")
        while group is not None and group <= after:
            yield group
            group = self._group(priority, ">", group)

    def _group(self, priority: float, comparison: str, group: str) -> Any:
        where = f"priority = ? AND group_name {comparison} ?"
        return self._seek("min", "group_name", where, priority, group)

    def _in_turn(self, priority: float, groups: list[str]) -> Iterator[InLine]:
        turns = collections.deque((group, "") for group in groups)
        where = "priority = ? AND group_name = ? AND task > ?"
        while turns:
            group, last = turns.popleft()
            if task := self._seek("min", "task", where, priority, group, last):
                yield InLine(task, group)
                turns.append((group, task))

    def _seek(self, end: str, column: str, where: str, *values: object) -> Any:
        """A column's `min` or `max`. None if nothing matches."""
        [[found]] = self._reader.rows(
            f"SELECT {end}((SELECT {end}({column}) FROM queued INDEXED BY queued_in_line"
            f" WHERE NOT admitted AND queue = ? AND name = value AND {where}"
            " AND task NOT IN (SELECT value FROM json_each(?)))) FROM json_each(?)",
            [self._queue, *values, self._damaged, self._names],
        )
        return found
