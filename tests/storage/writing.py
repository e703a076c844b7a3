"""Writing tasks to a log with no board: commands go through the table, and straight to disk."""

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Created
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from callboard_storage.store import Append

NOW = 1_000_000.0


def created(id, **spec):
    spec = {"name": "job", "arguments": NULL, "timeout": 60, "ttl": 10, "grace": 1, **spec}
    at_once = not (spec.get("queue") or spec.get("at"))
    return _append(State(id), c.Create(Created(**spec), start=at_once))


def then(append, command):
    return _append(append.state, command)


def _append(state, command):
    decision = decide(state, command, NOW, "test")
    assert decision.records, decision.row
    return Append(decision.records, decision.state)


def completed(append):
    return then(append, c.Complete(1, NULL))


def write(opened, *appends):
    """Commit appends together, and return the tasks that were left out."""
    losers = opened.stage(appends)
    opened.commit()
    return losers


def write_finished(opened, ids, **spec):
    appends = [created(id, **spec) for id in ids]
    write(opened, *appends)
    write(opened, *map(completed, appends))


async def append_finished(store, ids, **spec):
    appends = [created(id, **spec) for id in ids]
    assert await store.append(appends) == set()
    assert await store.append([completed(each) for each in appends]) == set()


def remove(opened, *ids):
    removed = opened.stage_removal(ids)
    opened.commit()
    return removed


def kinds(opened, id):
    return [record.event.kind() for record in opened.reader.records(id)]
