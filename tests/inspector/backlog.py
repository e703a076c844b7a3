"""A log with queues and schedules, written as a board would write them."""

import json
import time

from pydantic import SecretStr

from callboard._values.secrets import secrets_in
from callboard_statemachine import events as e
from callboard_statemachine.fold import fold
from callboard_storage.sqlite.log import Log
from callboard_storage.store import Append, Cursor

PASSWORD = "correct horse"


def write_backlog(path):
    """Three calls wait their turn, the oldest for ten minutes; one runs; one waits its time."""
    now, arguments = time.time(), e.Json(e.encode({"password": PASSWORD}))
    types = secrets_in({"password": SecretStr(PASSWORD)}, arguments)

    def task(id, name, queue, ago, *events, **spec):
        created = e.Created(name, arguments, None, 1e6, 1, queue=queue, types=types, **spec)
        records = [
            e.Record(id, seq, now - ago, "client", event)
            for seq, event in enumerate([created, *events], 1)
        ]
        return Append(records, fold(id, records))

    def schedule(name, handler, last, due):
        value = {"handler": handler, "cron": "0 2 * * *", "timezone": "Europe/Oslo", "task": None}
        ticks = {"since": last or 0, "last": last, "next": due}
        return Cursor(f"schedule:{name}", 1, json.dumps(value | ticks))

    admitted = e.Admitted("7-abc"), e.Started(1)
    tasks = [
        task("a1", "call", "vendor", 7200, *admitted),
        task("a2", "call", "vendor", 600),
        task("a3", "quote", "vendor", 300),
        task("a4", "call", "vendor", 5),
        task("a5", "call", "vendor", 9000, at=now + 9000),
        task("a6", "print", "printer", 60, *admitted),
    ]
    cursors = [
        schedule("nightly", "reconcile", None, 4_102_448_400),
        schedule("dropped", "call", 1_767_229_200, 1_767_315_600),
        Cursor("queue:vendor", 1, "{}"),
        Cursor("queues:declared", 1, '{"call": ["vendor"]}'),
    ]
    with Log(path) as log:
        assert not log.stage(tasks, cursors)
        log.commit()
    return path
