"""Running the real `callboard ui`."""

import contextlib
import subprocess
import sys

CALLBOARD = [sys.executable, "-m", "callboard"]


@contextlib.contextmanager
def serving(log, *arguments):
    """Yields the process, and the URL that it printed."""
    command = [*CALLBOARD, "ui", str(log), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as ui:
        try:
            url = ui.stdout.readline().strip()
            assert url, ui.stderr.read()
            yield ui, url
        finally:
            ui.kill()
