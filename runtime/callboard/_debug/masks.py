"""An event as an operator may see it, with a mask in the place of each secret."""

from typing import TypeVar

from msgspec.structs import replace

from callboard_statemachine import events as e

from .._core.values import masked

E = TypeVar("E", e.Record, e.Earlier)


def without_secrets(record: E) -> E:
    match event := record.event:
        case e.Created():
            event = replace(event, arguments=masked(event.arguments, event.types))
        case e.StepRecorded() | e.Completed():
            event = replace(event, result=masked(event.result, event.types))
        case e.Inherited(events):
            event = replace(event, events=tuple(map(without_secrets, events)))
    return replace(record, event=event)
