"""Finding a figure in the results, and writing it for a reader."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

Results: TypeAlias = Mapping[str, Any]
"""What each part returned, by the part's name."""

IN_PROCESS = {
    "Callboard, asyncio": ("board", "asyncio"),
    "Callboard, trio": ("board", "trio"),
    "Huey": ("huey", None),
    "DBOS": ("dbos", None),
}
OVER_HTTP = {
    "Callboard, asyncio": ("http", "asyncio"),
    "Callboard, trio": ("http", "trio"),
    "FastMCP, in memory": ("fastmcp", "memory"),
    "FastMCP, Redis": ("fastmcp", "redis"),
    "The SDK alone (floor)": ("sdk", None),
}
PLACES = {"In process": IN_PROCESS, "Over HTTP": OVER_HTTP}
STORES = ("SQLite", "PostgreSQL")
PLAIN_STEPS = "Async steps"


def empty_tasks(place: str) -> str:
    return f"Empty tasks {place[0].lower()}{place[1:]}"


def systems(results: Results, place: str) -> Iterator[tuple[str, Any]]:
    """The name and the loads of each system that was measured in one of `PLACES`."""
    for name, (part, variant) in PLACES[place].items():
        if part in results:
            yield name, results[part] if variant is None else results[part][variant]


def with_steps(results: Results) -> Iterator[tuple[str, Any]]:
    """The name and the loads of each system that ran the plain task of ten steps."""
    if steps := results.get("steps"):
        yield from ((f"Callboard, {store}", steps[store][PLAIN_STEPS]) for store in STORES)
    if restate := results.get("restate"):
        yield "Restate", restate
    if dbos := results.get("dbos-steps"):
        yield from ((f"DBOS, {store}", dbos[store]) for store in STORES)
    if temporal := results.get("temporal"):
        yield from ((f"Temporal, {kind}", system) for kind, system in temporal.items())
    if steps:
        yield "A bare loop (floor)", steps["floor"]


def closed_loop(system: Any, callers: int) -> Any:
    """The closed loop of no-op tasks with this many callers."""
    [load] = [x for x in system["closed"] if (x["work"], x["callers"]) == ("run", callers)]
    return load


def latency(load: Any, percentile: str) -> float:
    """From start to result."""
    return load["spans"]["result"][percentile]


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def ms(seconds: float) -> str:
    return number(1000 * seconds)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, text: int = 1) -> str:
    """A Markdown table that also reads well as it is. The first `text` columns align left."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * w if i < text else "-" * (w - 1) + ":" for i, w in enumerate(widths)]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell.ljust(widths[i]) if i < text else cell.rjust(widths[i])
            for i, cell in enumerate(cells)
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))
