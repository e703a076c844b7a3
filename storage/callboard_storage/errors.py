"""What can be wrong with a log, and how SQLite's errors map onto that."""

import re
import sqlite3
from collections.abc import Iterable
from pathlib import Path

# What comes before a password. No message quotes what follows.
PASSWORD = re.compile(r"""(?i)(?:password|passwd|pwd)(?:\s*=|["']:)""")


class CallboardError(Exception):
    """The base of every error that Callboard raises."""


class LogError(CallboardError):
    """The log cannot be opened, read or written. The message names the file and the cause."""


class NoLog(LogError):
    """No board has written to this place yet."""


class LogDamaged(LogError):
    """Part of the log is unreadable, so trying again will not help."""


class WrongConnection(LogError):
    """An application's connection cannot write a task in its transaction. It is left unharmed."""


def explain(path: Path, error: sqlite3.Error | OSError, task: str | None = None) -> LogError:
    """The error to raise in place of SQLite's or the system's."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_NOTADB:
        return not_a_log(path)
    if code == sqlite3.SQLITE_CORRUPT:
        return damaged(path, error, task)
    if code == sqlite3.SQLITE_FULL:
        return LogError(f"{path} cannot be written: {error}. Free some space.")
    return LogError(f"{path} cannot be used: {error}.")


def not_a_log(path: Path) -> LogError:
    return LogError(f"{path} is not a Callboard log. Give the path of a log, or of a new file.")


def too_new(log: Path | str, format: int, known: int) -> LogError:
    return LogError(
        f"{log} was written by a newer Callboard (format {format}; this one reads up to {known})."
        " Upgrade to open it."
    )


def in_older_hands(log: Path | str, holders: Iterable[str]) -> LogError:
    processes = ", ".join(sorted({holder.partition("-")[0] for holder in holders}))
    return LogError(
        f"{log} is open in an older Callboard (process {processes}), so it cannot be upgraded to"
        " this one's format. Stop every such process first."
    )


def damaged(path: Path | str, cause: object, task: str | None = None) -> LogDamaged:
    where = "" if task is None else f" at task {task}"
    return LogDamaged(
        f"{path} is damaged{where}: {cause}. Run `callboard verify` on it, or restore a backup."
    )


def is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
