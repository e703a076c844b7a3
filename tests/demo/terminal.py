"""`callboard demo` as a person or a script runs it."""

import contextlib
import os
import pty
import re
import signal
import subprocess
import sys
import termios
import threading

from tests.processes.process import PATIENCE, eventually

# What a shell does for a command in the foreground.
LAUNCH = """
import fcntl, runpy, signal, sys, termios
if sys.stdin.isatty():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("callboard", run_name="__main__")
"""
COLUMNS = 100


class Demo:
    def __init__(self, folder, *arguments, terminal=False, env=None):
        self._ours, theirs = pty.openpty() if terminal else os.pipe()
        if terminal:
            termios.tcsetwinsize(theirs, (40, COLUMNS))
        unset = ("NO_COLOR", "FORCE_COLOR", "COLUMNS")
        inherited = {name: value for name, value in os.environ.items() if name not in unset}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", LAUNCH, "demo", *arguments],
            stdin=theirs if terminal else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            cwd=folder,
            env={**inherited, "TMPDIR": str(folder), "TERM": "xterm", **(env or {})},
            start_new_session=True,
        )
        os.close(theirs)
        self.raw = b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with contextlib.suppress(OSError):  # how a terminal reports its end
            while chunk := os.read(self._ours, 4096):
                self.raw += chunk

    @property
    def text(self):
        """The output with no escape sequences."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw.decode(errors="replace"))

    @property
    def servers(self):
        return [int(pid) for pid in re.findall(r"process (\d+), at http", self.text)]

    def expect(self, pattern):
        eventually(lambda: re.search(pattern, self.text) or not self._reader.is_alive())
        found = re.search(pattern, self.text)
        assert found, pattern
        return found

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def wait(self):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def close(self):
        self.process.send_signal(signal.SIGKILL)
        self.wait()
        os.close(self._ours)
        return self.text
