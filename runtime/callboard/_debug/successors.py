"""Finding the task that took the place of one that failed or was cancelled."""

from callboard_statemachine.state import State, Status
from callboard_storage.store import Key

from .sources import Source


def successor(source: Source, state: State) -> str | None:
    """The id of its retry, or of the task that its start key has started since."""
    if state.status not in (Status.FAILED, Status.CANCELLED):
        return None
    spec = state.spec
    return source.reader.find(Key(spec.owner, spec.name, spec.parent, spec.key, replaces=state.id))
