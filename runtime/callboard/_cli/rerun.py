"""`callboard rerun`"""

import collections
import contextlib
import functools
import logging
import sys
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import FrameType, TracebackType
from typing import TypeVar

import anyio
import attrs
import click

from .._debug.rerun import runner
from .._debug.rerun.live import Trouble, try_live
from .._debug.rerun.runner import RerunReport
from .._debug.rerun.script import script_of
from .._debug.rerun.tracebacks import origin, users_frame, users_traceback
from .._debug.rerun.trail import Visit
from .._debug.scratch import Clock, board_of, prepared
from .._debug.sources import LIVE, Listed, open_source
from .._debug.timeline import short_id
from .._text import escaped
from .._values import storable
from .apps import load_app
from .parameters import json_option, log_argument, task_argument
from .terminal import (
    FAINT,
    counted,
    is_interactive,
    progress,
    say,
    say_block,
    say_if_masked,
    say_json,
)

T = TypeVar("T")


@click.command()
@log_argument
@task_argument
@click.option("--app", metavar="MODULE:OBJECT", help="Your Board or MCP server.")
@click.option("--live", is_flag=True, help="Try every live task, as before a deploy.")
@click.option("--run-steps", is_flag=True, help="Run steps that are not on record.")
@click.option("--pdb", "debug", is_flag=True, help="Open the debugger at the exception.")
@click.option("--trio", "on_trio", is_flag=True, help="Run the handler under trio, not asyncio.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask before running a handler again.")
@json_option
def rerun(
    log: Path,
    task: str | None,
    app: str | None,
    live: bool,
    run_steps: bool,
    debug: bool,
    on_trio: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Run today's handler against a task's record.

    Steps, answers, messages and sleeps come from the record, and no log is written. Code outside
    steps does run. The exit status is 0 if the handler matches the record or gets past its failure.

    `rerun --live LOG MODULE:OBJECT` lists the live tasks that today's code would fail, or for which
    it would do new work in their past, and exits with 1 if there are any. With --json, each is a
    line.
    """
    if live and app is None:
        app, task = task, None
    if app is None:
        raise click.UsageError("Missing option '--app'.")
    backend = "trio" if on_trio else "asyncio"
    if live:
        if task is not None or run_steps or debug:
            raise click.UsageError("--live takes no TASK, --run-steps or --pdb.")
        _rerun_live(log, app, backend, as_json)
        return
    with open_source(log) as source:
        script = script_of(source, source.resolve(task))
    visits: list[Visit] = []
    on_visit = visits.append if as_json else functools.partial(_say_visit, run_steps)

    async def run() -> RerunReport:
        async with prepared(found, Clock()):
            handler = runner.handler_for(board := board_of(found), script)
            config = handler.config
            if not (yes or config.resume or config.retries or config.on_cancel == "unwind"):
                _confirm(handler.name)
            return await runner.rerun(board, script, run_steps=run_steps, on_visit=on_visit)

    # With --json, nothing that the app prints may end up among it.
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        found = load_app(app, "--app")
        report = _run_quietly(run, backend)

    if as_json:
        _say_as_json(report, visits)
    else:
        _say_report(report)
    if debug and report.error is not None:
        _debug(report.error)
    if not report.passed:
        raise click.exceptions.Exit(1)


def _rerun_live(log: Path, app: str, backend: str, as_json: bool) -> None:
    async def try_all() -> None:
        async with prepared(found, Clock()):
            async for task, trouble in try_live(board, source):
                verdicts[trouble.verdict if trouble else None] += 1
                if trouble is not None:
                    with contextlib.redirect_stdout(out):
                        _say_trouble(task, trouble, as_json)
                advance(1)

    verdicts = collections.Counter[str | None]()
    with open_source(log) as source:
        say_if_masked(source)
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            board = board_of(found := load_app(app, "--app"))
        with progress("Replaying", lambda: sum(source.counts(LIVE).values())) as advance:
            out = sys.stdout
            with contextlib.redirect_stdout(sys.stderr if as_json else out):
                _run_quietly(try_all, backend)
    tasks, fine, unchecked = (
        counted(verdicts.total(), "live task"),
        verdicts[None],
        verdicts["unchecked"],
    )
    rest = f" {unchecked:,} could not be checked." if unchecked else ""
    if bad := verdicts.total() - fine - unchecked:
        raise click.ClickException(f"{bad:,} of {tasks} would go wrong with this code.{rest}")
    say((f"{fine:,} of {tasks} can go on with this code.", "green"), rest, err=as_json)


def _say_trouble(task: Listed, trouble: Trouble, as_json: bool) -> None:
    if as_json:
        say_json({"task": task.id, "name": task.name, **attrs.asdict(trouble)})
        return
    colour = "yellow" if trouble.verdict == "unchecked" else "red"
    say(f"{short_id(task.id)}  {task.name}  ", (trouble.verdict, colour), f"  {trouble.summary}")
    if trouble.where is not None:
        say((f"    at {trouble.where}", FAINT))


def _run_quietly(run: Callable[[], Awaitable[T]], backend: str) -> T:
    logger = logging.getLogger("callboard")
    logger.addFilter(_is_news)
    try:
        return anyio.run(run, backend=backend)
    finally:
        logger.removeFilter(_is_news)


def _confirm(name: str) -> None:
    risk = (
        f"The handler {name!r} has neither resume nor retries, so it may not be safe to run twice."
        " Its code outside steps will run."
    )
    if not is_interactive():
        raise click.ClickException(f"{risk} Pass --yes to go ahead.")
    click.confirm(f"{escaped(risk)} Go ahead?", abort=True, err=True)


def _is_news(record: logging.LogRecord) -> bool:
    """The report covers what the board would log about the task."""
    return not hasattr(record, "task_id")


def _say_visit(run_steps: bool, visit: Visit) -> None:
    if visit.mark is not None:
        note = f"event {visit.mark.seq}", FAINT
    else:
        held = visit.call.kind == "step" and not run_steps
        note = f"not on record{'; --run-steps runs it' * held}", "yellow"
    say(f"{visit.call.kind:<9} {visit.call.full_name}  ", note)


def _say_report(report: RerunReport) -> None:
    trace = _traceback(report)
    if trace is not None:
        say_block(trace)
    say((report.summary, "green" if report.passed else "red"))
    if trace is None and report.where is not None:
        say((f"at {report.where}", FAINT))


def _say_as_json(report: RerunReport, visits: list[Visit]) -> None:
    say_json(
        {
            "verdict": report.verdict,
            "summary": report.summary,
            "where": report.where,
            "traceback": _traceback(report),
            "status": report.task.status,
            "result": report.task.result,
            "trail": [
                {
                    "kind": visit.call.kind,
                    "name": visit.call.full_name,
                    "event": visit.mark and visit.mark.seq,
                }
                for visit in visits
            ],
        }
    )


def _traceback(report: RerunReport) -> str | None:
    if (error := report.error) is None or report.verdict not in ("reproduces", "raises"):
        return None
    return storable("".join(traceback.format_exception(type(error), error, users_traceback(error))))


def _debug(error: BaseException) -> None:
    """Stand at the user's own line. The frames of any library below it are a `down` away."""
    import pdb

    error = origin(error)
    if (found := users_frame(error)) is None:
        return say(
            "The exception did not come from the handler's code, so there is no line for it."
        )

    class AtTheUsersLine(pdb.Pdb):
        def get_stack(
            self, f: FrameType | None, t: TracebackType | None
        ) -> tuple[list[tuple[FrameType, int]], int]:
            stack, index = super().get_stack(f, t)
            return stack, stack.index(found) if found in stack else index

    debugger = AtTheUsersLine()
    debugger.reset()
    return debugger.interaction(None, users_traceback(error))
