"""One run's copies of its agents, in which everything that has an effect is a step."""

import copy
import dataclasses
import functools
from collections.abc import Collection
from typing import Any, TypeVar

from agents import (
    Agent,
    FunctionTool,
    Handoff,
    RunConfig,
    RunContextWrapper,
    RunState,
    Tool,
    UserError,
)
from agents.lifecycle import AgentHooksBase, RunHooksBase

from .. import InvalidInput
from ._mcp import Servers
from ._models import RecordedProvider, recorded_model
from ._recorder import Recorder, recordable, result_of
from ._refusals import check_agent, check_guardrail, check_tool, refusal
from ._tools import recorded_tool

T = TypeVar("T")


class Copies:
    """Making them finds what must be refused. The application's own code sees the originals."""

    def __init__(
        self, recorder: Recorder, config: RunConfig, repeatable: Collection[str], stream: bool
    ) -> None:
        self._recorder = recorder
        self._given = config
        self._repeatable = repeatable
        self._stream = stream
        self._copies: dict[int, Agent[Any]] = {}  # by the original's id
        self._originals: dict[int, Any] = {}  # by the copy's, for agents and their own tools
        self.config = dataclasses.replace(
            config,
            model=recorded_model(config.model, recorder, stream),
            model_provider=RecordedProvider(config.model_provider, recorder, stream),
            input_guardrails=self._guardrails(config.input_guardrails),
            output_guardrails=self._guardrails(config.output_guardrails),
        )
        if given := config.call_model_input_filter:
            self.config.call_model_input_filter = lambda call: given(
                dataclasses.replace(call, agent=self.original(call.agent))
            )

    def original(self, value: T) -> T:
        original: T = self._originals.get(id(value), value)
        return original

    async def of_agent(self, agent: Agent[Any]) -> Agent[Any]:
        if id(agent) in self._copies:
            return self._copies[id(agent)]
        check_agent(agent)
        self._copies[id(agent)] = made = copy.copy(agent)
        made.model = recorded_model(agent.model, self._recorder, self._stream)
        made.tools = tools = [self._tool(each) for each in agent.tools]
        self._originals |= zip(map(id, [made, *tools]), [agent, *agent.tools], strict=True)
        made.handoffs = [await self._handoff(each) for each in agent.handoffs]
        made.input_guardrails = self._guardrails(agent.input_guardrails)
        made.output_guardrails = self._guardrails(agent.output_guardrails)
        made.hooks = self.of_hooks(agent.hooks)
        servers, parts = Servers(agent, self._recorder), _parts_of(agent)

        async def get_all_tools(context: RunContextWrapper[Any]) -> list[Tool]:
            """MCP servers' tools, and a subclass's, are known only now."""
            if list(map(id, parts)) != list(map(id, _parts_of(agent))):
                why = "Use is_enabled, or a handoff."
                raise refusal(f"A change to the agent {agent.name!r} during its run", why)
            return [
                each if id(each) in self._originals else self._tool(each, servers.is_remote(each))
                for each in await type(agent).get_all_tools(made, context)
            ]

        vars(made).update(
            get_all_tools=get_all_tools,
            get_mcp_tools=servers.tools,
            get_system_prompt=agent.get_system_prompt,
            get_prompt=agent.get_prompt,
        )
        return made

    def _tool(self, tool: Tool, is_remote: bool = False) -> Tool:
        check_tool(tool, self._repeatable)
        if not isinstance(tool, FunctionTool):
            return tool
        made = recorded_tool(tool, self._recorder, self._given, self.original, is_remote)
        made.is_enabled = self._callback(f"is_enabled {tool.name}", tool.is_enabled)
        made.tool_input_guardrails = self._guardrails(tool.tool_input_guardrails)
        made.tool_output_guardrails = self._guardrails(tool.tool_output_guardrails)
        return made

    async def _handoff(self, handoff: Agent[Any] | Handoff[Any, Any]) -> Any:
        if not isinstance(handoff, Handoff):
            return await self.of_agent(handoff)
        target = await _target_of(handoff)
        next_agent = await self.of_agent(target)

        async def on_handoff(context: RunContextWrapper[Any], arguments: str) -> None:
            if await handoff.on_invoke_handoff(context, arguments) is not target:
                raise InvalidInput(f"The handoff {handoff.tool_name!r} led to another agent.")

        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            await self._recorder.call(f"handoff {target.name}", on_handoff, context, arguments)
            return next_agent

        made = copy.copy(handoff)
        made.on_invoke_handoff = invoke
        made.is_enabled = self._callback(f"is_enabled {handoff.tool_name}", handoff.is_enabled)
        return made

    def of_hooks(self, hooks: Any) -> Any:
        """Only the methods that the application has written cost a step."""
        made = copy.copy(hooks)
        for kind in RunHooksBase, AgentHooksBase:
            for name in vars(kind) if isinstance(hooks, kind) else ():
                method = getattr(hooks, name) if name.startswith("on_") else None
                if method and getattr(method, "__func__", None) is not getattr(kind, name):
                    vars(made)[name] = self._callback(name, method)
        return made

    def _callback(self, what: str, fn: Any) -> Any:
        async def recorded(context: RunContextWrapper[Any], *args: Any, **named: Any) -> Any:
            async def call(context: RunContextWrapper[Any]) -> bool | None:
                bound = functools.partial(fn, **{k: self.original(v) for k, v in named.items()})
                result = await result_of(bound, context, *map(self.original, args))
                return None if result is None else bool(result)

            return await self._recorder.call(what, call, context)

        return recorded if callable(fn) else fn

    def _guardrails(self, guardrails: list[Any] | None) -> list[Any]:
        return [self._guardrail(each) for each in guardrails or ()]

    def _guardrail(self, guardrail: Any) -> Any:
        async def check(context: RunContextWrapper[Any], first: Any, *rest: Any) -> Any:
            # A tool's guardrail has one argument, which holds the context.
            args = [context, *rest] if rest else [dataclasses.replace(first, context=context)]
            verdict = await result_of(guardrail.guardrail_function, *map(self.original, args))
            return dataclasses.replace(verdict, output_info=recordable(verdict.output_info))

        async def recorded(first: Any, *rest: Any) -> Any:
            context = first if rest else first.context
            return await self._recorder.call(f"guardrail {made.name}", check, context, first, *rest)

        check_guardrail(guardrail)
        made = copy.copy(guardrail)
        made.name, made.guardrail_function = guardrail.get_name(), recorded
        return made


def _parts_of(agent: Agent[Any]) -> list[object]:
    """What a copy would go on with, after a hook has changed it in the original."""
    guardrails = [*agent.input_guardrails, *agent.output_guardrails]
    return [agent.model, agent.model_settings, *agent.tools, *agent.handoffs, *guardrails]


async def _target_of(handoff: Handoff[Any, Any]) -> Agent[Any]:
    """A replay needs the agent without calling `on_handoff`.

    The one public way to it is to load a saved state that names it, for the SDK to look up.
    """
    holder = Agent[None](f"before {handoff.agent_name}", handoffs=[handoff])
    saved = RunState(RunContextWrapper(None), "", holder).to_json()
    call = {"type": "function_call", "name": "none", "call_id": "none", "arguments": "{}"}
    item = {"type": "tool_approval_item", "agent": {"name": handoff.agent_name}, "raw_item": call}
    saved["current_step"] = {"type": "next_step_interruption", "data": {"interruptions": [item]}}
    try:
        [found] = (await RunState.from_json(holder, saved)).get_interruptions()
    except (UserError, ValueError):
        why = "Its agent is not known before it runs. Make it with agents.handoff()."
        raise refusal(f"The handoff {handoff.tool_name!r}", why) from None
    return found.agent
