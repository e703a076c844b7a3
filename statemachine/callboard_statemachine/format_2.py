"""Reading events of format 2, which spelled a call as `step:charge` or `message:paid#1`."""

from typing import Any

import msgspec

_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def respelled(event: bytes | str | msgspec.Raw) -> bytes:
    """The same event as format 3 has it. Users' values stay as they are, byte for byte."""
    fields: dict[str, Any] = _fields(event)
    for name in fields.keys() & {"call", "calls", "forgets", "names", "events"}:
        match name, msgspec.json.decode(fields[name]):
            case "call", str(call):
                fields[name] = _call(call)
            case "calls" | "forgets", list(calls):
                fields[name] = [_call(each) if isinstance(each, str) else each for each in calls]
            case "names", list(sleeps):
                fields["calls"] = [["sleep", [each]] for each in sleeps]
            case "events", list():
                inherited = msgspec.json.decode(fields[name], type=list[dict[str, msgspec.Raw]])
                fields[name] = [
                    {**each, "event": msgspec.Raw(respelled(each.get("event", b"{}")))}
                    for each in inherited
                ]
    return msgspec.json.encode(fields)


def _call(text: str) -> list[object]:
    kind, _, name = text.partition(":")
    stem, _, number = name.rpartition("#")
    if kind in ("message", "task") and number.isdecimal():
        return [kind, [stem], int(number[:18])]
    return [kind, [name]]
