"""Moving a cursor, which succeeds only if no process has moved it since it was read."""

import msgspec

from callboard_storage.store import Cursor, Store

from .router import Router


def moved(cursor: Cursor, value: object) -> Cursor:
    return Cursor(cursor.name, cursor.version + 1, msgspec.json.encode(value).decode())


async def write(router: Router, store: Store, cursor: Cursor) -> bool:
    """False if another process came first."""
    return not await router.between_groups(lambda: store.append([], [cursor]))
