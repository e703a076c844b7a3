"""All that the tests of a board need from inside it. The tests themselves use public names."""

import collections
import functools
import gc
import re
import sqlite3
import types
import uuid
from contextlib import closing

import attrs

from callboard import _config as config
from callboard._api.board import parts_of, setup_of
from callboard._debug.settling import Settler
from callboard._engine import states
from callboard._engine.dispatch import recovery
from callboard._engine.dispatch.cron import Cron
from callboard._engine.loops import collector as collector
from callboard._engine.router import Envelope
from callboard._engine.world import Timing
from callboard_statemachine.commands import Create
from callboard_statemachine.events import NULL, Created
from callboard_statemachine.state import State
from callboard_statemachine.table import decide
from callboard_storage.locations import Url, locate
from callboard_storage.sqlite.log import PRUNE_BYTES as PRUNE_BYTES
from callboard_storage.sqlite.log import WAL_SIZE_LIMIT as WAL_SIZE_LIMIT
from callboard_storage.sqlite.log import Log as Log
from callboard_storage.sqlite.store import SQLiteStore
from callboard_storage.store import Append

# Figures that the manual states.
CACHED_TASKS = states.CACHED_TASKS
DEFAULT_TIMEOUT = config.DEFAULT_TIMEOUT
PRUNE_EVENTS = recovery.PRUNE_EVENTS

poll_interval = config.poll_interval


def in_world(board, *, timing=None, **world):
    """Hand a closed board its own `now`, `open_store`, or some fields of `Timing`."""
    setup = setup_of(board)
    setup.world = attrs.evolve(setup.world, timing=Timing(**timing or {}), **world)
    return board


def is_url(log):
    return isinstance(locate(log), Url)


def sqlite_opener(open_log):
    return functools.partial(SQLiteStore.open, open_log=open_log, hints=True)


def schedule_of(cron, timezone):
    return Cron.of(cron, timezone)


def pretend_terminal(monkeypatch):
    """Let the commands take their standard input for a person's keys."""
    for command in "answer", "rerun":
        monkeypatch.setattr(f"callboard._cli.{command}.is_interactive", lambda: True)


# An open board


def store_of(board):
    return parts_of(board).store


def scans_of(board):
    """A function that says whether long reads are under way, also once the board has closed."""
    store = store_of(board)
    return lambda: bool(store._scans)


def look_soon(board):
    parts_of(board).look_soon()


def begin_shutdown(board):
    """As a signal does."""
    parts_of(board).begin_shutdown()


async def rest(*boards):
    """Wait until the boards have admitted and ticked all that they will for now."""
    for parts in map(parts_of, boards):
        parts.look_soon()
        settler = Settler(parts)
        settler._waited_out = {(each.state.id, each.state.seq) for each in parts.actors}
        await settler.settle()


def commits_of(board):
    """A list that gains, for each commit from now on, the newest event's number by task."""
    commits = []
    parts_of(board).router.on_appends.append(
        lambda appends: commits.append({each.state.id: each.state.seq for each in appends})
    )
    return commits


def after_each_commit(board, listener):
    """It is called before anyone else hears of the commit."""
    parts_of(board).router.on_appends.append(lambda appends: listener())


def freeze_log(board):
    """The board will next open its SQLite log as it is now, as if it were killed this instant."""
    setup = setup_of(board)
    old, setup.path = setup.path, setup.path.with_name(f"{uuid.uuid4()}.db")
    with closing(sqlite3.connect(old)) as log, closing(sqlite3.connect(setup.path)) as copy:
        copy.execute("PRAGMA synchronous = OFF")
        log.backup(copy)


def start_at_one_instant(board, count):
    """Returns a list that gains each start's reply in the very turn in which it is given."""
    replies, create = [], Create(Created("elsewhere", NULL, None, 3600, 0))
    for n in range(count):
        parts_of(board).router.submit(Envelope(f"{n:045x}", create, "operator", replies.append))
    return replies


def has_looked(board):
    """Whether its periodic look is over, and so the pruning that is part of that."""
    return not parts_of(board).recovery.busy


def disk_is_slow(board):
    return parts_of(board).host.disk_is_slow


async def copy_task(board, id, copies, now):
    """Write many more of a task that has not begun, far quicker than starts would."""
    parts = parts_of(board)
    create = Create((await parts.states.read(id)).spec)
    decisions = (decide(State(f"{id}{n}"), create, now, "") for n in range(copies))
    appends = [Append(each.records, each.state) for each in decisions]
    for n in range(0, copies, 500):
        write = functools.partial(parts.store.append, appends[n : n + 500])
        await parts.router.between_groups(write)


# Memory


def reachable(board):
    """Count the states, and the distinct task ids and owners, that an open board refers to."""
    parts = parts_of(board)
    # The host leads to the event loop, and from there to the test's own variables.
    seen, todo, states, names = {id(parts.host): parts.host}, [parts], 0, set()
    outside = (type, types.ModuleType, types.FunctionType, types.CoroutineType)
    while todo:
        item = todo.pop()
        if id(item) in seen or isinstance(item, outside):
            continue
        seen[id(item)] = item
        states += isinstance(item, State)
        if isinstance(item, str) and re.fullmatch(r"[0-9a-f]{45}|owner \d+", item):
            names.add(item)
        if not type(item).__module__.startswith(("trio", "asyncio", "_asyncio", "tests")):
            todo += gc.get_referents(item)
            todo += item if isinstance(item, dict) else ()
    return states, len(names)


def runners_of(tasks):
    """Count these tasks' actors and attempts that anything at all still refers to."""
    gc.collect()
    runners = (each for each in gc.get_objects() if type(each).__name__ in ("Actor", "Attempt"))
    ids = {task.id for task in tasks}
    return collections.Counter(type(each).__name__ for each in runners if each.state.id in ids)
