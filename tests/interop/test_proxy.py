"""Other people's servers answer through the proxy as they do directly."""

import functools
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import StdioServerParameters, types

from tests.docs.pages import ROOT, blocks
from tests.interop import installs, serving
from tests.interop.driving import outcomes
from tests.interop.test_clients import CLIENTS
from tests.interop.test_conformance import SCENARIOS, conformance
from tests.mcp.adapters import text
from tests.mcp.clients import KINDS, connect
from tests.proxy.rig import PROXY, Rig

pytestmark = [
    pytest.mark.interop,
    pytest.mark.timeout(900),
    pytest.mark.filterwarnings("ignore::mcp.MCPDeprecationWarning"),
]


@pytest.fixture
def anyio_backend():
    return "asyncio"


def server_and_calls(name, data):
    """`data` is an empty folder for the server's files."""
    if name == "mcp 1.x":
        command = [str(installs.python("fastmcp-3")), str(serving.SERVERS / "old_sdk.py")]
        return command, [["count", {"trays": 3}], ["order", {}], ["refuse", {}]]
    command = installs.npm_server(name)
    if name == "filesystem":
        note = {"path": str(data / "note.txt")}
        write, missing = note | {"content": "Grüße"}, {"path": str(data / "none.txt")}
        calls = [["write_file", write], ["read_text_file", note], ["read_text_file", missing]]
        return [*command, str(data)], calls
    if name == "memory":
        ada = {"name": "Ada", "entityType": "person", "observations": ["counts"]}
        calls = [["create_entities", {"entities": [ada]}], ["read_graph", {}]]
        return [shutil.which("env"), f"MEMORY_FILE_PATH={data / 'memory.jsonl'}", *command], calls
    return command, [
        ["echo", {"message": "hi"}],
        ["get-structured-content", {"location": "Chicago"}],
        ["trigger-long-running-operation", {"duration": 0.2, "steps": 2}],
        ["get-sum", {"a": 1, "b": 2}],
    ]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")

    @functools.cache
    def seen(driver, style, server, *, proxied):
        folder = tmp_path_factory.mktemp(driver)
        shutil.rmtree(data)
        data.mkdir()
        command, calls = server_and_calls(server, data)
        proxy = [*PROXY, str(folder / "tasks.db"), "--"] if proxied else []
        return outcomes(driver, style, [*proxy, *command], calls, folder)

    return seen


@pytest.mark.parametrize("server", [*installs.SERVERS, "mcp 1.x"])
@pytest.mark.parametrize(("driver", "style"), [*CLIENTS, ("openai_agents", "plain")])
def test_each_client_gets_what_it_gets_directly(seen, driver, style, server):
    directly = seen(driver, "plain", server, proxied=False)  # none of these servers has tasks
    assert "text" in directly[0]
    assert seen(driver, style, server, proxied=True) == directly


async def tour(command, kind):
    """All that server-everything offers and that does not depend on the time."""

    async def sample(context, params):
        said = types.TextContent(text="Sampled.")
        return types.CreateMessageResult(role="assistant", content=said, model="none")

    async def decline(context, params):
        return types.ElicitResult(action="decline")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///home", name="Home")])

    server = StdioServerParameters(command=command[0], args=command[1:])
    asked = {"sampling_callback": sample, "elicitation_callback": decline}
    async with connect(server, kind, list_roots_callback=roots, **asked) as client:
        resources = (await client.list_resources()).resources
        team = types.PromptReference(name="completable-prompt")
        tools = (await client.list_tools()).tools
        seen = [
            (client.server_info, client.instructions, client.server_capabilities.resources),
            [tool.model_dump(exclude={"execution"}) for tool in tools],
            (await client.list_prompts()).prompts,
            (await client.get_prompt("args-prompt", {"city": "Oslo"})).messages,
            (await client.complete(team, {"name": "department", "value": "E"})).completion,
            (await client.list_resource_templates()).resource_templates,
            (resources, (await client.read_resource(resources[0].uri)).contents),
        ]
        for name, arguments in [
            ("get-tiny-image", {}),
            ("get-sum", {"a": "one"}),
            ("trigger-sampling-request", {"prompt": "Say something."}),
            ("trigger-elicitation-request", {}),
            ("get-roots-list", {}),
        ]:
            result = await client.call_tool(name, arguments)
            seen.append((result.content, result.is_error))
        if "proxy" in command:  # this tool runs only as a 2025 task, which the client lacks
            research = {"topic": "python", "ambiguous": True}
            assert "declined" in text(await client.call_tool("simulate-research-query", research))
        return seen


@pytest.mark.parametrize("kind", KINDS)
async def test_all_of_server_everything_passes_through(tmp_path, kind):
    command = installs.npm_server("everything")
    proxied = await tour(Rig(tmp_path).command(upstream=command), kind)
    assert proxied == await tour(command, "waits-2025")


async def test_readmes_line_for_a_host_runs_from_a_built_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wo", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    [block] = [each for each in blocks(ROOT / "README.md") if each.language == "json"]
    [entry] = json.loads(block.text)["mcpServers"].values()
    *args, npx, _, package = entry["args"]
    assert (entry["command"], npx) == ("pipx", "npx")
    assert package.endswith("/server-memory")
    args = [re.sub(r".*\.whl", wheel.as_posix(), each) for each in args]
    args = [each.replace("/path/to", str(tmp_path)) for each in args]
    own = {"PIPX_HOME": str(tmp_path / "pipx"), "MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    server = StdioServerParameters(
        command=str(Path(installs.python("pipx")).with_name("pipx")),
        args=[*args, *installs.npm_server("memory")],  # the pinned one, which npx would fetch anew
        env=installs.ENVIRONMENT | own,
    )
    async with connect(server, "waits-2025") as client:
        assert json.loads(text(await client.call_tool("read_graph")))["entities"] == []
        held = await client.call_tool("delete_entities", {"entityNames": ["Ada"]})
        assert "Waiting for the operator" in text(held)


# These need a tool that is never a task, that must be one, or that asks before its task exists.
NEED_A_SPECIAL_TOOL = {
    "sep-2663-legacy-task-param-ignored",
    "sep-2663-mrtr-synchronous-before-task-creation",
    "sep-2663-server-returns-missing-capability-when-required",
    "tasks-headers-tolerate-mcp-method-on-tools-call",
    "tasks-result-type-complete-on-non-task-responses",
    "tasks-sync-tool-call",
}


def test_conformance_checks_that_need_no_special_tool_pass(tmp_path):
    checks, plain = [], [sys.executable, str(serving.SERVERS / "conformance_plain.py")]
    with Rig(tmp_path).http(upstream=plain) as url:
        for scenario in SCENARIOS:
            conformance("server", "--url", url, "--scenario", scenario, "-o", tmp_path / scenario)
            [report] = (tmp_path / scenario).glob("**/checks.json")
            checks += json.loads(report.read_text())
    others = {each["id"] for each in checks if each["status"] not in ("SUCCESS", "SKIPPED")}
    assert others == NEED_A_SPECIAL_TOOL
    assert sum(each["status"] == "SUCCESS" for each in checks) == 37
