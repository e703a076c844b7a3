"""`callboard ui`"""

import contextlib
from pathlib import Path
from urllib.parse import quote

import click

from .._debug.sources import open_source
from .acting import operator
from .parameters import log_argument, task_argument
from .terminal import FAINT, say, say_if_masked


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
@click.option("--act", is_flag=True, help="Let it answer, send, cancel, retry, pause and trigger.")
@click.option(
    "--by",
    metavar="NAME",
    envvar=["USER", "USERNAME"],
    default="operator",
    help="With --act, whom its forms name as the cause.  [default: your login name]",
)
def ui(log: Path, task: str | None, host: str, port: int, act: bool, by: str) -> None:
    """Browse tasks in a web inspector, which only reads unless you pass --act.

    Prints a URL, and serves it until Ctrl-C. The URL holds a token that is new each time: anyone
    who has it and can reach the port can read the whole log, and with --act can act on every task.
    With TASK, it leads to that task.
    """
    # Imported here because `callboard --help` loads every command, and needs no web server.
    from .._debug.inspector.access import Access, is_loopback
    from .._debug.inspector.server import application, listen, server_of

    if not host:  # to a socket that means every address, which no one should get by a slip
        raise click.BadParameter("it is empty.", param_hint="'--host'")
    access = Access(host.strip("[]") or host)
    if act:
        with open_source(log) as source:
            act = not source.is_export
        if act:  # before the pages open the log, since this may upgrade it
            operator(log, by).check()
        else:
            say((f"{log} is an export, which can only be read.", "yellow"), err=True)
    with open_source(log) as source:
        say_if_masked(source)
        page = "" if task is None else f"tasks/{quote(source.resolve(task), safe='')}"
        with listen(access.host, port) as listener, contextlib.suppress(KeyboardInterrupt):
            server = server_of(application(source, access, by if act else None))
            url = access.url(listener.getsockname()[1]) + page
            if not is_loopback(listener.getsockname()[0]):
                warning = "Other machines can connect, and nothing is encrypted. Prefer a tunnel."
                say(("Warning: ", "yellow"), warning, err=True)
            doing = f"Inspecting {log}" + f", and acting on it as {by}" * act
            say((f"{doing}. Press Ctrl-C to stop.", FAINT), err=True)
            say(url)
            server.run([listener])
