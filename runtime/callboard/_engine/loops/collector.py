"""The garbage collector's settings, for where Callboard owns the process."""

import contextlib
import gc
from collections.abc import Iterator

THRESHOLD = 50_000  # new objects between two collections; Python's own is 700 or 2,000


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Keep what start-up made out of every collection, and collect less often.

    Both are undone on return. What the application has frozen or turned off stays so.
    """
    threshold, *older = gc.get_threshold()
    was_frozen = gc.get_freeze_count() > 0
    gc.freeze()
    gc.set_threshold(threshold and max(threshold, THRESHOLD), *older)
    try:
        yield
    finally:
        gc.set_threshold(threshold, *older)
        if not was_frozen:
            gc.unfreeze()
