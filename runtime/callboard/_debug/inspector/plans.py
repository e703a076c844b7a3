"""Each action that the inspector offers: what it says that it will do, and doing just that."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from callboard_statemachine.state import State, Status

from ..._errors import InvalidInput, quoted
from ..actions import RETRIABLE, Operator, listed, named, to_retry
from ..queues import declared_queues, schedules_of
from ..search import DEPTH, find
from ..sources import LIVE, Listed, Source
from ..successors import successor
from ..timeline import clip, duration, short_id
from .forms import LEAVE, Input, Posted, Question, Unfit, parsed, question_of
from .listing import FILTERS, filter_of

Query = Mapping[str, str]

MOST_QUESTIONS = 50
MOST_STEPS = 500


@attrs.frozen
class Plan:
    """It is fixed when its form is opened, so a form acts on nothing that it did not show."""

    title: str
    says: Sequence[str]
    button: str
    # Returns the tasks to show afterwards. Raises `Unfit`, or the operator's errors.
    carry_out: Callable[[Operator, Posted], Sequence[str]]
    tasks: Sequence[str] = ()
    inputs: Sequence[Input] = ()
    questions: Sequence[Question] = ()
    obstacle: Callable[[], str | None] = lambda: None  # why there is nothing to do by now
    adds_up: bool = False  # done twice, it has its effect twice


def answer(source: Source, query: Query) -> Plan:
    seen = _task(source, query)
    keys = list(seen.open)[:MOST_QUESTIONS]
    questions = [question_of(seen, k, f"q{n}", alone=len(keys) == 1) for n, k in enumerate(keys)]

    def closed(state: State) -> list[str]:
        still = {key: state.questions[key].request for key in keys if key in state.open}
        return [each.key for each in questions if still.get(each.key) != each.request]

    def obstacle() -> str | None:
        if not keys:
            return f"{named(seen.id)} has no open question: it is {seen.status}."
        gone = closed(source.state(seen.id))
        return f"No longer open, since this form was made: {listed(gone)}." if gone else None

    def carry_out(operator: Operator, posted: Posted) -> list[str]:
        gone, chosen, problems = closed(source.state(seen.id)), [], dict[str, str]()
        if len(gone) == len(keys):
            raise InvalidInput(obstacle() or "")
        for each in (each for each in questions if each.key not in gone):
            try:
                chosen.append((each, *each.response(posted)))
            except Unfit as unfit:
                problems |= unfit.problems
        if problems:
            raise Unfit(problems)
        if not (responses := {q.key: response for q, verb, response in chosen if verb != LEAVE}):
            raise InvalidInput("Every question is left open. Choose a response to one at least.")
        accepted = operator.answer(seen, responses)
        for each, verb, _ in chosen:
            if each.key in accepted or verb == LEAVE:
                operator.say(f"{verb}: {clip(each.text, 300)}")
        if gone:
            operator.warn(f"Ignored, as not open: {listed(gone)}.")
        return [seen.id]

    says = ["The handler goes on with your response, which cannot be taken back."]
    if len(seen.open) > len(keys):
        says.append(f"These are the first {len(keys)} of {len(seen.open):,} questions.")
    title = f"Answer {seen.spec.name}"
    return Plan(title, says, "Send", carry_out, [seen.id], [], questions, obstacle)


def send(source: Source, query: Query) -> Plan:
    seen = _task(source, query)
    awaited = [*dict.fromkeys(call.name for call in seen.waits if call.kind == "message")]
    hint = f"It waits for {listed(awaited)}." if awaited else "It waits for no message now."
    name = Input("name", "Name", first=awaited[:1], hint=hint)
    secrets = seen.inbox.secrets or {}
    value = Input("value", "Value", "password" if any(secrets.values()) else "lines")
    is_text = any(secrets.get(each) == ("",) for each in awaited[:1])  # all of it is the secret
    spelling = Input("as", "Send the value as", "radio", [f"{is_text:d}"], ["JSON", "Text"])

    def carry_out(operator: Operator, posted: Posted) -> list[str]:
        typed, text = name.text(posted), value.text(posted)
        if not typed.strip():
            raise Unfit({name.name: "A message needs a name."})
        try:
            given = text if spelling.choice(posted) else parsed(text)
        except InvalidInput as error:
            raise Unfit({value.name: f"{error} To send it as it stands, choose Text."}) from None
        # With the key, a second try is safe when the log failed to say how the first one ended.
        key = f"inspector-{query['form']}"
        operator.send(
            source.state(seen.id), typed if typed in awaited else typed.strip(), given, key
        )
        return [seen.id]

    return Plan(
        f"Send a message to {seen.spec.name}",
        ["The task keeps the message until its handler reads it. It cannot be taken back."],
        "Send",
        carry_out,
        [seen.id],
        [name, value, spelling],
        obstacle=lambda: _ended(source.state(seen.id)),
        adds_up=True,
    )


def cancel(source: Source, query: Query) -> Plan:
    seen = _task(source, query)
    wait = "Let it unwind" if seen.unwinds else f"Give it {duration(seen.spec.grace)} to stop"
    how = Input("how", "Its handler", "radio", ["0"], [wait, "End it at once"])
    says = ["The task is asked to stop, and its open questions close. Finished steps stay done."]
    if children := sum(source.counts(attrs.evolve(LIVE, parent=seen.id)).values()):
        says.append(f"Its live children are cancelled too. It has {children:,}.")

    def carry_out(operator: Operator, posted: Posted) -> list[str]:
        operator.cancel(source.state(seen.id), 0 if how.choice(posted) else None)
        return [seen.id]

    return Plan(
        f"Cancel {seen.spec.name}",
        says,
        "Cancel the task",
        carry_out,
        [seen.id],
        [how],
        obstacle=lambda: _ended(source.state(seen.id)),
    )


def retry(source: Source, query: Query) -> Plan:
    seen = _task(source, query)
    steps = [call.full_name for call in seen.calls if call.kind == "step"][-MOST_STEPS:]
    options = ["Where it left off", *(f"At the step {step}" for step in steps)]
    hint = "A step that you choose runs again, and so do all after it."
    begin = Input("begin", "Begin", "select", ["0"], options, hint)

    def obstacle() -> str | None:
        if seen.status not in RETRIABLE:
            return f"{named(seen.id)} is {seen.status}. It has not failed, nor been cancelled."
        later = successor(source, seen)
        return later and f"{named(later)} has taken its place already."

    def refuse(task: str, why: str) -> None:
        raise InvalidInput(why.replace("Pass from_step", "Choose a step"))

    def carry_out(operator: Operator, posted: Posted) -> list[str]:
        step = [None, *steps][begin.choice(posted)] if steps else None
        return [new.id for new in operator.retry([seen.id], step, refuse).values()]

    says = [
        "A new task carries this one on, with its finished steps, answers and messages.",
        _AGAIN,
    ]
    inputs = [begin] if steps else []
    return Plan(
        f"Retry {seen.spec.name}", says, "Retry", carry_out, [seen.id], inputs, obstacle=obstacle
    )


def retry_all(source: Source, query: Query) -> Plan:
    """The failed tasks that the list shows under the same filters, on all of its pages."""
    filters = {name: query[name] for name in FILTERS if query.get(name, "").strip()}
    which = source.as_meant(filter_of(filters | {"status": Status.FAILED}))
    text, cause = filters.get("search"), filters.get("cause")
    found, before = list[Listed](), None
    while True:
        page = find(source, which, text=text, cause=cause, before=before, limit=DEPTH)
        found += page.tasks
        if page.last is None:
            break
        before = page.last.id
    tasks = to_retry(source, found)

    def carry_out(operator: Operator, posted: Posted) -> list[str]:
        def refused(task: str, why: str) -> None:
            operator.warn(why.replace("Pass from_step", "Retry it alone, and choose a step"))

        retries = attrs.evolve(operator, say=lambda text: None).retry(tasks, None, refused)
        operator.say(f"Retried {len(retries):,} of {len(tasks):,}.")
        return [new.id for new in retries.values()]

    says = ["A new task carries on each of these, with its finished steps, answers and messages."]
    says.append(f"{_AGAIN} A task that fails from now on is not included.")
    if passed := len(found) - len(tasks):
        says.append(f"Left out: {passed:,} that had a retry, or whose parent has or gets one.")
    title = f"Retry {len(tasks):,} failed task{'s' * (len(tasks) != 1)}"
    nothing = None if tasks else "No task is left to retry."
    return Plan(title, says, title, carry_out, tasks, obstacle=lambda: nothing)


def pause(source: Source, query: Query) -> Plan:
    return _steer(source, query, paused=True)


def resume(source: Source, query: Query) -> Plan:
    return _steer(source, query, paused=False)


def trigger(source: Source, query: Query) -> Plan:
    name = _known(source, "schedule", query)
    handler = schedules_of(source)[name].handler
    return Plan(
        f"Trigger the schedule {name}",
        [f"A task of {handler} starts now, unless the last one is live. The next tick stays."],
        "Trigger",
        lambda operator, posted: [operator.trigger(name).id],
        adds_up=True,
    )


PLANS = {
    each.__name__: each for each in (answer, send, cancel, retry, retry_all, pause, resume, trigger)
}

_AGAIN = "Code outside finished steps runs again."
_STEERING = {
    ("queue", True): "In every process, it takes tasks and starts none, nor tries one again, until"
    " it is resumed. Tasks at work go on, and so do timeouts.",
    ("queue", False): "The tasks that wait in it begin to start, within its limits.",
    ("schedule", True): "It starts no task until it is resumed. Ticks that pass never run.",
    ("schedule", False): "It goes on at its next tick. Those that it missed do not run.",
}


def _steer(source: Source, query: Query, *, paused: bool) -> Plan:
    kind, verb = "queue" if "queue" in query else "schedule", "Pause" if paused else "Resume"
    name = _known(source, kind, query)

    def carry_out(operator: Operator, posted: Posted) -> list[str]:
        operator.steer(kind, name, paused=paused)
        return []

    return Plan(f"{verb} the {kind} {name}", [_STEERING[kind, paused]], verb, carry_out)


def _known(source: Source, kind: str, query: Query) -> str:
    known = declared_queues(source) if kind == "queue" else schedules_of(source)
    if (name := query.get(kind, "")) not in known:
        raise InvalidInput(f"There is no {kind} {quoted(name)}.")
    return name


def _task(source: Source, query: Query) -> State:
    return source.state(source.resolve(query.get("task", "")))


def _ended(state: State) -> str | None:
    return None if state.live else f"Task {short_id(state.id)} has ended: it is {state.status}."
