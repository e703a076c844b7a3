"""Running `callboard`: in this process, in one of its own, or at a terminal."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
import termios
from importlib import metadata
from typing import NamedTuple

from click.testing import CliRunner

main = metadata.entry_points(group="console_scripts")["callboard"].load()
COMMANDS = main.list_commands(None)

# A process that was started in the background inherits a Ctrl-C that is ignored.
PROGRAM = [
    *(sys.executable, "-P", "-c"),
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    "import callboard.__main__",
]


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def lines(self):
        """The output's lines, with one space between columns."""
        return [" ".join(line.split()) for line in self.out.splitlines()]


def _word(argument):
    return os.fspath(argument) if isinstance(argument, os.PathLike) else str(argument)


def attempt(*arguments, input=None, color=False):
    result = CliRunner().invoke(
        main, [*map(_word, arguments)], input=input, color=color, catch_exceptions=False
    )
    return Ran(result.exit_code, result.stdout, result.stderr)


def callboard(*arguments, **options):
    """Run a command that must succeed."""
    ran = attempt(*arguments, **options)
    assert ran.code == 0, ran.err
    return ran


def data(*arguments, **options):
    return json.loads(callboard(*arguments, "--json", **options).out)


def error_of(*arguments, **options):
    """Run a command that must fail with one line, which is returned."""
    ran = attempt(*arguments, **options)
    assert ran.code != 0
    assert ran.out == ""
    [line] = ran.err.splitlines()
    assert line.startswith("Error: ")
    assert "unexpected" not in line
    return line.removeprefix("Error: ")


@contextlib.contextmanager
def started(*arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*PROGRAM, *map(_word, arguments)]
    with subprocess.Popen(command, text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def in_a_process(*arguments, input="", **options):
    with started(*arguments, **options) as process:
        out, err = process.communicate(input)
    return Ran(process.returncode, out, err)


def at_a_terminal(*arguments, keys="", env=None, cwd=None):
    """`out` is all that reached the screen, escapes included. `keys` are typed ahead."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 100))
    inherited = {name: os.environ[name] for name in os.environ.keys() - {"NO_COLOR", "COLUMNS"}}
    env = {**inherited, "TERM": "xterm", **(env or {})}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with open(ours, "r+b", 0) as terminal, started(*arguments, env=env, cwd=cwd, **streams) as run:
        os.close(theirs)
        terminal.write(keys.encode())
        screen = b""
        with contextlib.suppress(OSError):  # how a terminal reports its end
            while chunk := terminal.read(4096):
                screen += chunk
        return Ran(run.wait(), screen.decode().replace("\r\n", "\n"), "")


def uncoloured(text):
    return re.sub(r"\x1b\[\d+m", "", text)
