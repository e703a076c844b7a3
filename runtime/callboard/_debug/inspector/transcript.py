"""An agent's run as a conversation: what the model said, what was approved, what tools gave."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from callboard_statemachine import events as e

from ..timeline import Moment, answer_text, clip, exception_text, preview, question_text
from ..turns import agent_result, agent_step

LONGEST = 1000  # characters. Its event has the rest


class Said(NamedTuple):
    seq: int
    kind: str
    label: str
    text: str
    depth: int = 0  # how many steps hold it, as a tool does a sub-agent


def transcript(entries: Iterable[Moment]) -> Iterator[Said]:
    """Nothing, unless there is an agent's step."""
    has_begun = False
    for entry in entries:
        seq, event = entry.record.seq, entry.record.event
        match event:
            case e.StepRecorded(name, result) if step := agent_step(name):
                has_begun, text = True, agent_result(name, result) or preview(result)
                yield Said(seq, *step, clip(text, LONGEST), len(event.inside))
            case e.StepFailed(name) if step := agent_step(name):
                has_begun, text = True, exception_text(event)
                yield Said(seq, "failed", step[1], clip(text, LONGEST), len(event.inside))
            case e.Asked(requests) if has_begun:
                text = " ".join(map(question_text, requests.values()))
                yield Said(seq, "question", "", clip(text, LONGEST))
            case e.Answered(responses) if has_begun:
                text = ", ".join(map(answer_text, responses.values()))
                yield Said(seq, "answer", entry.record.by, clip(text, LONGEST))
