"""The list of tasks: from the filters in an address to one page."""

from collections.abc import Mapping

import attrs

from ..._errors import InvalidInput, quoted
from ..._snapshots import status_named
from ..search import Found, find, status_with
from ..sources import Filter, Source

FIELDS = ("search", "key", "name", "owner")  # the filters that are typed
FILTERS = (*FIELDS, "status", "parent", "holder", "queue", "cause", "from", "to")
TABS = ("not_begun", "working", "input_required", "completed", "failed", "cancelled")
TASKS_PER_PAGE = 50


def filter_of(filters: Mapping[str, str]) -> Filter:
    """Here `working` leaves out the tasks that have not begun, which have a word of their own."""
    cause = filters.get("cause")
    status = filters.get("status", cause and status_with(cause))
    begun = {"working": True, "not_begun": False}.get((status or "").strip().lower())
    return Filter(
        statuses=(status_named(status if begun is None else "working"),) if status else (),
        begun=begun,
        name=filters.get("name"),
        owner=filters.get("owner"),
        key=filters.get("key"),
        parent=filters.get("parent"),
        holder=filters.get("holder"),
        queue=filters.get("queue"),
        ended_after=_time(filters.get("from")),
        ended_before=_time(filters.get("to")),
    )


def page_of(
    source: Source, which: Filter, text: str | None, cause: str | None, before: str | None
) -> Found:
    return find(source, which, text=text, cause=cause, before=before, limit=TASKS_PER_PAGE)


def counts_of(source: Source, which: Filter) -> dict[str, int]:
    """How many tasks each tab has, whichever of them `which` is. One with none is left out."""
    which = attrs.evolve(which, statuses=(), begun=None)
    counts = source.counts(which)
    if "working" in counts:
        waiting = source.counts(attrs.evolve(which, begun=False)).get("working", 0)
        counts |= {"not_begun": waiting, "working": counts["working"] - waiting}
    return {tab: count for tab, count in counts.items() if count > 0}


def _time(given: str | None) -> float | None:
    if given is None:
        return None
    if given.strip().isdecimal() and len(given.strip()) < 12:  # milliseconds have 13 digits
        return float(given)
    raise InvalidInput(f"{quoted(given)} is not a time. Give whole seconds since 1970.")
