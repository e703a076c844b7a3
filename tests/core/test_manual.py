"""The tables in docs/handlers.md and docs/limits.md say what the code does."""

import re

import attrs

from callboard import BlockingContext, Limits, TaskConfig, TaskContext
from callboard._core import config, states
from callboard._core.dispatch import recovery
from callboard._core.handler import progress
from callboard_statemachine import effects
from callboard_storage.sqlite.log import WAL_SIZE_LIMIT
from callboard_storage.sqlite.reader import PRUNE_BYTES
from tests.core.rig import DAY
from tests.docs.pages import ROOT, text_of

HANDLERS, LIMITS = ROOT / "docs" / "handlers.md", ROOT / "docs" / "limits.md"
MIB = 2**20


def table(page, heading):
    """The rows of the table whose first column has this heading."""
    [rows] = re.findall(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", text_of(page), re.MULTILINE)
    return [row.strip("| ").split(" | ") for row in rows.splitlines()]


def spelled(value):
    if isinstance(value, float):
        return f"{value / DAY:g} days" if value >= DAY else f"{value:g} s"
    return f"{value / MIB:g} MiB" if value >= MIB else f"{value:,}"


def test_table_has_every_limit_with_its_default():
    documented = {name: default for name, default, *_ in table(LIMITS, "`Limits`")}
    assert documented == {f"`{k}`": spelled(v) for k, v in attrs.asdict(Limits()).items()}


def test_sync_handlers_have_the_same_calls():
    def public(cls):
        return {name: member for name, member in vars(cls).items() if not name.startswith("_")}

    calls = {name for name, member in public(TaskContext).items() if callable(member)}
    assert public(BlockingContext).keys() == {"wait", *calls}


def test_table_has_every_reason_that_the_core_gives():
    files = [*ROOT.glob("runtime/callboard/_core/**/*.py"), *ROOT.glob("statemachine/*/*.py")]
    given = re.findall(
        r'(?:failure\(|stated_error\(|"reason": )"(\w+)"', "".join(map(text_of, files))
    )
    assert {row[0].strip("`") for row in table(HANDLERS, "Reason")} == set(given)


def test_figures_in_the_prose_are_the_codes():
    prose = " ".join((text_of(LIMITS) + text_of(HANDLERS) + TaskContext.working.__doc__).split())
    figures = [
        f"| does not | {spelled(config.DEFAULT_TIMEOUT)}",
        f"`ttl`, {spelled(TaskConfig().ttl)} by default",
        f"`cancel_grace` ({spelled(TaskConfig().cancel_grace)})",
        f"about {recovery.PRUNE_EVENTS} events or {spelled(PRUNE_BYTES)}",
        f"back to {spelled(WAL_SIZE_LIMIT)} or less",
        f"caches at most {states.CACHED_TASKS} of them",
        f"The first {progress.BURST} of an attempt",
        f"the newest every {spelled(progress.SHORTEST_GAP)}",
        f"wait is {spelled(effects.FIRST_BACKOFF)} and doubles",
        f"up to {effects.LONGEST_BACKOFF / 60:g} minutes",
    ]
    assert [figure for figure in figures if figure not in prose] == []
