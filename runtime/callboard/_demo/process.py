"""The demo's server as a subprocess, which never outlives the demo."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

import attrs

from callboard_storage.errors import CallboardError

from .workspace import Workspace

TIMEOUT = 15.0  # for a clean shutdown


@attrs.frozen
class Server:
    process: subprocess.Popen[str]
    url: str

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running_server(workspace: Workspace) -> Iterator[Server]:
    with workspace.server_output.open("a") as output:
        process = subprocess.Popen(
            # -P, or a file such as mcp.py in the current folder would be imported.
            [sys.executable, "-P", "-m", __package__, workspace.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            text=True,
            start_new_session=True,  # Ctrl-C is for the demo, which then ends its server
        )
    assert process.stdin is not None
    assert process.stdout is not None
    with process:
        try:
            if not (url := process.stdout.readline().strip()):
                raise CallboardError(f"The server did not start. See {workspace.server_output}.")
            yield Server(process, url)
            process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(TIMEOUT)
        finally:
            process.kill()
