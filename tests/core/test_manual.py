"""The tables in docs/handlers.md and docs/limits.md say what the code does."""

import re

import anyio
import attrs

from callboard import BlockingContext, Limits, TaskConfig, TaskContext
from callboard_statemachine import effects
from tests.core.rig import DAY, finish
from tests.docs.pages import ROOT, text_of
from tests.internals import CACHED_TASKS, DEFAULT_TIMEOUT, PRUNE_BYTES, PRUNE_EVENTS, WAL_SIZE_LIMIT

HANDLERS, LIMITS = ROOT / "docs" / "handlers.md", ROOT / "docs" / "limits.md"
LONG_LIVED = ROOT / "docs" / "long-lived.md"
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
    assert public(BlockingContext).keys() == {"wait", "idempotency_key", *calls}


def test_table_has_every_reason_that_the_core_gives():
    files = [
        *ROOT.glob("runtime/callboard/_[aehv]*/**/*.py"),
        *ROOT.glob("runtime/callboard/_*.py"),
        *ROOT.glob("statemachine/*/*.py"),
    ]
    given = re.findall(
        r'(?:failure\(|stated_error\(|"reason": )"(\w+)"', "".join(map(text_of, files))
    )
    assert {row[0].strip("`") for row in table(HANDLERS, "Reason")} == set(given)


async def test_status_messages_are_thinned_out_as_the_reference_says(board):
    said = " ".join(TaskContext.working.__doc__.split())
    first, gap = re.search(r"The first (\d+) of an attempt .* every ([\d.]+) s", said).groups()

    async def chatter(task: TaskContext):
        for n in range(int(first) + 5):
            await task.working(str(n))
        while (await board.get(task.id)).message != str(n):
            await anyio.sleep(0.01)

    history = await board.history((await finish(board, chatter)).id)
    *each, last = events = [event for event in history if event.kind == "status_set"]
    assert [event.data["message"] for event in each][: int(first)] == [*map(str, range(int(first)))]
    assert (last.at - events[0].at).total_seconds() >= float(gap) - 0.01


def test_figures_in_the_prose_are_the_codes():
    prose = " ".join("".join(map(text_of, [LIMITS, HANDLERS, LONG_LIVED])).split())
    figures = [
        f"| does not | {spelled(DEFAULT_TIMEOUT)}",
        f"`ttl`, {spelled(TaskConfig().ttl)} by default",
        f"`cancel_grace` ({spelled(TaskConfig().cancel_grace)})",
        f"about {PRUNE_EVENTS} events or {spelled(PRUNE_BYTES)}",
        f"back to {spelled(WAL_SIZE_LIMIT)} or less",
        f"caches at most {CACHED_TASKS} of them",
        f"doubles from {spelled(effects.FIRST_BACKOFF)}",
        f"to {effects.LONGEST_BACKOFF / 60:g} minutes",
    ]
    assert [figure for figure in figures if figure not in prose] == []
