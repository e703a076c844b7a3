"""A tool's `SecretStr` reaches the tool, and no command but `export`."""

import anyio.to_thread
import pytest
from click.testing import CliRunner
from pydantic import SecretStr

from callboard._cli import main
from tests.mcp.adapters import OnFastMCP, OnTaskServer, text
from tests.mcp.clients import connect, only_task


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("adapter", [OnTaskServer, OnFastMCP])  # the low-level server has no types
async def test_secret_argument_is_stored_and_masked(adapter, log, anyio_backend):
    async def log_in(user: str, password: SecretStr):
        return str(len(password.get_secret_value()))

    async def printed(command):
        done = await anyio.to_thread.run_sync(CliRunner().invoke, main, [command, str(log), id])
        return done.output

    served = adapter(log, {log_in: {}})
    async with connect(served.server) as client:
        assert text(await client.call_tool("log_in", {"user": "ada", "password": "s3cret"})) == "6"
        id = (await only_task(served.board)).id
    for command in ("show", "replay"):
        assert "ada" in (shown := await printed(command))
        assert "s3cret" not in shown
    assert "s3cret" in await printed("export")
