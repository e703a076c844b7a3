"""The statements that write. Each function runs in a transaction that `Log` has begun."""

import functools
import itertools
import operator
import sqlite3
from collections.abc import Collection, Sequence
from typing import Any

from callboard_statemachine import events as e
from callboard_statemachine.events import Record
from callboard_statemachine.outlines import LARGE
from callboard_statemachine.state import State

from ..queries import NEWEST_WITH_KEY, REPLACING
from ..rows import INDEX_COLUMNS, index_row, key_of, outline_rows, queued_row, round_rows, row_of
from ..store import Append, Cursor, Key
from .reader import json_list, sql_of

_INSERT_EVENTS = "INSERT INTO events (task, seq, at, by, kind, data, checksum)"
_EVENT = "?, ?, ?, ?, ?, CAST(? AS TEXT), ?"
_IN_LIST = "IN (SELECT value FROM json_each(?))"
_data_of = operator.itemgetter(5)  # of an event's row

# Statements for many rows, each with what stands at its `{}` for one row.
_HEADS = "SELECT {}", "(SELECT max(seq) FROM events WHERE task = ?)"
_EVENTS = f"{_INSERT_EVENTS} VALUES {{}}", f"({_EVENT})"
_OUTLINES = "INSERT INTO outlines VALUES {}", "(?, ?, CAST(? AS TEXT), ?)"
_ROUNDS = "INSERT INTO rounds VALUES {}", "(?, ?, ?, ?)"
_TASKS = (
    "INSERT INTO tasks VALUES {} ON CONFLICT (id) DO UPDATE SET"
    " updated_at = excluded.updated_at, seq = excluded.seq, status = excluded.status,"
    " holder = excluded.holder, cancelling = excluded.cancelling, due_at = excluded.due_at,"
    " expires_at = excluded.expires_at, parent = excluded.parent",
    f"({', '.join('?' * len(INDEX_COLUMNS))})",
)
# For events that change no other column. It leaves the indexes alone, and takes a quarter as long.
_MOVED_ON = (
    "UPDATE tasks SET (seq, updated_at) = (SELECT seq, at FROM events WHERE task = tasks.id"
    " ORDER BY events.seq DESC LIMIT 1) WHERE id IN ({})",
    "?",
)
_ONLY_MOVE_ON = frozenset(
    {e.StepBegun, e.StepRecorded, e.ChildStarted, e.Joined, e.StatusSet, e.Emitted, e.Published}
)
_QUEUED = (
    "INSERT INTO queued VALUES {} ON CONFLICT (task) DO UPDATE SET admitted = excluded.admitted"
    " WHERE admitted != excluded.admitted",
    "(?, ?, ?, ?, ?, ?)",
)


def append(
    db: sqlite3.Connection, appends: Sequence[Append], cursors: Sequence[Cursor]
) -> tuple[set[str], range]:
    """Returns who lost, and the positions of the new events."""
    moved, losers = set[str](), set[str]()
    for cursor in cursors:
        (moved if _move(db, cursor) else losers).add(cursor.name)
    heads, _ = _execute(db, _HEADS, [(each.state.id,) for each in appends])
    keys: set[Key] = set()
    changed: list[State] = []
    moved_on: list[tuple[str]] = []
    events: list[Record] = []
    for each, head in zip(appends, heads, strict=True):
        state, expected = each.state, each.after
        if (
            (each.under is not None and each.under not in moved)
            or (head or 0) != expected
            or (not expected and not each.is_copy and _has_lost(db, key_of(state), keys))
        ):
            losers.add(state.id)
            continue
        events += each.records
        for record in each.records:
            if type(record.event) not in _ONLY_MOVE_ON:
                changed.append(state)
                break
        else:
            moved_on.append((state.id,))
    if changed:
        _index(db, changed)
        _execute(db, _ROUNDS, round_rows(events))
    last = _insert_events(db, events)
    _execute(db, _MOVED_ON, moved_on)
    return losers, range(last + 1 - len(events), last + 1)


def remove(db: sqlite3.Connection, tasks: Collection[str]) -> int:
    # The events have the last word on whether a task has ended, not the index.
    [ended] = db.execute(
        "SELECT json_group_array(value) FROM json_each(?) WHERE"
        " (SELECT kind FROM events WHERE task = value ORDER BY seq DESC LIMIT 1)"
        " IN ('completed', 'failed', 'cancelled')",
        [json_list(tasks)],
    ).fetchone()
    removed = db.execute(f"DELETE FROM tasks WHERE id {_IN_LIST}", [ended]).rowcount
    for table in "events", "outlines", "rounds":
        db.execute(f"DELETE FROM {table} WHERE task {_IN_LIST}", [ended])
    return removed


