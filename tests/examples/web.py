"""An example's web server on a loopback port, which stays the same through restarts."""

import httpx2

from tests.processes.process import (
    PATIENCE,
    WITH_EXAMPLES,
    Process,
    eventually,
    free_port,
    listening,
)


class Site:
    def __init__(self, own, folder, server, *options):
        self._own, self._folder, self._port = own, folder, free_port()
        place = ["--port", self._port] if server == "uvicorn" else ["-b", f"127.0.0.1:{self._port}"]
        self._command = ["-m", server, *options, *place]
        self.http = httpx2.Client(
            base_url=f"http://127.0.0.1:{self._port}",
            headers={"Connection": "close"},  # so that any worker may take the next request
            timeout=PATIENCE,
            trust_env=False,
            verify=False,
        )

    def start(self):
        env = {**WITH_EXAMPLES, "HOME": str(self._folder)}
        process = self._own(Process(*self._command, cwd=self._folder, env=env))
        eventually(lambda: listening(self._port))
        return process
