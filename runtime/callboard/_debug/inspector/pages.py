"""What each address answers. These run on threads, so a slow query holds up no other page."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from callboard_statemachine.events import Inherited
from callboard_statemachine.state import State, Status
from callboard_storage.errors import LogDamaged

from ..._errors import InvalidInput, UnknownTask, quoted
from ..._snapshots import event_of, task_of
from ..exports import lines_of
from ..failures import failure_of
from ..sources import Filter, Source
from ..successors import successor
from ..summaries import Summary, open_questions
from ..timeline import inheritance, short_id, timeline
from ..traffic import last_output, messages
from . import diagram, plots
from .chart import chart_of
from .listing import FILTERS, filter_of, page_of
from .overview import overview_of
from .rendering import environment
from .reuse import Reuse

EVENTS_PER_PAGE = 200
CHILDREN_SHOWN = 8
TRAFFIC_SHOWN = 12
WINDOWS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400, "30d": 30 * 86400}

_MOST_URGENT_FIRST = ("failed", "input_required", "working", "cancelled", "completed")


@attrs.frozen
class Pages:
    """The pages about `source`. Every link in them starts with `root`."""

    source: Source
    root: str
    _reuse: Reuse = attrs.field(factory=Reuse, init=False)

    def front(self, request: Request) -> Response:
        """The overview, or with a filter the list, as in a bookmark from release 1.0."""
        query = request.query_params
        if any(name in query for name in (*FILTERS, "before")):
            return self.tasks(request)
        window = query.get("window", "").strip().lower() or "24h"
        if window not in WINDOWS:
            raise InvalidInput(f"{quoted(window)} is not a window. They are {', '.join(WINDOWS)}.")
        overview = self._reuse(overview_of, self.source, WINDOWS[window])
        return self._page(
            "overview.html",
            overview=overview,
            now=self.source.now(),
            window=window,
            windows=WINDOWS,
            plots=plots,
        )

    def tasks(self, request: Request) -> Response:
        query = request.query_params
        filters = {name: query[name] for name in FILTERS if query.get(name, "").strip()}
        which = self._reuse(self.source.as_meant, filter_of(filters))
        before = query.get("before") or None
        tasks, older = page_of(self.source, which, filters.get("cause"), before)
        return self._page(
            "tasks.html",
            tasks=tasks,
            has_newer=before is not None,
            older=older,
            filters=filters,
            statuses=list(Status),
            counts=self._reuse(self.source.counts, attrs.evolve(which, statuses=())),
            names=self._reuse(self.source.names),
            gone=self._gone(tasks),
            now=self.source.now(),
        )

    def find(self, request: Request) -> Response:
        task = self.source.resolve(request.query_params.get("id"))
        return RedirectResponse(self._link(task), HTTPStatus.SEE_OTHER)

    def task(self, request: Request) -> Response:
        id = self.source.resolve(request.path_params["id"])
        newest = records = self.source.shown(id)
        entries = timeline(records)
        task, (oldest, _) = entries[-1].after, self.source.extent(id)
        at = _event_number(request.query_params.get("at"), oldest, task.seq)
        if at < records[0].seq:  # a page has the events of one round
            entries = timeline(records := self.source.shown(id, at))
        place = at - records[0].seq
        state, payload = entries[place].after, event_of(records[place]).data
        payload.pop("traceback", None)  # it has a place of its own
        end = max(self.source.now(), task.updated_at) if task.live else task.updated_at
        child_counts = self.source.counts(Filter(parent=id))
        child_counts = {s: child_counts[s] for s in _MOST_URGENT_FIRST if s in child_counts}
        children = self._children(id, child_counts)
        top = place // EVENTS_PER_PAGE * EVENTS_PER_PAGE
        return self._page(
            "task.html",
            task=task,
            end=end,
            oldest=oldest,
            now=self.source.now(),
            alive=self.source.holder_is_alive(task.holder) if task.live and task.holder else None,
            parent=self._relative(task.parent),
            earlier=self._relative(task.spec.replaces),
            later=self._relative(successor(self.source, task)),
            inherited=next(
                (inheritance(r.event) for r in records[:2] if isinstance(r.event, Inherited)), None
            ),
            messages=messages(state, records),
            output=last_output(state, records, TRAFFIC_SHOWN),
            traffic_shown=TRAFFIC_SHOWN,
            children=children,
            child_counts=child_counts,
            gone=self._gone(children),
            questions=open_questions(task, newest),
            failure=failure_of(newest[-1].event),
            entries=entries[top : top + EVENTS_PER_PAGE],
            entry=entries[place],
            state=state,
            snapshot=task_of(state),
            payload=payload,
            chart=chart_of(entries, at, end if records is newest else records[-1].at),
            diagram=diagram,
            path=diagram.path_through(entry.after.phase for entry in entries[: place + 1]),
        )

    def export(self, request: Request) -> Response:
        id = self.source.resolve(request.path_params["id"])
        name = quote(short_id(id), safe="")
        return Response(
            "".join(f"{line}\n" for line in lines_of(self.source.records(id))),
            media_type="application/jsonl",
            headers={"Content-Disposition": f'attachment; filename="{name}.jsonl"'},
        )

    def error(self, request: Request, error: Exception) -> Response:
        match error:
            case HTTPException():
                status, message = HTTPStatus(error.status_code), "There is no such page."
            case UnknownTask():
                status, message = HTTPStatus.NOT_FOUND, str(error)
            case InvalidInput():
                status, message = HTTPStatus.BAD_REQUEST, str(error)
            case _:
                status, message = HTTPStatus.INTERNAL_SERVER_ERROR, str(error)
        return self._page("error.html", status, message=message)

    def _children(self, parent: str, statuses: Iterable[str]) -> list[Summary]:
        children: list[Summary] = []
        for status in statuses:
            which = Filter(parent=parent, statuses=[status])
            children += self.source.tasks(which, limit=CHILDREN_SHOWN - len(children))
        return children

    def _gone(self, tasks: Iterable[Summary]) -> set[str]:
        """The holders of these tasks that no longer run."""
        holders = {task.holder for task in tasks if task.holder}
        return {holder for holder in holders if self.source.holder_is_alive(holder) is False}

    def _relative(self, id: str | None) -> State | None:
        try:
            return None if id is None else self.source.state(id)
        except (UnknownTask, LogDamaged):
            return None

    def _link(self, task: str) -> str:
        return f"{self.root}/tasks/{quote(task, safe='')}"

    def _list(self, **filters: object) -> str:
        query = urlencode({name: value for name, value in filters.items() if value is not None})
        return f"{self.root}/tasks?{query}".removesuffix("?")

    def _page(self, template: str, status: HTTPStatus = HTTPStatus.OK, **values: Any) -> Response:
        frame = {
            "root": self.root,
            "link": self._link,
            "tasks_with": self._list,
            "source": self.source,
        }
        page = environment().get_template(template).render(**frame, **values, http_status=status)
        return HTMLResponse(page, status)


def _event_number(given: str | None, first: int, last: int) -> int:
    if not given:
        return last
    if given.isdecimal() and len(given) < 20 and first <= int(given) <= last:
        return int(given)
    raise InvalidInput(
        f"There is no event {quoted(given)}. This task has events {first} to {last}."
    )
