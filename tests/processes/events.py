"""Reading a log without a board, which would act on what it finds."""

import contextlib
import json
import sqlite3


def query(log, sql, *parameters):
    with contextlib.closing(sqlite3.connect(f"file:{log}?mode=ro", uri=True)) as connection:
        return connection.execute(sql, parameters).fetchall()


def events(log, task):
    rows = query(log, "SELECT data FROM events WHERE task = ? ORDER BY seq", task)
    return [json.loads(data) for (data,) in rows]


def kinds(log, task):
    return [event["kind"] for event in events(log, task)]


def interruptions(log, task):
    return [event["cause"] for event in events(log, task) if event["kind"] == "interrupted"]
