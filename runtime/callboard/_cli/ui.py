"""`callboard ui`"""

import contextlib
from pathlib import Path
from urllib.parse import quote

import click

from .._debug.sources import open_source
from .parameters import log_argument, task_argument
from .terminal import FAINT, say


@click.command()
@log_argument
@task_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="The port to listen on. By default, any that is free.",
)
def ui(log: Path, task: str | None, host: str, port: int) -> None:
    """Browse tasks in a read-only web inspector.

    Prints a URL, and serves it until Ctrl-C. The URL holds a token that is new each time: anyone
    who has it and can reach the port can read the whole log. With TASK, it leads to that task.
    """
    # Imported here because `callboard --help` loads every command, and needs no web server.
    from .._debug.inspector.access import Access, is_loopback
    from .._debug.inspector.server import application, listen, server_of

    if not host:  # to a socket that means every address, which no one should get by a slip
        raise click.BadParameter("it is empty.", param_hint="'--host'")
    access = Access(host.strip("[]") or host)
    with open_source(log) as source:
        page = "" if task is None else f"tasks/{quote(source.resolve(task), safe='')}"
        with listen(access.host, port) as listener, contextlib.suppress(KeyboardInterrupt):
            server = server_of(application(source, access))
            url = access.url(listener.getsockname()[1]) + page
            if not is_loopback(listener.getsockname()[0]):
                warning = "Other machines can connect, and nothing is encrypted. Prefer a tunnel."
                say(("Warning: ", "yellow"), warning, err=True)
            say((f"Inspecting {log}. Press Ctrl-C to stop.", FAINT), err=True)
            say(url)
            server.run([listener])
