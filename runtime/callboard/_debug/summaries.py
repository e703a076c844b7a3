"""A task as a list shows it: what it waits for, or why it failed."""

from collections.abc import Sequence

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.state import State, Status
from callboard_storage.browsing.listing import Listed

from .failures import Failure, failure_of
from .timeline import preview, question_text


@attrs.frozen
class OpenQuestion:
    key: str
    text: str
    url: str | None
    asked_at: float


@attrs.frozen
class Summary:
    """If its events are damaged, `message` says how."""

    id: str
    name: str
    owner: str | None
    parent: str | None
    status: str
    created_at: float
    updated_at: float
    events: int
    message: str | None = None
    arguments: str = ""
    holder: str | None = None  # while it is live
    questions: Sequence[OpenQuestion] = ()
    failure: Failure | None = None  # a tool's error too
    key: str | None = None
    waiting_for: str | None = None
    begun: bool = True
    later: Listed | None = None  # the retry that has taken its place

    @property
    def live(self) -> bool:
        return self.status in (Status.WORKING, Status.INPUT_REQUIRED)

    @property
    def standing(self) -> str:
        """Its status, or a word for what the status would hide."""
        if self.later:
            return "retried"
        if self.status == Status.COMPLETED and self.failure:
            return "tool_error"
        return self.status if self.begun else "not_begun"


def summary_of(task: Listed, state: State, records: Sequence[e.Record]) -> Summary:
    return Summary(
        *task,
        message=state.message,
        arguments=preview(state.spec.arguments),
        holder=state.holder if state.live else None,
        questions=open_questions(state, records),
        failure=failure_of(records[-1].event),
        key=None if state.spec.unkeyed else state.spec.key,
        waiting_for=state.waiting_for,
        begun=state.attempt > 0 or state.status != Status.WORKING,
    )


def open_questions(state: State, records: Sequence[e.Record]) -> list[OpenQuestion]:
    """Oldest first. One that a retry took over has waited since the retry began."""
    asked = {k: r.at for r in records if isinstance(r.event, e.Asked) for k in r.event.requests}
    requests = {key: state.questions[key].request for key in state.open}
    return [
        OpenQuestion(key, question_text(request), _url(request), asked.get(key, state.created_at))
        for key, request in requests.items()
    ]


def _url(request: e.Json) -> str | None:
    match msgspec.json.decode(request):
        case {"params": {"url": str(url)}}:
            return url
    return None
