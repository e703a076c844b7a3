"""The list of tasks: from the filters in an address to one page."""

from collections.abc import Mapping

from ..._errors import InvalidInput, quoted
from ..._snapshots import status_named
from ..sources import Filter, Source
from ..summaries import Summary

FILTERS = ("status", "name", "owner", "parent", "holder", "queue", "cause", "from", "to")
TASKS_PER_PAGE = 50
FAILURES_PER_PAGE = 2000  # how many are read in search of one cause


def filter_of(filters: Mapping[str, str]) -> Filter:
    status = filters.get("status", "failed" if "cause" in filters else None)
    return Filter(
        statuses=(status_named(status),) if status else (),
        name=filters.get("name"),
        owner=filters.get("owner"),
        parent=filters.get("parent"),
        holder=filters.get("holder"),
        queue=filters.get("queue"),
        ended_after=_time(filters.get("from")),
        ended_before=_time(filters.get("to")),
    )


def page_of(
    source: Source, which: Filter, cause: str | None, before: str | None
) -> tuple[list[Summary], str | None]:
    """The tasks, and what `before` is for the next page, if there is one."""
    most = TASKS_PER_PAGE if cause is None else FAILURES_PER_PAGE
    rows, tasks = source.listed(which, before, most + 1), list[Summary]()
    for number, row in enumerate(rows):
        if number == most or len(tasks) == TASKS_PER_PAGE:
            return tasks, rows[number - 1].id
        if cause is None or source.failure(row).cause == cause:
            tasks.append(source.summary(row))
    return tasks, None


def _time(given: str | None) -> float | None:
    if given is None:
        return None
    if given.strip().isdecimal() and len(given.strip()) < 12:  # milliseconds have 13 digits
        return float(given)
    raise InvalidInput(f"{quoted(given)} is not a time. Give whole seconds since 1970.")
