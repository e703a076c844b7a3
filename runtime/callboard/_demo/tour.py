"""The story that the demo tells, in five acts."""

import contextlib
import os
from collections.abc import Callable

from mcp.types import TextContent

from callboard_storage.errors import CallboardError

from ..mcp import RemoteTask
from . import client
from .narrator import Narrator
from .process import Server, running_server
from .workspace import Workspace


def tour(workspace: Workspace, narrator: Narrator, decide: Callable[[str], bool]) -> str:
    """Run one task through a crash, and return its id. `decide` answers its question."""
    os.environ["no_proxy"] = "*"  # a proxy could not reach this machine's loopback

    with contextlib.ExitStack() as servers:

        def start_server() -> Server:
            with narrator.waiting("starting"):
                server = servers.enter_context(running_server(workspace))
            narrator.fact("server", f"process {server.process.pid}, at {server.url}")
            return server

        narrator.act("Start an MCP server, and call its backup tool as a task")
        first = start_server()
        task = client.run(client.start, first.url)
        narrator.fact("task", task.id)
        task = client.run(client.follow, first.url, task.id, narrator.status)
        _question(task, workspace)

        narrator.act("Kill the server while the question is open")
        first.kill()
        narrator.fact("SIGKILL", f"process {first.process.pid} is gone, with no warning", "red")

        narrator.act("Start it again, and ask for the same task")
        second = start_server()
        task = client.run(client.get, second.url, task.id)
        narrator.fact("task", task.id)
        narrator.status(task)

        narrator.act("Answer, and let the task finish")
        key, message = _question(task, workspace)
        client.run(client.answer, second.url, task.id, key, decide(message))
        task = client.run(client.follow, second.url, task.id, narrator.status)
        if task.result is None or task.result.is_error:
            raise _went_wrong(task, workspace)
        texts = [each.text for each in task.result.content if isinstance(each, TextContent)]
        narrator.fact("completed", " ".join(texts), "green")

    narrator.act("Count how often each step ran")
    when = {first.process.pid: "before the kill", second.process.pid: "after the restart"}
    for step in ("checksum", "archive"):
        runs = [f"in process {pid}, {when[pid]}" for pid in workspace.runs_of(step)]
        times = {0: "never", 1: "once, "}.get(len(runs), f"{len(runs)} times: ")
        narrator.fact(step, times + "; ".join(runs), "cyan")
    narrator.aside(
        "The second server ran the tool from its top, and got the checksum from the log."
    )
    return task.id


def _question(task: RemoteTask, workspace: Workspace) -> tuple[str, str]:
    """The key and the text of the question that must be open by now."""
    for key, question in task.questions.items():
        return key, question["params"]["message"]
    raise _went_wrong(task, workspace)


def _went_wrong(task: RemoteTask, workspace: Workspace) -> CallboardError:
    return CallboardError(
        f"The demo's task did not go as planned, and is {task.status}."
        f" To see why: callboard replay {workspace.log}"
    )
