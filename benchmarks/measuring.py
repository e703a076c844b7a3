"""What the parts have in common: running a probe on a fresh log, and combining its runs."""

import contextlib
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from .processes import probe, scratch, server
from .sizes import Size

Result: TypeAlias = dict[str, Any]

HEADLINE = 32  # callers


def in_process(name: str, /, **arguments: Any) -> Any:
    with scratch() as folder:
        return probe(name, folder=folder, **arguments)


@contextlib.contextmanager
def serving(name: str, **setup: Any) -> Iterator[tuple[int, int]]:
    with scratch() as folder, server(name, folder=folder, **setup) as address:
        yield address


def over_http(name: str, *, loads: list[Result], **setup: Any) -> Any:
    with serving(name, **setup) as (port, _):
        return probe("client.loads", port=port, loads=loads)


def closed_loops(size: Size, run: Callable[..., list[Result]], setups: Iterable[Result]) -> Result:
    """Each number of callers in each set-up. For each number, the most throughput counts."""
    loads = [
        {"work": "run", "callers": n, "seconds": size.seconds * (2 if n == HEADLINE else 1)}
        for n in size.callers
    ]
    trials = [
        [{**result, "setup": setup} for result in run(loads=loads, **setup)]
        for setup in list(setups)[: size.setups]
    ]
    best = [max(same, key=lambda each: each["throughput"]) for same in zip(*trials, strict=True)]
    return {"closed": best}


def medians(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}
