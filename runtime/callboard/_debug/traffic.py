"""What a task was sent and what it emitted, as far as a screen has room for."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import attrs

from callboard_statemachine import events as e
from callboard_statemachine.inbox import sent_in
from callboard_statemachine.outlines import stub_of
from callboard_statemachine.state import State

from .timeline import preview


@attrs.frozen
class ShownMessage:
    name: str
    text: str
    by: str
    seq: int
    unread: bool


@attrs.frozen
class ShownChunk:
    position: int
    text: str
    step: str | None
    seq: int
    replaced: bool  # its step has run again since


def messages(state: State, records: Iterable[e.Record]) -> list[ShownMessage]:
    """All of one round that had come by `state`, inherited ones too, oldest first."""
    unread = {each.seq for line in state.inbox.lines.values() for each in line.messages.values()}
    found: list[ShownMessage] = []
    for record in (each for each in records if each.seq <= state.seq):
        if isinstance(record.event, e.Continued):
            found += _carried(record.seq, record.event.unread, state)
        earlier = record.event.events if isinstance(record.event, e.Inherited) else ()
        events: Sequence[e.Earlier | e.Record] = earlier or [record]
        for seq, each in enumerate(events, -len(earlier) or record.seq):
            if isinstance(sent := each.event, e.Sent):
                found.append(
                    ShownMessage(sent.name, preview(sent.value), each.by, record.seq, seq in unread)
                )
    return found


def _carried(seq: int, unread: Iterable[e.Earlier], state: State) -> Iterator[ShownMessage]:
    """Those that a round began with share its first event's number, and are taken oldest first."""
    taken = collections.Counter(
        sent_in(each.message).name
        for each in state.calls.values()
        if each.message and each.message.seq == seq
    )
    for each in unread:
        sent = cast(e.Sent, each.event)
        stub = stub_of(sent.value)
        text = f"{stub.size:,} bytes, in event {stub.seq}" if stub else preview(sent.value)
        taken[sent.name] -= 1
        yield ShownMessage(sent.name, text, each.by, seq, unread=taken[sent.name] < 0)


def last_output(state: State, records: Sequence[e.Record], most: int) -> list[ShownChunk]:
    """The newest values that it had emitted by `state`, oldest first."""
    found: list[ShownChunk] = []
    for record in reversed([each for each in records if each.seq <= state.seq]):
        if isinstance(event := record.event, e.Emitted) and (room := most - len(found)):
            step, replaced = "/".join(event.path) or None, state.output.is_replaced(event)
            for position, value in [*enumerate(event.values, event.first)][: -room - 1 : -1]:
                found.append(ShownChunk(position, preview(value), step, record.seq, replaced))
    return found[::-1]
