"""What each address answers. These run on threads, so a slow query holds up no other page."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from callboard_statemachine.events import Inherited
from callboard_statemachine.state import State
from callboard_storage.browsing.listing import is_by_failure
from callboard_storage.errors import LogDamaged

from ..._errors import InvalidInput, UnknownTask, quoted
from ..._snapshots import event_of, task_of
from .. import holdups
from ..failures import failure_of, raised_in
from ..masking import export
from ..queues import queues_of
from ..sources import Filter, Source, children_of
from ..successors import successor
from ..summaries import Summary, open_questions
from ..timeline import inheritance, preview, short_id, timeline
from ..traffic import messages, passages
from . import diagram, plots
from .chart import chart_of
from .listing import FIELDS, FILTERS, TABS, counts_of, filter_of, page_of
from .overview import overview_of
from .rendering import environment
from .reuse import Reuse
from .transcript import transcript

EVENTS_PER_PAGE = 200
CHILDREN_SHOWN = 8
MESSAGES_PER_PAGE = 100
TRIES_SHOWN = 20
NAMES_AMONG = 10_000  # the newest tasks, whose handlers are suggested
WINDOWS = {"1h": 3600, "24h": 86400, "7d": 7 * 86400, "30d": 30 * 86400}

_MOST_URGENT_FIRST = ("failed", "input_required", "working", "not_begun", "cancelled", "completed")


@attrs.frozen
class Pages:
    """The pages about `source`. Every link in them starts with `root`."""

    source: Source
    root: str
    acts: bool = False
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
        return self.page(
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
        which = self._which(filters)
        before, cause = query.get("before") or None, filters.get("cause")
        found = self._reuse(page_of, self.source, which, filters.get("search"), cause, before)
        tasks = self.source.summaries(found.tasks)
        # A cause brings its handler and window along, and they go when it goes.
        lasting = {} if cause else filters
        return self.page(
            "tasks.html",
            tasks=tasks,
            found=found,
            has_newer=before is not None,
            by_failure=is_by_failure(which),
            filters=filters,
            lasting=lasting,
            fields=FIELDS,
            tabs=TABS,
            counts=self._reuse(counts_of, self.source, Filter() if cause else which)
            if "search" not in lasting
            else None,
            names=self.source.names(NAMES_AMONG),
            gone=self._gone(tasks),
            now=self.source.now(),
        )

    def find(self, request: Request) -> Response:
        """Go to the task with this id or key, or else search for the text."""
        text = request.query_params.get("id")
        try:
            place = self._link(self.source.resolve(text))
        except (UnknownTask, InvalidInput):
            if not (text and text.strip()):
                raise
            match self.source.listed(self.source.as_meant(Filter(key=text)), None, 2):
                case [task]:
                    place = self._link(task.id)
                case []:
                    place = self._list(search=text.strip())
                case _:
                    place = self._list(key=text)
        return RedirectResponse(place, HTTPStatus.SEE_OTHER)

    def task(self, request: Request) -> Response:
        id = self.source.resolve(request.path_params["id"])
        newest = records = self.source.shown(id)
        entries = timeline(records)
        task, (oldest, _) = entries[-1].after, self.source.extent(id)
        query = request.query_params
        at = _number(query.get("at"), "event", oldest, task.seq)
        if at < records[0].seq:  # a page has the events of one round
            entries = timeline(records := self.source.shown(id, at))
        place = at - records[0].seq
        state, payload = entries[place].after, event_of(records[place]).data
        for holder in payload, payload.get("error"):
            if isinstance(holder, dict):
                holder.pop("traceback", None)  # it has a place of its own
        end = max(self.source.now(), task.updated_at) if task.live else task.updated_at
        child_counts = counts_of(self.source, children_of(task))
        child_counts = {s: child_counts[s] for s in _MOST_URGENT_FIRST if s in child_counts}
        children = self._children(task, child_counts)
        sent = messages(state, records)
        last_sent = _number(query.get("messages"), "message", 1, len(sent))
        last_chunk = _number(query.get("output"), "output", 1, state.output.count)
        tries = [each for each in entries if each.after.live and each.traceback]
        top = place // EVENTS_PER_PAGE * EVENTS_PER_PAGE
        return self.page(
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
            arguments=preview(task.spec.arguments),
            follows=not query.get("at"),
            holdup=self._reuse(_holdup, self.source, task.spec.queue)
            if task.live and task.waiting == "turn"
            else None,
            round_start=records[0].seq,
            round_end=records[-1].seq,
            messages=[*enumerate(sent[:last_sent], 1)][-MESSAGES_PER_PAGE:],
            message_count=len(sent),
            messages_per_page=MESSAGES_PER_PAGE,
            output=passages(state, records, last_chunk),
            turns=[*transcript(entries[top : top + EVENTS_PER_PAGE])],
            tries=[(each, raised_in(each.traceback)[:1]) for each in tries[-TRIES_SHOWN:]],
            try_count=len(tries),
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
        lines, _ = export(self.source, id, with_secrets=request.query_params.get("secrets") == "1")
        return Response(
            "".join(f"{line}\n" for line in lines),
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
        return self.page("error.html", status, message=message)

    def _which(self, filters: Mapping[str, str]) -> Filter:
        which = self._reuse(self.source.as_meant, filter_of(filters))
        parent = self._relative(which.parent)
        return attrs.evolve(which, earlier=children_of(parent).earlier) if parent else which

    def _children(self, parent: State, tabs: Iterable[str]) -> list[Summary]:
        children: list[Summary] = []
        for tab in tabs:
            which = filter_of({"status": tab, "parent": parent.id})
            which = attrs.evolve(which, earlier=children_of(parent).earlier)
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

    def page(self, template: str, status: HTTPStatus = HTTPStatus.OK, **values: Any) -> Response:
        frame = {
            "root": self.root,
            "link": self._link,
            "tasks_with": self._list,
            "source": self.source,
            "acts": self.acts,
        }
        page = environment().get_template(template).render(**frame, **values, http_status=status)
        return HTMLResponse(page, status)


def _holdup(source: Source, name: str | None) -> holdups.Holdup | None:
    queue = next((each for each in queues_of(source) if each.name == name), None)
    return None if queue is None else holdups.of_queue(source, queue)


def _number(given: str | None, what: str, first: int, last: int) -> int:
    if not given:
        return last
    if given.isdecimal() and len(given) < 20 and first <= int(given) <= last:
        return int(given)
    has = f"{what}s {first} to {last}" if last else "none"
    raise InvalidInput(f"There is no {what} {quoted(given)}. This task has {has}.")
