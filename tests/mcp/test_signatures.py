"""`TaskServer` spells out the SDK's parameters, so that type checkers see them."""

import inspect

import pytest
from mcp.server.mcpserver import MCPServer

from callboard import InvalidInput, TaskContext
from callboard.mcp import TaskServer

OURS = {"board", "fallback_after", "owner", "task"}
OVERRIDDEN = [
    name
    for name, value in vars(TaskServer).items()
    if inspect.isfunction(value) and name in vars(MCPServer)
]


def parameters(cls, method):
    listed = list(inspect.signature(getattr(cls, method)).parameters.values())[1:]
    return [(each.name, each.kind, each.default) for each in listed if each.name not in OURS]


@pytest.mark.parametrize("method", OVERRIDDEN)
def test_parameters_are_the_sdks(method):
    assert parameters(TaskServer, method) == parameters(MCPServer, method)


@pytest.mark.parametrize(
    "method", ["__init__", "add_tool", "tool", "prompt", "resource", "sse_app"]
)
def test_each_argument_reaches_the_sdk(server, monkeypatch, method):
    class Reached(Exception):
        pass

    def spy(*args, **kwargs):
        raise Reached(signature.bind(*args, **kwargs).arguments)

    signature = inspect.signature(getattr(MCPServer, method))
    monkeypatch.setattr(MCPServer, method, spy)
    ours = {"board": server.board} if method == "__init__" else {}
    wrapped = {"extensions", "lifespan", "middleware"}  # other tests see these at work
    given = {name: f"the {name}" for name in signature.parameters.keys() - wrapped - {"self"}}
    with pytest.raises(Reached) as reached:
        getattr(server, method)(**given, **ours)
    assert reached.value.args[0].items() >= given.items()


def test_function_that_takes_a_task_context_is_told_to_add_task(server):
    async def job(task: TaskContext) -> str:
        return task.id

    for register in (server.tool(), server.prompt(), server.resource("data://job")):
        with pytest.raises(InvalidInput, match="takes a TaskContext, so add task=True"):
            register(job)
