"""What cannot be made durable. Tools are listed by what can, so a new kind is refused too."""

from collections.abc import Collection, Mapping
from typing import Any

import agents
from agents import Agent, FunctionTool, HostedMCPTool, ModelSettings, RunConfig, ShellTool, Tool
from agents.sandbox import SandboxAgent
from agents.tool import get_function_tool_origin

from .. import InvalidInput

# These run within the model's request, and change nothing of the application's.
_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
_SENT_TWICE = "A request that is cut short is sent again, and "


def refusal(what: str, why: str) -> InvalidInput:
    return InvalidInput(f"{what} cannot be made durable. {why}")


def check_options(config: RunConfig, options: Mapping[str, Any]) -> None:
    if options.get("conversation_id") is not None:
        raise refusal("conversation_id", _SENT_TWICE + "would add its items twice. Use a session.")
    session = options.get("session")
    if isinstance(session, agents.OpenAIConversationsSession) or hasattr(session, "run_compaction"):
        why = "It rewrites its items, so a write cannot be checked. Use a session that stores them."
        raise refusal(type(session).__name__, why)
    if config.input_queue is not None:
        raise refusal("RunConfig.input_queue", "Use task.receive between runs.")
    if config.sandbox is not None:
        raise refusal("RunConfig.sandbox", "A sandbox's files are not in the task's log.")
    _check_settings(config.model_settings)


def check_agent(agent: Agent[Any]) -> None:
    if isinstance(agent, SandboxAgent):
        raise refusal(f"The SandboxAgent {agent.name!r}", "Its files are not in the task's log.")
    _check_settings(agent.model_settings)


def _check_settings(settings: ModelSettings | None) -> None:
    experimental = getattr(settings and settings.reasoning, "experimental", None)
    if dict(experimental or {}).get("persistent") is not None:
        raise refusal("Persistent reasoning", "The SDK keeps its state out of a response.")


def check_guardrail(guardrail: Any) -> None:
    if not type(guardrail).run.__module__.startswith("agents."):
        what = f"{type(guardrail).__name__}.run"
        raise refusal(what, "Put the check in the guardrail's function.")


def check_tool(tool: Tool, repeatable: Collection[str]) -> None:
    if isinstance(tool, FunctionTool):
        if is_agent(tool) and tool.name in repeatable:
            raise InvalidInput(
                f"The tool {tool.name!r} comes from Agent.as_tool, so it cannot be repeatable: its"
                " own tools would run twice. Write a tool that calls DurableRunner.run."
            )
    elif isinstance(tool, HostedMCPTool):
        what = f"The HostedMCPTool {(label := tool.tool_config['server_label'])!r}"
        if tool.on_approval_request is not None:
            raise refusal(what, "Leave out on_approval_request, and the task asks its owner.")
        if label not in repeatable:
            why = "its tools would run again. Name it in repeatable, or use mcp_servers."
            raise refusal(what, _SENT_TWICE + why)
    elif not (isinstance(tool, _HOSTED) or (isinstance(tool, ShellTool) and not tool.executor)):
        raise refusal(f"The {type(tool).__name__} {tool.name!r}", "Write it as a function tool.")


def is_agent(tool: FunctionTool) -> bool:
    origin = get_function_tool_origin(tool)
    return origin is not None and origin.type is agents.ToolOriginType.AGENT_AS_TOOL
