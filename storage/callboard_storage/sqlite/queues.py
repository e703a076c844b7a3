"""Reading queues and cursors. Tasks that wait their turn are reached by seeks, never by a scan."""

import collections
import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any

from ..store import Cursor, InLine
from .reader import Reader, json_list


def cursor(reader: Reader, name: str) -> Cursor:
    rows = reader.rows("SELECT version, value FROM cursors WHERE name = ?", [name])
    return Cursor(name, *rows[0]) if rows else Cursor(name)


def admitted(reader: Reader, queue: str) -> dict[str, int]:
    sql = (
        "SELECT group_name, count(*) FROM queued INDEXED BY queued_admitted"
        " WHERE admitted AND queue = ? GROUP BY 1"
    )
    return dict(reader.rows(sql, [queue]))


class Line:
    """The tasks with one of some handlers that wait their turn in one queue."""

    def __init__(self, reader: Reader, queue: str, names: Collection[str]) -> None:
        self._reader = reader
        self._queue = queue
        self._names = json_list(names)

    def next(self, after: str, without: Collection[str], limit: int) -> list[InLine]:
        priority, full = math.inf, set(without)
        while found := self._seek("max", "priority", "priority < ?", priority):
            priority = found[0]
            groups = (group for group in self._groups(priority, after) if group not in full)
            if turns := list(itertools.islice(groups, limit)):
                return list(itertools.islice(self._in_turn(priority, turns), limit))
        return []

    def _groups(self, priority: float, after: str) -> Iterator[str]:
        """Each group once, beginning behind `after` and going round."""
        group = after
        while found := self._group(priority, ">", group):
            yield (group := found[0])
        found = self._group(priority, ">=", "")
        while found and found[0] <= after:
            yield found[0]
            found = self._group(priority, ">", found[0])

    def _group(self, priority: float, comparison: str, group: str) -> Any:
        where = f"priority = ? AND group_name {comparison} ?"
        return self._seek("min", "group_name", where, priority, group)

    def _in_turn(self, priority: float, groups: list[str]) -> Iterator[InLine]:
        turns = collections.deque((group, "") for group in groups)
        where = "priority = ? AND group_name = ? AND task > ?"
        while turns:
            group, last = turns.popleft()
            if found := self._seek("min", "task", where, priority, group, last):
                task, name = found
                yield InLine(task, name, group)
                turns.append((group, task))

    def _seek(self, end: str, column: str, where: str, *values: object) -> Any:
        """A column's `min` or `max`, and the handler that has it. None if nothing matches."""
        [found] = self._reader.rows(
            f"SELECT {end}((SELECT {end}({column}) FROM queued INDEXED BY queued_in_line"
            f" WHERE NOT admitted AND queue = ? AND name = value AND {where})), value"
            " FROM json_each(?)",
            [self._queue, *values, self._names],
        )
        return None if found[0] is None else found
