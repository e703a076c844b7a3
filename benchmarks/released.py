"""Today's code beside the last release. These figures are printed, and kept off the page."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from .environment import release
from .figures import latency
from .measuring import HEADLINE, Result, in_process, medians, over_http
from .sizes import Size

Measure: TypeAlias = Callable[[Mapping[str, str]], dict[str, float]]
"""Takes the variables that choose whose code runs."""


def released(size: Size) -> Result:
    """Release 1.1 in turns with today's code, so that a drift hits both alike."""
    loads = [{"work": "run", "callers": n, "seconds": size.seconds / 3} for n in (1, HEADLINE)]
    steps = partial(in_process, "steps.loads", host="asyncio")

    def under_load(run: Callable[..., Any], **setup: Any) -> Measure:
        def measure(env: Mapping[str, str]) -> dict[str, float]:
            lone, many = run(env=env, loads=loads, **setup)
            return {"median": latency(lone, "p50"), "throughput": many["throughput"]}

        return measure

    def resume(env: Mapping[str, str]) -> dict[str, float]:
        figures = in_process("holds.measure", env=env, name="resume", share=size.share)
        return {"seconds": figures["seconds"]}

    def parked(env: Mapping[str, str]) -> dict[str, float]:
        figures = in_process("board.parked", env=env, count=size.parked_tools, seconds=0.01)
        return {"bytes": figures["bytes"]}

    turns = min(size.repeats, 3) ** 2  # many short ones, since a shared machine drifts in seconds
    empty = partial(in_process, "board.loads", host="asyncio")
    http = partial(over_http, "task_server.serve", host="asyncio")
    return {
        "steps": _in_turns(under_load(steps, handler="async"), turns),
        "children": _in_turns(under_load(steps, handler="parent"), turns),
        "empty": _in_turns(under_load(empty), turns),
        "http": _in_turns(under_load(http), min(turns, 5)),
        "resume": _in_turns(resume, min(turns, 3)),
        "parked": _in_turns(parked, 1),  # memory does not drift
    }


def _in_turns(measure: Measure, turns: int) -> Result:
    runs = [(measure(release()), measure({})) for _ in range(turns)]
    return dict(zip(("then", "now"), map(medians, zip(*runs, strict=True)), strict=True))
