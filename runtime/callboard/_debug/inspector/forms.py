"""A form's inputs. Those for a question are made from its schema, and read back as its response."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs

from callboard_statemachine.events import Json
from callboard_statemachine.state import State

from ..._config import Limits
from ..._errors import InvalidInput
from ..._values import check_response, from_json, kind_of
from ..fields import Field, fields_of, spelled
from ..timeline import question_text

Posted: TypeAlias = Mapping[str, Sequence[str]]
Widget: TypeAlias = Literal["text", "password", "date", "lines", "select", "radio", "checkbox"]

MOST_RADIOS = 8
LEAVE = "Leave open"

_APPROVAL = re.compile(r"(^|/)approve\b")  # the key of the proxy's, or of an agent's
_EXAMPLES = {
    "integer": "A whole number.",
    "number": "A number.",
    "date-time": "A date and time, such as 2030-01-31T14:30:00+01:00.",
    "email": "An email address.",
    "uri": "A URL.",
}


class Unfit(Exception):
    """What is wrong with a posted form, by the input's name."""

    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems


@attrs.frozen
class Input:
    """An option is posted by its number, since a browser may change text on the way."""

    name: str
    label: str
    widget: Widget = "text"
    first: Sequence[str] = ()  # what it holds before anything is typed
    options: Sequence[str] = ()
    hint: str = ""
    optional: bool = False

    def text(self, posted: Posted) -> str:
        return "".join(posted.get(self.name, ())[:1]).replace("\r\n", "\n")

    def chosen(self, posted: Posted) -> list[int]:
        given = set(posted.get(self.name, ()))
        return [n for n in range(len(self.options)) if str(n) in given]

    def choice(self, posted: Posted) -> int:
        if len(chosen := self.chosen(posted)) != 1:
            raise Unfit({self.name: "Choose one."})
        return chosen[0]


@attrs.frozen
class Question:
    """An open question as a part of a form."""

    key: str
    request: Json
    fields: Sequence[tuple[Field | None, Input]]  # with no field, it takes the response as JSON
    verb: Input
    responses: Sequence[dict[str, Any] | None]  # for each verb; None if the fields make it

    @property
    def text(self) -> str:
        return question_text(self.request)

    @property
    def params(self) -> Any:
        return from_json(self.request).get("params") or {}

    def response(self, posted: Posted) -> tuple[str, Any]:
        """The verb that was chosen, and the response for it. Raises `Unfit`."""
        verb = self.verb.options[place := self.verb.choice(posted)]
        if verb == LEAVE:
            return verb, None
        response, problems = self.responses[place], dict[str, str]()
        if response is None:
            response = {"action": "accept", "content": {}}
            for field, each in self.fields:
                try:
                    if field is None:
                        response = parsed(each.text(posted))
                    else:
                        response["content"] |= _read(field, each, posted)
                except InvalidInput as error:
                    problems[each.name] = str(error)
        if problems:
            raise Unfit(problems)
        try:
            check_response(self.key, self.request, response, Limits())
        except InvalidInput as error:
            raise Unfit({self.verb.name: str(error)}) from None
        return verb, response


def question_of(state: State, key: str, name: str, *, alone: bool) -> Question:
    """Its inputs' names begin with `name`. Beside others, it may be left open."""
    request = state.questions[key].request
    kind = kind_of(from_json(request))
    fields = fields_of(request) if kind == "form" else []
    inputs: list[tuple[Field | None, Input]] = []
    verbs: dict[str, dict[str, Any] | None] = {"Answer": None, "Decline": {"action": "decline"}}
    hint = ""
    match fields:
        case [Field(kind="boolean", name="value", schema=schema)]:
            hint = str(schema.get("description", ""))
            yes, no = ({"action": "accept", "content": {"value": each}} for each in (True, False))
            if _APPROVAL.search(key):
                verbs = {"Approve": yes, "Refuse": no}
            else:
                verbs = {"Yes": yes, "No": no, "Decline": verbs["Decline"]}
        case [_, *_]:
            before = _turned_down(state, key)
            inputs = [(f, _input(f, f"{name}-{n}", before)) for n, f in enumerate(fields)]
        case _ if kind in ("form", "url"):
            accept: dict[str, Any] = {"action": "accept"} | (
                {"content": {}} if kind == "form" else {}
            )
            verbs = {"Accept": accept, "Decline": verbs["Decline"]}
        case _:
            verbs = {"Answer": None}
            inputs = [(None, Input(f"{name}-0", "The response, as JSON", "lines"))]
    # Nothing is approved or accepted unless someone chooses that.
    first = [str(len(verbs))] if not alone else ["0"] if inputs else []
    verb = Input(name, "Your response", "radio", first, [*verbs, *[LEAVE] * (not alone)], hint)
    return Question(key, request, inputs, verb, [*verbs.values()])


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"This is not JSON: {error}.") from None


def _turned_down(state: State, key: str) -> Mapping[str, Any]:
    """A handler asks again, as `KEY~2`, if its own validation refuses an answer. That answer."""
    stem, _, number = state.as_given(key).rpartition("~")
    if stem and number.isdecimal() and len(number) < 10:
        earlier = state.in_round(stem if number == "2" else f"{stem}~{int(number) - 1}")
        match earlier in state.questions and from_json(state.questions[earlier].response):
            case {"content": dict(content)}:
                return content
    return {}


def _choices(field: Field) -> dict[str, tuple[Any, str]]:
    yes_or_no = {"true": (True, "Yes"), "false": (False, "No")}
    return field.choices or (yes_or_no if field.kind == "boolean" else {})


def _input(field: Field, name: str, before: Mapping[str, Any]) -> Input:
    schema, many, choices = field.schema, field.kind == "array", _choices(field)
    value = None if field.secret else before.get(field.name, schema.get("default"))
    first = [spelled(v) for v in (value if isinstance(value, list) else [value]) if v is not None]
    shape = str(schema.get("x-format") or schema.get("format") or field.kind)
    hints = [schema.get("description"), not choices and _EXAMPLES.get(shape)]
    options, optional = [title for _, title in choices.values()], not field.required
    widget: Widget = "lines" if shape == "string" else "date" if shape == "date" else "text"
    if field.secret:
        widget, options = "password", []
    elif choices:
        widget = "checkbox" if many else "radio" if len(choices) <= MOST_RADIOS else "select"
        first = [str(n) for n, each in enumerate(choices) if each in first]
    elif many:
        widget, first, hints = "lines", ["\n".join(first)], [*hints, "One to a line."]
    hint = " ".join(str(each) for each in hints if each)
    label = "Your answer" if field.label.lower() == "value" else field.label
    return Input(name, label, widget, first, options, hint, optional and "default" not in schema)


def _read(field: Field, input: Input, posted: Posted) -> dict[str, Any]:
    text, many = input.text(posted), field.kind == "array"
    if input.options:
        choices = [*_choices(field)]
        texts = [choices[n] for n in input.chosen(posted)]
    else:
        texts = [each for each in (text.split("\n") if many else [text]) if each.strip()]
    # The default was there to see, so whoever took it out does not want it.
    if not texts and field.schema.get("default") and input.widget in ("lines", "checkbox"):
        return field.checked([] if many else text)
    return field.read(texts)
