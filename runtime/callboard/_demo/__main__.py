"""The server's process. It prints its URL, and serves the workspace until its stdin closes."""

import os
import signal
import sys
import threading
from pathlib import Path

from .serving import listen, serve, url_of
from .workspace import Workspace


def _stop_with_parent() -> None:
    os.read(0, 1)  # returns when the pipe closes, however the parent ends
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with listen() as listener:
        print(url_of(listener), flush=True)
        serve(Workspace(Path(sys.argv[1])), listener)