def trim(db: sqlite3.Connection, rounds: Collection[tuple[str, int]]) -> None:
    """Remove what came before each of these events. They have the last word, not the index."""
    for task, seq in dict(sorted(rounds)).items():
        kind = db.execute("SELECT kind FROM events WHERE task = ? AND seq = ?", [task, seq])
        for table in ("events", "outlines") if kind.fetchall() == [("continued",)] else ():
            db.execute(f"DELETE FROM {table} WHERE task = ? AND seq < ?", [task, seq])
        db.execute("DELETE FROM rounds WHERE task = ? AND seq <= ?", [task, seq])


def reindex(db: sqlite3.Connection, state: State, records: Sequence[Record]) -> None:
    """Make a task's rows in the indexes anew, given all its events. A blank state has none."""
    db.execute("DELETE FROM rounds WHERE task = ?", [state.id])
    _execute(db, _ROUNDS, round_rows(records))
    db.execute("DELETE FROM tasks WHERE id = ?", [state.id])
    db.execute("DELETE FROM queued WHERE task = ?", [state.id])
    _index(db, [state] if state.seq else [])


def _move(db: sqlite3.Connection, cursor: Cursor) -> bool:
    sql = (
        "INSERT OR REPLACE INTO cursors SELECT :name, :version, :value"
        " WHERE coalesce((SELECT version FROM cursors WHERE name = :name), 0) = :version - 1"
    )
    return db.execute(sql, cursor._asdict()).rowcount > 0


def _has_lost(db: sqlite3.Connection, key: Key | None, in_group: set[Key]) -> bool:
    """Whether a new task's key is no longer as its starter found it."""
    if key is None or key in in_group:
        return key is not None
    in_group.add(key)
    names = key._asdict()
    newest = [] if key.key is None else db.execute(sql_of(NEWEST_WITH_KEY), names).fetchall()
    if newest and newest != [(key.replaces,)]:
        return True
    gone_or_taken = (
        "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM tasks WHERE id = :replaces)"
        f" OR EXISTS ({sql_of(REPLACING)})"
    )
    return key.replaces is not None and bool(db.execute(gone_or_taken, names).fetchall())


def _index(db: sqlite3.Connection, states: list[State]) -> None:
    _execute(db, _TASKS, list(map(index_row, states)))
    if queued := [state for state in states if state.spec.queue is not None]:
        _execute(db, _QUEUED, list(filter(None, map(queued_row, queued))))
        if ended := [state.id for state in queued if not state.live]:
            db.execute(f"DELETE FROM queued WHERE task {_IN_LIST}", [json_list(ended)])


def _insert_events(db: sqlite3.Connection, events: list[Record]) -> int:
    """Returns the last one's position."""
    rows = list(map(row_of, events))
    longest = max(map(len, map(_data_of, rows)), default=0)
    if longest <= LARGE or not (outlines := outline_rows(events)):
        return _execute(db, _EVENTS, rows)[1]
    _execute(db, _OUTLINES, outlines)
    # A prepared statement keeps a copy of its last values, which must not be the large ones.
    for row in *rows, (None,) * 7:
        sql = f"{_INSERT_EVENTS} SELECT {_EVENT} WHERE ? IS NOT NULL"
        last = db.execute(sql, (*row, row[0])).lastrowid
    return last or 0


def _execute(
    db: sqlite3.Connection, statement: tuple[str, str], rows: Sequence[Sequence[object]]
) -> tuple[list[Any], int]:
    """Returns the values that it selects, and the position of the last row that it inserts."""
    # Each statement gives up the GIL, and beside a busy thread takes 5 ms to win it back. So rows
    # go many to a statement, in a few sizes that stay prepared.
    start, count, found, last = 0, len(rows), list[Any](), 0
    while start < count:
        size = min(1 << (count - start).bit_length() - 1, 64)
        values = list(itertools.chain.from_iterable(rows[start : start + size]))
        cursor = db.execute(_with_rows(statement, size), values)
        found += cursor.fetchone() or ()  # now: should the next fail, this must not stay open
        start, last = start + size, cursor.lastrowid or 0
    return found, last


@functools.cache
def _with_rows(statement: tuple[str, str], count: int) -> str:
    text, row = statement
    return text.format(", ".join([row] * count))
