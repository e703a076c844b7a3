"""An export that can be passed on: its secrets are masked, and it can still be rerun."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from callboard_statemachine.events import Continued, Record, decode, encode

from .._errors import InvalidInput
from .._snapshots import Secrets
from .._values import MASK
from .exports import lines_of
from .sources import Source

UNMASK = "For the real ones, export the task from its log with --with-secrets."
SHORTEST = 6  # of a secret that is looked for in other text, where a shorter one is by chance

# The parts of an event that hold users' values and words. The others name things.
_VALUES = {
    *("arguments", "started_with", "meta", "origin", "memo", "requests", "responses", "result"),
    *("value", "values", "published", "message", "error", "traceback", "reply"),
}


def export(source: Source, task: str, *, with_secrets: bool) -> tuple[Iterator[str], int]:
    """The lines, and how many of them are masked."""
    records, masked = source.records(task), set(source.masked.get(task, ()))
    if with_secrets and masked:
        raise InvalidInput(f"The secrets in {source.path} are masked. {UNMASK}")
    if not with_secrets:
        for place, (before, after) in enumerate(_masked(records)):
            if after != before:
                records[place] = replace(records[place], event=decode(encode(after)))
            if _without_digests(after) != _without_digests(before):
                masked.add(records[place].seq)
    return lines_of(records, masked), len(masked)


def _masked(records: list[Record]) -> Iterator[tuple[Any, Any]]:
    """Each event's JSON before and after. A secret is looked for in its round and the next."""
    secrets, found = Secrets(records, typed=True), set[str]()
    starts = [n for n, each in enumerate(records) if not n or isinstance(each.event, Continued)]
    for start, end in itertools.pairwise([*starts, len(records)]):
        pairs = [(_plain(each), _plain(secrets.masked(each))) for each in records[start:end]]
        earlier, found = found, {text for pair in pairs for text in _hidden(*pair)}
        texts = sorted(found | earlier, key=len, reverse=True)
        for before, after in pairs:
            yield before, _scrubbed(after, texts) if texts else after


def _plain(record: Record) -> Any:
    return msgspec.json.decode(encode(record.event))


def _without_digests(event: dict[str, Any]) -> dict[str, Any]:
    """Those of messages that have been read are always blanked, and no reader misses them."""
    return event | {"spec": event.get("spec", {}) | {"read_keys": None}}


def _hidden(before: Any, after: Any) -> Iterator[str]:
    """The texts that masks have taken the place of."""
    if isinstance(before, dict | list) and (after == MASK or type(after) is type(before)):
        for key, part in before.items() if isinstance(before, dict) else enumerate(before):
            if after == MASK or key in (after if isinstance(after, dict) else range(len(after))):
                yield from _hidden(part, MASK if after == MASK else after[key])
    elif after == MASK != before and isinstance(before, str) and len(before) >= SHORTEST:
        yield before


def _scrubbed(part: Any, secrets: list[str], is_value: bool = False) -> Any:
    """With a mask wherever a handler has copied a secret, as into an exception's message."""
    if isinstance(part, dict):
        return {k: _scrubbed(v, secrets, is_value or k in _VALUES) for k, v in part.items()}
    if isinstance(part, list):
        return [_scrubbed(each, secrets, is_value) for each in part]
    for secret in secrets if is_value and isinstance(part, str) else ():
        part = part.replace(secret, MASK)
    return part
