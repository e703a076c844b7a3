"""Finding the task that took the place of one that failed or was cancelled."""

from callboard_statemachine.state import State, Status
from callboard_storage.browsing import listing

from .sources import Source


def successor(source: Source, state: State) -> str | None:
    """The id of its retry, or of the task that its start key has started since."""
    if state.status not in (Status.FAILED, Status.CANCELLED):
        return None
    later = listing.successors(source.reader, [state.id])
    return later[state.id].id if later else None
