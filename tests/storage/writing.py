"""Writing tasks to a log with no board: commands go through the table, and straight to disk."""

from callboard_statemachine import commands as c
from callboard_statemachine.events import NULL, Created
from callboard_statemachine.state import State
from callboard_statemachine.table import decide

NOW = 1_000_000.0


def created(id, **spec):
    spec = {"name": "job", "arguments": NULL, "timeout": 60, "ttl": 10, "grace": 1, **spec}
    return decide(State(id), c.Create(Created(**spec), start=True), NOW, "test")


def then(decision, command):
    return decide(decision.state, command, NOW, "test")


def completed(decision):
    return then(decision, c.Complete(1, NULL))


def write(opened, *decisions):
    """Commit decisions together, and return the tasks that were left out."""
    losers = opened.stage(decisions)
    opened.commit()
    return losers


def write_finished(opened, ids, **spec):
    decisions = [created(id, **spec) for id in ids]
    write(opened, *decisions)
    write(opened, *map(completed, decisions))


def remove(opened, *ids):
    removed = opened.stage_removal(ids)
    opened.commit()
    return removed


def kinds(opened, id):
    return [record.event.kind() for record in opened.reader.records(id)]
