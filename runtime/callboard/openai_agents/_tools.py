"""Each call of a function tool is a step, and each approval a question."""

import asyncio
import copy
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import agents
from agents import Agent, FunctionTool, RunConfig, ToolApprovalItem, agent_tool_state
from agents.testing import ScriptedModel, function_call
from agents.tool import (
    invoke_function_tool,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from .. import Declined, StepInterrupted, TaskCancelled, TaskFailed
from .._agents import DENIED, INTERRUPTED, Run
from ._recorder import Recorder, recordable, result_of
from ._refusals import is_agent


def recorded_tool(
    tool: FunctionTool,
    recorder: Recorder,
    config: RunConfig,
    seen_as: Callable[[Any], Any],
    is_remote: bool,
) -> FunctionTool:
    """A copy of the tool. It sees `config`, and the agent that `seen_as` gives, as its run's."""

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        run = recorder.run
        context.run_config, context.agent = config, seen_as(context.agent)
        step = functools.partial(run.tool, tool.name, context.tool_call_id, is_remote=is_remote)
        try:
            output = await recorder.record(
                step, context, lambda: _call(tool, context, arguments, run)
            )
        except StepInterrupted:
            output = INTERRUPTED
        if tool.output_json_schema and isinstance(output, str) and not output.startswith("{"):
            await _mark_as_error(context)
        return output

    async def needs_approval(context: Any, arguments: dict[str, Any], call_id: str) -> Any:
        """A policy that said yes must not say no in a replay, or a denied call would run."""

        async def policy(context: Any) -> bool:
            asked: Any = tool.needs_approval
            return await _is_unsure_of(tool, arguments) or bool(
                await result_of(asked, context, arguments, call_id)
            )

        return await recorder.call(f"needs_approval {tool.name} {call_id}", policy, context)

    recorded = copy.copy(tool)
    recorded.on_invoke_tool = invoke
    recorded.timeout_seconds = None  # it runs inside the step, so a replay does not wait it out
    if callable(tool.needs_approval):
        recorded.needs_approval = needs_approval
    # Or the SDK would turn a shutdown into text for the model.
    return set_function_tool_failure_error_function(recorded, None)


async def _call(tool: FunctionTool, context: ToolContext[Any], arguments: str, run: Run) -> Any:
    async def on_error(context: Any, error: Exception) -> Any:
        """The model is told of any error but those that end the task. `None` raises it."""
        if isinstance(error, TaskCancelled) or _is_fault(error):
            return None
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )

    inner = set_function_tool_failure_error_function(copy.copy(tool), on_error)
    call = functools.partial(
        invoke_function_tool, function_tool=inner, context=context, arguments=arguments
    )
    output = await call()
    if is_agent(tool) and context.tool_call is not None:
        # An agent that needs an approval returns, and leaves its run here for the next call.
        place: Any = {"scope_id": agent_tool_state.get_agent_tool_state_scope(context)}
        paused: Any
        while (
            paused := agent_tool_state.consume_agent_tool_run_result(context.tool_call, **place)
        ) and isinstance(paused, agents.result.RunResultBase):
            wrapper = paused.context_wrapper
            waiting: Any = paused
            inside = Run(run.task, tool.name, ())
            await decide(inside, waiting.interruptions, wrapper.approve_tool, wrapper.reject_tool)
            agent_tool_state.record_agent_tool_run_result(context.tool_call, waiting, **place)
            output = await call()
    return recordable(output)


def _is_fault(error: Exception) -> bool:
    """A tool's own `TaskFailed` is one. What came of a question or a step of its own is not."""
    own = (Declined, TimeoutError, StepInterrupted)
    return isinstance(error, TaskFailed) and not isinstance(error, own)


async def _mark_as_error(context: ToolContext[Any]) -> None:
    """The SDK holds a result to the tool's output schema unless its default handler has run."""
    await maybe_invoke_function_tool_failure_error_function(
        function_tool=FunctionTool("", "", {}, result_of),  # type: ignore[arg-type]
        context=context,
        error=asyncio.CancelledError(),
    )


async def _is_unsure_of(tool: FunctionTool, arguments: dict[str, Any]) -> bool:
    """Whether the SDK asks for approval whatever the policy says.

    It does when the tool would get other values than the policy sees, such as a default. But it
    looks only at an `on_invoke_tool` of its own. So ask it, in a run that stops short of the tool.
    """
    stop = agents.ToolGuardrailFunctionOutput.reject_content("")
    probe = FunctionTool(
        "probe",
        "",
        {},
        tool.on_invoke_tool,
        needs_approval=lambda *call: result_of(bool),
        tool_input_guardrails=[agents.ToolInputGuardrail(lambda call: stop)],
    )
    model = ScriptedModel([[function_call("probe", arguments, call_id="probe")]])
    agent = Agent[None]("probe", tools=[probe], model=model, tool_use_behavior="stop_on_first_tool")
    result = await agents.Runner.run(agent, "", run_config=RunConfig(tracing_disabled=True))
    return bool(result.interruptions)


async def decide(
    run: Run,
    waiting: Sequence[ToolApprovalItem],
    approve: Callable[[ToolApprovalItem], None],
    reject: Callable[..., None],
) -> None:
    for item in waiting:
        if await run.approves(item.name or "", item.call_id or "", _arguments(item.arguments)):
            approve(item)
        else:
            reject(item, rejection_message=DENIED)


def _arguments(text: str | None) -> dict[str, Any]:
    try:
        return {**json.loads(text or "{}")}
    except (ValueError, TypeError):
        return {"arguments": text}
