"""What each address answers. These run on threads, so a slow query holds up no other page."""

import time
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from callboard_statemachine.fold import fold
from callboard_statemachine.state import State, Status
from callboard_storage.errors import LogDamaged

from ..._core.errors import InvalidInput, UnknownTask
from ..._core.snapshots import event_of, task_of
from ..exports import lines_of
from ..sources import Filter, Source, short_id
from ..timeline import timeline
from . import diagram
from .chart import chart_of
from .rendering import environment

TASKS_PER_PAGE = 50
EVENTS_PER_PAGE = 200
CHILDREN_SHOWN = 12

_FILTERS = ("status", "name", "owner", "parent")


@attrs.frozen
class Pages:
    """The pages about `source`. Every link in them starts with `root`."""

    source: Source
    root: str

    def tasks(self, request: Request) -> Response:
        query = request.query_params
        filters = {name: query[name] for name in _FILTERS if query.get(name)}
        status, before = filters.get("status"), query.get("before") or None
        if status is not None and status not in list(Status):
            raise InvalidInput(f"{status!r} is not a status. They are {', '.join(Status)}.")
        which = Filter(
            name=filters.get("name"), owner=filters.get("owner"), parent=filters.get("parent")
        )
        chosen = attrs.evolve(which, statuses=[status] if status else [])
        tasks = self.source.tasks(chosen, before=before, limit=TASKS_PER_PAGE + 1)
        return self._page(
            "tasks.html",
            tasks=tasks[:TASKS_PER_PAGE],
            has_newer=before is not None,
            has_older=len(tasks) > TASKS_PER_PAGE,
            filters=filters,
            statuses=list(Status),
            counts=self.source.counts(which),
            now=None if self.source.is_export else time.time(),
        )

    def find(self, request: Request) -> Response:
        task = self.source.resolve(request.query_params.get("id"))
        return RedirectResponse(self._link(task), HTTPStatus.SEE_OTHER)

    def task(self, request: Request) -> Response:
        id = self.source.resolve(request.path_params["id"])
        records = self.source.records(id)
        entries = timeline(records)
        at = _event_number(request.query_params.get("at"), len(records))
        task = fold(id, records)
        state = task if at == task.seq else fold(id, records[:at])
        payload = event_of(records[at - 1]).data
        payload.pop("traceback", None)  # it has a place of its own
        # An export says nothing of the time since it was made.
        goes_on = task.live and not self.source.is_export
        end = max(time.time(), task.updated_at) if goes_on else task.updated_at
        top = (at - 1) // EVENTS_PER_PAGE * EVENTS_PER_PAGE
        return self._page(
            "task.html",
            task=task,
            end=end,
            alive=self.source.holder_is_alive(task.holder) if task.live and task.holder else None,
            parent=self._parent(task.spec.parent),
            children=self.source.children(id, CHILDREN_SHOWN),
            child_count=sum(self.source.counts(Filter(parent=id)).values()),
            entries=entries[top : top + EVENTS_PER_PAGE],
            entry=entries[at - 1],
            last=entries[-1],
            state=state,
            snapshot=task_of(state),
            payload=payload,
            chart=chart_of(entries, at, end),
            diagram=diagram,
            path=diagram.path_through(entry.after.phase for entry in entries[:at]),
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

    def _parent(self, id: str | None) -> State | None:
        try:
            return None if id is None else self.source.state(id)
        except (UnknownTask, LogDamaged):
            return None

    def _link(self, task: str) -> str:
        return f"{self.root}/tasks/{quote(task, safe='')}"

    def _page(self, template: str, status: HTTPStatus = HTTPStatus.OK, **values: Any) -> Response:
        frame = {"root": self.root, "link": self._link, "source": self.source}
        page = environment().get_template(template).render(**frame, **values, http_status=status)
        return HTMLResponse(page, status)


def _event_number(given: str | None, last: int) -> int:
    if not given:
        return last
    if given.isdecimal() and len(given) < 20 and 1 <= int(given) <= last:
        return int(given)
    raise InvalidInput(f"There is no event {given!r}. This task has events 1 to {last}.")
