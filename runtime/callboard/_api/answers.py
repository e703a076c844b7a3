"""Answers as people write them."""

import itertools
from collections.abc import Mapping
from typing import Any

from callboard_statemachine.state import State

from .._errors import InvalidInput, quoted
from .._values import as_response


def whole_responses(responses: Mapping[str, Any], state: State) -> dict[str, Any]:
    """The responses, with each plain value for an open form made into an accepted form."""
    whole = {}
    for key, response in responses.items():
        question = state.questions.get(key) if isinstance(key, str) and key in state.open else None
        if question is None and _is_late(key, state):
            continue
        if question is not None and response is not None:
            response = as_response(question.request, response)
        # Otherwise a response that lacks its key would pass for answers to questions not open.
        if not (isinstance(response, Mapping) or hasattr(response, "model_dump")):
            open_now = ", ".join(map(quoted, itertools.islice(state.open, 20))) or "none"
            raise InvalidInput(
                f"The answer to {quoted(key)} does not fit: a plain value answers an open form"
                f" with one field. Open now: {open_now}. In full, answers look like"
                ' {"q1": {"action": "accept", "content": {"value": True}}}.'
            )
        whole[key] = response
    return whole


def _is_late(key: object, state: State) -> bool:
    """Past rounds are forgotten, so any key without this round's number may be one of theirs."""
    if not isinstance(key, str):
        return False
    may_be_past = state.spec.round > 0 and state.as_given(key) == key and key != "action"
    return may_be_past or key in state.questions
