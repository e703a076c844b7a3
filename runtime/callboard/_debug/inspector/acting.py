"""The addresses that act. A link opens a form, which has an address of its own and works once.

Whoever comes back to that address, by a reload, the back button or a second click, gets the
outcome of the first time.
"""

import hashlib
import secrets
import threading
from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import parse_qs

import anyio.to_thread
import attrs
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from callboard_statemachine.events import Completed
from callboard_statemachine.state import State
from callboard_storage.errors import CallboardError

from ..._config import Limits
from ..._errors import InvalidInput, UnknownTask
from ..._values import to_name
from ..actions import Operator
from ..failures import failure_of
from ..queues import declared_queues, pauses_of, schedules_of
from ..timeline import preview
from .forms import Input, Posted, Unfit
from .pages import Pages
from .plans import PLANS, Plan

FORMS_KEPT = 1000
TASKS_SHOWN = 10


@attrs.frozen
class Outcome:
    by: str
    at: float
    posted: bytes  # a digest, since a form may hold secrets
    said: Sequence[str]
    warned: Sequence[str]
    tasks: Sequence[str]


@attrs.define
class Form:
    plan: Plan
    link: str  # that opened it
    usable: bool  # there was something to do then
    outcome: Outcome | None = None
    # What the same link's other forms have done since this one was opened, by `Outcome.posted`.
    meanwhile: dict[bytes, Outcome] = attrs.Factory(dict)


class Acting:
    def __init__(self, pages: Pages, by: str) -> None:
        self._pages, self._source = pages, pages.source
        self._by = Input("by", "Recorded as", first=[by], hint="The name that the log keeps.")
        self._forms: dict[str, Form] = {}  # oldest first
        self._one_at_a_time = threading.Lock()

    def routes(self) -> list[Route]:
        root = self._pages.root
        return [
            Route(f"{root}/controls", self.controls),
            Route(f"{root}/act/{{action}}", self.open),
            Route(f"{root}/forms/{{id}}", self.show),
            Route(f"{root}/forms/{{id}}", self.submit, methods=["POST"]),
        ]

    def controls(self, request: Request) -> Response:
        source = self._source
        queues, schedules = declared_queues(source), schedules_of(source)
        return self._pages.page(
            "controls.html", queues=queues, schedules=schedules, pauses=pauses_of(source)
        )

    def open(self, request: Request) -> Response:
        if (make := PLANS.get(request.path_params["action"])) is None:
            raise HTTPException(HTTPStatus.NOT_FOUND)
        id = secrets.token_hex(8)
        plan = make(self._source, {**request.query_params, "form": id})
        self._forms[id] = Form(plan, f"{request.url.path}?{request.url.query}", not plan.obstacle())
        for old in [*self._forms][:-FORMS_KEPT]:
            self._forms.pop(old, None)
        return self._redirect(id)

    def show(self, request: Request) -> Response:
        return self._page(self._form(request), late="late" in request.query_params)

    async def submit(self, request: Request) -> Response:
        posted = parse_qs((await request.body()).decode(errors="replace"), keep_blank_values=True)
        return await anyio.to_thread.run_sync(self._submit, request, posted)

    def _submit(self, request: Request, posted: Posted) -> Response:
        form = self._form(request)
        given = sorted(each for each in posted.items() if each[0] != "by")
        digest = hashlib.sha256(repr(given).encode()).digest()
        try:
            with self._one_at_a_time:
                outcome = form.outcome = form.outcome or self._carry_out(form, posted, digest)
        except Unfit as unfit:
            status, problems = HTTPStatus.UNPROCESSABLE_ENTITY, unfit.problems
            problems[""] = "Nothing was done. Mend what is marked."
        except (InvalidInput, UnknownTask) as error:
            status, problems = HTTPStatus.CONFLICT, {"": f"Nothing was done. {error}"}
        except CallboardError as error:
            status, problems = HTTPStatus.SERVICE_UNAVAILABLE, {"": f"{error} {_SAFE}"}
        else:
            return self._redirect(request.path_params["id"], "?late" * (outcome.posted != digest))
        return self._page(form, status, posted, problems)

    def _carry_out(self, form: Form, posted: Posted, digest: bytes) -> Outcome:
        if (first := form.meanwhile.get(digest)) is not None:
            again = "Another tab had done the same since this form was made, so it was done once."
            return attrs.evolve(first, warned=[*first.warned, again])
        try:
            by = to_name(self._by.text(posted).strip(), "The name", Limits())
        except InvalidInput as error:
            raise Unfit({"by": str(error)}) from None
        said, warned = list[str](), list[str]()
        operator = Operator(self._source.path, by, said.append, warned.append)
        tasks = form.plan.carry_out(operator, posted)
        outcome = Outcome(by, self._source.now(), digest, said, warned, tasks)
        for other in [*self._forms.values()] if form.plan.adds_up else ():
            if other.link == form.link:
                other.meanwhile[digest] = outcome
        return outcome

    def _form(self, request: Request) -> Form:
        if (form := self._forms.get(request.path_params["id"])) is None:
            raise InvalidInput("This form has expired. Open it again from the task's page.")
        return form

    def _redirect(self, id: str, query: str = "") -> Response:
        return RedirectResponse(f"{self._pages.root}/forms/{id}{query}", HTTPStatus.SEE_OTHER)

    def _page(
        self,
        form: Form,
        status: HTTPStatus = HTTPStatus.OK,
        posted: Posted | None = None,
        problems: dict[str, str] | None = None,
        *,
        late: bool = False,
    ) -> Response:
        source, plan, outcome = self._source, form.plan, form.outcome
        ids = plan.tasks if outcome is None else outcome.tasks
        try:
            obstacle = None if outcome else plan.obstacle()
            states = [source.state(id) for id in ids[:TASKS_SHOWN]]
        except CallboardError as error:  # the form, and what was typed in it, must stay
            obstacle, states = str(error), []
        return self._pages.page(
            "form.html",
            status,
            form=form,
            by=self._by,
            obstacle=obstacle,
            states=[(each, _standing(each), preview(each.spec.arguments)) for each in states],
            more=max(len(ids) - TASKS_SHOWN, 0),
            posted=posted,
            problems=problems or {},
            late=late,
        )


def _standing(state: State) -> str:
    return (
        "tool_error" if isinstance(state.end, Completed) and failure_of(state.end) else state.status
    )


_SAFE = "Some of it may have been done. It is safe to send this form again."
