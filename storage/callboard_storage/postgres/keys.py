"""The columns that only this store has. An index holds hashes, so it cannot match in part."""

from collections.abc import Mapping

import msgspec

from callboard_statemachine.state import State

from ..rows import index_row, key_text, last_of
from ..store import Key


def first_key(key: Key) -> str:
    """What the tasks that replace each other share. With no start key, each stands alone."""
    return key_text(key if key.key is None else key._replace(replaces=None))


def chosen(key: Key, chain: Mapping[str, str]) -> str | None:
    """What `find` answers, given the ids and keys of the tasks that share its `first_key`."""
    if key.replaces is not None or key.key is None:
        return next((id for id, text in chain.items() if text == key_text(key)), None)
    return last_of(chain)


def lookups(text: object) -> tuple[str | None, str | None, str | None]:
    """The `first_key`, `start_key` and `replaces` of a `key`. Raises `ValueError` if it is none."""
    if not isinstance(text, str):
        return None, None, None
    try:
        key = msgspec.json.decode(text, type=Key)
    except msgspec.DecodeError as error:
        raise ValueError(error) from error
    return first_key(key), key.key, key.replaces


def task_row(state: State) -> tuple[object, ...]:
    """The task's row in `tasks`. If its last three columns are null, they are left off."""
    row = index_row(state)
    return row if row[4] is None else (*row, *lookups(row[4]))
