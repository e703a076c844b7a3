"""The `callboard` command. Each subcommand is the click command in the module of its name."""

import builtins  # once imported, the module of the `list` command takes that name here
import importlib
import re
import sys
from typing import Any, NoReturn

import click

from callboard_storage.errors import CallboardError

from .._text import escaped

COMMANDS = (
    *("list", "show", "replay", "rerun", "tail", "stats", "export", "verify"),
    *("answer", "send", "cancel", "retry", "pause", "resume", "trigger"),
    *("prune", "copy", "worker", "proxy", "ui", "demo"),
)

LONGEST_ERROR = 1000

# A quotation that was cut short ends in "...", perhaps before the URL's "@".
_URL_PASSWORD = re.compile(
    r"(?<=://)[^\s:/@%]*+[:%](?:\S{0,5000}@|\S{0,100}(?='\.\.\.))"
    r"|:(?!//)[^\s@]{1,200}(?=@)"
    r"|(?i:(?:password|passwd|pwd)(?:\s*=|%3D|\\?[\"']:)).*"  # there is no telling where it ends
)


class Commands(click.Group):
    """Imports only the command that runs, and turns each error into one line."""

    def list_commands(self, ctx: click.Context) -> builtins.list[str]:
        return [*COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    def parse_args(self, ctx: click.Context, args: builtins.list[str]) -> builtins.list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            _fail(error)

    def invoke(self, ctx: click.Context) -> Any:
        if reconfigure := getattr(sys.stdout, "reconfigure", None):
            reconfigure(errors="backslashreplace")  # a task may say more than the locale can spell
        try:
            return super().invoke(ctx)
        except (click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise  # click ends these quietly; the last is from the likes of `| head`
        except (CallboardError, click.ClickException, OSError) as error:
            _fail(error)
        except Exception as error:
            _fail(CallboardError(f"Callboard met an unexpected {type(error).__name__}: {error}"))


def _fail(error: Exception) -> NoReturn:
    message = error.format_message() if isinstance(error, click.ClickException) else str(error)
    if isinstance(error, click.UsageError) and error.ctx is not None:
        message += f" See `{error.ctx.command_path} --help`."
    message = _URL_PASSWORD.sub("", message)  # a URL in the wrong place is quoted like any word
    if len(message) > LONGEST_ERROR:  # click and the system quote an argument whole
        message = f"{message[: LONGEST_ERROR // 2]} ... {message[-LONGEST_ERROR // 2 :]}"
    click.echo(f"Error: {escaped(message)}", err=True)
    raise click.exceptions.Exit(getattr(error, "exit_code", 1))


@click.group("callboard", cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="callboard")
def main() -> None:
    """Look into a Callboard log, and act on its tasks.

    LOG is a board's SQLite file or postgresql:// URL, in use or not. Commands that only read also
    take a file from `callboard export`. TASK is an id or a unique prefix of one. Where it is
    optional, it is not needed for a LOG that holds a single task.
    """
