"""Putting a pinned log where a test can open it."""

import re
import shutil
from pathlib import Path

import psycopg

HERE = Path(__file__).parent


def restore(name, log):
    """`log` is a path, or a URL that ends with its schema. It is returned."""
    if isinstance(log, Path):
        return shutil.copy(HERE / f"{name}.db", log)
    server, _, schema = log.partition("?schema=")
    dump = (HERE / f"{name}.sql").read_text("utf-8").replace("pinned_log", schema)
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(re.sub(r"(?m)^\\(un)?restrict .*", "", dump))  # which only psql knows
    return f"{log}&lease=1"
