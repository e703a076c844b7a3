"""The upstream as a command or a URL: what it is called, and how messages get to it and back."""

import collections
import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import anyio
import attrs
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import types
from mcp.client.streamable_http import streamable_http_client
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage

from ... import InvalidInput

LONGEST_MESSAGE = 256 * 2**20
MOST_RUBBISH = 1000  # lines in a row
TIME_TO_EXIT = 0.4  # after its input ends, and again after SIGTERM. Hosts give us two seconds

# What a login, a terminal, a host or a launcher sets anew each time, and no server is set up by.
_PASSING = re.compile(
    r"_|PATH|(OLD)?PWD|SHLVL|TE?MP(DIR)?|LANG|LINES|COLUMNS|(WAYLAND_)?DISPLAY|XAUTHORITY|STY|PS1"
    r"|WINDOWID|COLORTERM|INVOCATION_ID|JOURNAL_STREAM|SECURITYSESSIONID|HOSTNAME|UV|.*_PID|MANAGERPID"
    r"|(LC|SSH|XDG|DBUS|GNOME|KDE|KITTY|WEZTERM|ITERM|WT|XPC|VSCODE|UV|PIPX|VIRTUAL|CLAUDE_CODE)_.*"
    r"|(TERM|TMUX|__CF).*"
)
# It waits for a pipe from the proxy to close, which also happens if the proxy is killed outright.
_WATCHDOG = 'read _; kill -TERM "-$0" && sleep 1 && kill -KILL "-$0"'
_GONE = anyio.BrokenResourceError, anyio.ClosedResourceError, OSError


@attrs.frozen
class Target:
    """`words` may hold credentials. `label` and `digest` do not, and may be shown and stored."""

    words: Sequence[str] = attrs.field(repr=False)
    is_url: bool
    label: str
    digest: str

    @classmethod
    def of(cls, words: Sequence[str]) -> "Target":
        if is_url := words[0].lower().startswith(("http://", "https://")):
            if len(words) > 1:
                raise InvalidInput("A URL takes no arguments. Put the proxy's options before --.")
            label, identity = _host_of(words[0]), [*words]
        else:
            if shutil.which(words[0]) is None:
                hint = " Give each of its words apart." * (" " in words[0])
                raise InvalidInput(f"The command {words[0].split(' ')[0]!r} was not found.{hint}")
            own = sorted(each for each in os.environ.items() if not _PASSING.fullmatch(each[0]))
            label, identity = os.path.basename(words[0]), [*words, os.getcwd(), json.dumps(own)]
        digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:10]
        return cls(words, is_url, label, digest)

    def open(self, remains: "Remains") -> contextlib.AbstractAsyncContextManager[Any]:
        """Yields the streams to read from and to write to."""
        if self.is_url:
            return streamable_http_client(self.words[0], max_sse_event_size=LONGEST_MESSAGE)
        return _process(self.words, remains)


def _host_of(url: str) -> str:
    with contextlib.suppress(ValueError):
        if host := (parts := urlsplit(url)).hostname:
            return f"{host}:{parts.port}" if parts.port else host
    raise InvalidInput("The URL has no host, or its port is no number.")


@attrs.define
class Remains:
    """What a process leaves to explain its end. It may hold secrets, and so is never stored."""

    status: int | None = None
    stderr: bytes = b""
    rubbish: collections.deque[bytes] = attrs.Factory(lambda: collections.deque(maxlen=2))

    def __str__(self) -> str:
        said = [] if self.status is None else [f"Its exit status was {self.status}."]
        if self.rubbish:
            said.append(f"It printed what is not MCP: {_text(b' '.join(self.rubbish))!r}.")
        if self.stderr.strip():
            said.append(f"Its stderr ended with: {_text(self.stderr)}")
        return " ".join(said)


def _text(data: bytes) -> str:
    return " ".join(data.decode(errors="replace").split())


@contextlib.asynccontextmanager
async def _process(words: Sequence[str], remains: Remains) -> AsyncIterator[Any]:
    """Unlike the SDK's, it hands on the whole environment, and always ends the process group."""
    incoming, to_read = anyio.create_memory_object_stream[SessionMessage]()
    to_write, outgoing = anyio.create_memory_object_stream[SessionMessage]()

    async def read(stdout: ByteReceiveStream) -> None:
        lines, rubbish = BufferedByteReceiveStream(stdout), 0
        with incoming, contextlib.suppress(anyio.IncompleteRead, anyio.DelimiterNotFound, *_GONE):
            while rubbish < MOST_RUBBISH:
                line = await lines.receive_until(b"\n", LONGEST_MESSAGE)
                try:
                    parsed = json.loads(line.decode("utf-8-sig", "replace"))
                    message = types.jsonrpc_message_adapter.validate_python(parsed, by_name=False)
                except (ValueError, RecursionError):  # many servers print a banner, and then work
                    rubbish += 1
                    remains.rubbish.extend([line[:100]] if line.strip() else [])
                else:
                    rubbish = 0
                    await incoming.send(SessionMessage(message))

    async def write(stdin: ByteSendStream) -> None:
        with outgoing, contextlib.suppress(*_GONE):
            async for each in outgoing:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await stdin.send(f"{line}\n".encode())

    async def pass_on(stderr: ByteReceiveStream) -> None:
        with contextlib.suppress(*_GONE):
            async for data in stderr:
                remains.stderr = (remains.stderr + data)[-500:]
                with contextlib.suppress(OSError):  # in a thread, since a host may not read it
                    await anyio.to_thread.run_sync(_to_stderr, data, abandon_on_cancel=True)

    async def notice_exit(process: Process) -> None:
        while process.returncode is None:  # its own children may keep its pipes open
            await anyio.sleep(0.25)
        await anyio.sleep(0.25)  # for its last messages
        incoming.close()

    command = [shutil.which(words[0]) or words[0], *words[1:]]
    with incoming, to_read, to_write, outgoing:
        async with anyio.create_task_group() as group, _group_of(command) as process:
            assert process.stdin and process.stdout and process.stderr  # noqa: PT018
            group.start_soon(read, process.stdout)
            group.start_soon(write, process.stdin)
            group.start_soon(pass_on, process.stderr)
            group.start_soon(notice_exit, process)
            try:
                yield to_read, to_write
            finally:
                with anyio.CancelScope(shield=True):
                    await _let_exit(process, remains)
                group.cancel_scope.cancel()


def _to_stderr(data: bytes) -> None:
    sys.stderr.buffer.write(data)
    sys.stderr.buffer.flush()


async def _let_exit(process: Process, remains: Remains) -> None:
    assert process.stdin
    with anyio.move_on_after(TIME_TO_EXIT):
        with contextlib.suppress(*_GONE):
            await process.stdin.aclose()
        await process.wait()
        await anyio.sleep(0.01)  # for the end of its stderr
    remains.status = process.returncode


@contextlib.asynccontextmanager
async def _group_of(command: Sequence[str]) -> AsyncIterator[Process]:
    """A process, and all that it starts. Under `npx`, the server itself is a grandchild."""
    watchdog = None
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(command, start_new_session=True)
    try:
        if os.name == "posix":
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, str(process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            if os.name == "posix":
                await terminate_posix_process_tree(process, TIME_TO_EXIT)
            if watchdog is not None:
                with watchdog:
                    watchdog.kill()
            with anyio.move_on_after(TIME_TO_EXIT):
                await process.aclose()
