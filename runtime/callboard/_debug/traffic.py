"""What a task was sent and what it emitted, as far as a screen has room for."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import attrs
import msgspec

from callboard_statemachine import events as e
from callboard_statemachine.inbox import sent_in
from callboard_statemachine.outlines import stub_of
from callboard_statemachine.state import State

from .timeline import clip, preview

LONGEST_MESSAGE = 500  # characters. Its event has the rest
MOST_CHUNKS, LONGEST_OUTPUT = 5000, 100_000  # on one page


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


@attrs.frozen
class Passage:
    """Values in a row from one run of one step. Text is joined, and others get a line each."""

    first: int
    last: int
    text: str
    is_text: bool
    step: str | None
    seq: int
    replaced: bool


def _text(value: e.Json) -> str:
    start = bytes(memoryview(value)[: 4 * LONGEST_MESSAGE + 4])
    return clip(start.decode(errors="ignore"), LONGEST_MESSAGE)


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
                    ShownMessage(sent.name, _text(sent.value), each.by, record.seq, seq in unread)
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
        text = f"{stub.size:,} bytes, in event {stub.seq}" if stub else _text(sent.value)
        taken[sent.name] -= 1
        yield ShownMessage(sent.name, text, each.by, seq, unread=taken[sent.name] < 0)


def _newest_first(state: State, records: Sequence[e.Record]) -> Iterator[tuple[ShownChunk, e.Json]]:
    for record in reversed(records):
        if record.seq <= state.seq and isinstance(event := record.event, e.Emitted):
            step, replaced = "/".join(event.path) or None, state.output.is_replaced(event)
            for position, value in reversed([*enumerate(event.values, event.first)]):
                yield ShownChunk(position, preview(value), step, record.seq, replaced), value


def last_output(state: State, records: Sequence[e.Record], most: int) -> list[ShownChunk]:
    """The newest values that it had emitted by `state`, oldest first."""
    return [chunk for chunk, _ in itertools.islice(_newest_first(state, records), most)][::-1]


def passages(state: State, records: Sequence[e.Record], last: int) -> list[Passage]:
    """A page of this round's output, which ends at position `last`."""
    page, room = list[tuple[ShownChunk, e.Json]](), LONGEST_OUTPUT
    for chunk, value in _newest_first(state, records):
        if chunk.position <= last:
            room -= len(value)
            if page and (room < 0 or len(page) == MOST_CHUNKS):
                break
            page.append((chunk, value))

    def run_of(each: tuple[ShownChunk, e.Json]) -> tuple[str | None, bool, bool]:
        return each[0].step, each[0].replaced, memoryview(each[1])[0] == ord('"')

    found = []
    for (step, replaced, is_text), run in itertools.groupby(reversed(page), run_of):
        chunks, values = zip(*run, strict=True)
        if is_text:
            text = _joined([msgspec.json.decode(each, type=str) for each in values])
        else:
            text = b"\n".join(values).decode(errors="replace")
        first, final = chunks[0], chunks[-1]
        found.append(
            Passage(first.position, final.position, text, is_text, step, first.seq, replaced)
        )
    return found


def _joined(pieces: list[str]) -> str:
    """A model's tokens bring the spaces between them, and a handler's lines seldom do."""
    are_lines = all(each == each.strip() for each in pieces) and any(" " in p for p in pieces)
    return ("\n" if are_lines else "").join(pieces)
