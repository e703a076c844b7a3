"""What a task was sent and what it emitted, as far as a screen has room for."""

import collections
from collections.abc import Iterable, Sequence

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.state import State

from .timeline import preview


@attrs.frozen
class Message:
    name: str
    text: str
    by: str
    seq: int
    unread: bool


@attrs.frozen
class Chunk:
    position: int
    text: str
    step: str | None
    seq: int
    replaced: bool  # its step has run again since


def messages(state: State, records: Iterable[e.Record]) -> list[Message]:
    """All that had come by `state`, inherited ones too, oldest first."""
    found, counts = [], collections.Counter[str]()
    for record in records:
        event = record.event
        for each in event.events if isinstance(event, e.Inherited) else [record]:
            if isinstance(sent := each.event, e.Sent) and record.seq <= state.seq:
                unread = counts[sent.name] in state.mailbox(sent.name).letters
                found.append(Message(sent.name, preview(sent.value), each.by, record.seq, unread))
                counts[sent.name] += 1
    return found


def last_output(state: State, records: Sequence[e.Record], most: int) -> list[Chunk]:
    """The newest values that it had emitted by `state`, oldest first."""
    found: list[Chunk] = []
    for record in reversed(records[: state.seq]):
        if isinstance(event := record.event, e.Emitted) and (room := most - len(found)):
            replaced = event.step is not None and event.attempt < state.output.attempts[event.step]
            for position, value in [*enumerate(event.values, event.first)][: -room - 1 : -1]:
                found.append(Chunk(position, preview(value), event.step, record.seq, replaced))
    return found[::-1]
