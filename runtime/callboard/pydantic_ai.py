"""Durable runs of pydantic-ai's agents. Needs the extra `pydantic-ai`."""

from ._requirements import require as _require

_require(
    "callboard.pydantic_ai", "pydantic-ai-slim", "2.85", "2.86", install="callboard[pydantic-ai]"
)

import collections
import contextvars
import copy
import dataclasses
import functools
import uuid
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Mapping
from typing import Any

import anyio
from pydantic import TypeAdapter
from pydantic_ai import (
    AbstractToolset,
    AgentRunResult,
    AgentStreamEvent,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelMessage,
    ModelResponse,
    ModelRetry,
    PartDeltaEvent,
    PartStartEvent,
    RunContext,
    RunUsage,
    TextPart,
    TextPartDelta,
    ToolCallPart,
    ToolDenied,
    ToolFailed,
    UserError,
    UserPromptPart,
)
from pydantic_ai import durable_exec as engine
from pydantic_ai.agent import EventStreamHandler
from pydantic_ai.capabilities import AbstractCapability, ModelFallback, WrapRunHandler
from pydantic_ai.messages import repair_messages
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import AgentDepsT

from . import StepInterrupted, TaskContext, _agents, current_task

__all__ = ["CallboardDurability"]


class _Codec(engine.DurabilityCodec):
    """pydantic-ai's JSON, with its slow schemas built now, where they hold up no event loop.

    They cannot know classes of events that are defined later, so they get no result with events.
    """

    _results = TypeAdapter[Any](engine.CallToolResult)
    engine.JSON_CODEC.dump(ModelResponse, ModelResponse([]))  # which keeps the schema

    def dump(self, tp: Any, value: Any) -> Any:
        if tp is engine.CallToolResult and value.side_effects is None:
            return self._results.dump_python(value, mode="json")
        return engine.JSON_CODEC.dump(tp, value)

    def load(self, tp: Any, payload: Any) -> Any:
        if tp is engine.CallToolResult and payload.get("side_effects") is None:
            return self._results.validate_python(payload)
        return engine.JSON_CODEC.load(tp, payload)


class CallboardDurability(engine.BaseDurabilityCapability[AgentDepsT]):
    """A capability that makes each model request and tool call a step. Outside a task it is idle.

    Args:
        repeatable: The tools that may run again if a restart cuts them short. The model is told
            that any other was interrupted.
        models: Further models that a run may choose, by name.
        event_stream_handler: Makes every run stream. It is called inside steps, so a replay does
            not repeat it.
        name: For the steps' names, in place of the agent's own.
    """

    engine_spec = engine.DurabilityEngineSpec(
        engine_name="Callboard",
        durable_unit_noun="step",
        durable_container_noun="task",
        codec=_Codec(),
        # A replay must not need the MCP server, so the first step that does connects to it.
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",
            "dynamic": "enter-never",
        },
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
    )

    def __init__(
        self,
        *,
        repeatable: Collection[str] = (),
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[AgentDepsT] | None = None,
        name: str | None = None,
    ) -> None:
        listener = functools.partial(_emit_text, event_stream_handler)
        super().__init__(models=models, event_stream_handler=listener, name=name)
        self._repeatable = _agents.tool_names(repeatable)
        self._has_listener = event_stream_handler is not None

    # The rest is for pydantic-ai

    @property
    def in_durable_context(self) -> bool:
        return _agents.task_or_none() is not None

    def get_durable_operation_backend(self) -> engine.DurableOperationBackend[Any]:
        return _Backend(self.name)

    def get_default_run_id(self) -> str | None:
        if (task := _agents.task_or_none()) is None:
            return None
        counts = _runs_so_far.setdefault(task, collections.Counter())
        place = f"{task.id} {task.first_id} {_agents.enclosing_step(task)} {self.name}"
        counts[place] += 1
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{place} {counts[place]}"))

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return engine.conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def wrap_run(
        self, ctx: RunContext[AgentDepsT], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        if (task := _agents.task_or_none()) is None:
            return await handler()
        # The history's other parts hold times and dynamic prompts, which a replay makes anew.
        parts = (part for message in ctx.messages for part in message.parts)
        prompts = [part.content for part in parts if isinstance(part, UserPromptPart)]
        given = ctx.prompt, prompts, _agents.data_of(ctx.deps)
        steps = await _agents.begin(task, self.name, given, self._repeatable)
        token = _current.set(_Run(ctx.run_id, steps))
        try:
            with engine.replay_scope():
                return await super().wrap_run(ctx, handler=handler)
        finally:
            _current.reset(token)

    async def before_node_run(self, ctx: RunContext[AgentDepsT], *, node: Any) -> Any:
        # Only here is the run's toolset whole, with what other capabilities have wrapped it in.
        if (run := _run_of(ctx)) and not run.checked and ctx.tool_manager is not None:
            ctx.tool_manager.toolset.visit_and_replace(_refuse_unrecorded)
            run.checked = True
        return await super().before_node_run(ctx, node=node)

    async def prepare_model_request(
        self, ctx: RunContext[AgentDepsT], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        request_context = await super().prepare_model_request(ctx, request_context)
        if run := _run_of(ctx):
            run.unprepared = None
            if run.is_replaying and _only_the_model_sees(ctx, request_context):
                run.unprepared = _Unprepared(request_context)
        return request_context

    async def wrap_tool_execute(
        self, ctx: RunContext[AgentDepsT], *, call: ToolCallPart, **rest: Any
    ) -> Any:
        if run := _run_of(ctx):  # a toolset knows a renamed tool only by its old name
            run.tool_names[call.tool_call_id] = call.tool_name
        return await super().wrap_tool_execute(ctx, call=call, **rest)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[AgentDepsT], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        if (run := _run_of(ctx)) is None:
            return None
        approvals: dict[str, bool | ToolDenied] = {}
        for call in requests.approvals:
            yes = await run.steps.approves(call.tool_name, call.tool_call_id, call.args_as_dict())
            approvals[call.tool_call_id] = yes or ToolDenied(_agents.DENIED)
        return requests.build_results(approvals=approvals)

    async def wrap_output_process(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """An output function may have effects, as a tool may, and pydantic-ai records none."""
        name = output_context.function_name
        if (run := _run_of(ctx)) is None or name is None or ctx.partial_output:
            return await handler(output)

        async def process() -> Any:
            with _agents.unchanged(ctx.deps, "deps", name):
                return await handler(output)

        try:
            return await run.steps.tool(name, "output", process)
        except StepInterrupted:
            raise ModelRetry(_agents.INTERRUPTED) from None

    async def durable_sleep(self, seconds: float) -> None:
        steps = _current.get().steps
        await steps.task.sleep(steps.step_name("wait"), max(seconds, 0))

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """Our own listener is no reason to stream, which some models cannot do."""
        return self._has_listener

    def wrap_run_event_stream(
        self, ctx: RunContext[AgentDepsT], *, stream: AsyncIterable[AgentStreamEvent]
    ) -> AsyncIterable[AgentStreamEvent]:
        return super().wrap_run_event_stream(ctx, stream=stream) if self._has_listener else stream


@dataclasses.dataclass
class _Run:
    id: str | None
    steps: _agents.Run
    checked: bool = False
    is_replaying: bool = False  # the last turn was on record, so the next may well be
    unprepared: "_Unprepared | None" = None  # the request that is under way
    tool_names: dict[str | None, str] = dataclasses.field(default_factory=dict)  # by call id
    has_tasks: dict[str, bool] = dataclasses.field(default_factory=dict)  # for each MCP server
    asking: anyio.Lock = dataclasses.field(default_factory=anyio.Lock)


_current = contextvars.ContextVar[_Run]("run")
_runs_so_far = weakref.WeakKeyDictionary[TaskContext, collections.Counter[str]]()


def _run_of(ctx: RunContext[Any] | None) -> _Run | None:
    run = _current.get(None)
    return run if run and (ctx is None or ctx.run_id == run.id) else None


def _refuse_unrecorded(toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
    """Visits each toolset that pydantic-ai has left outside its steps."""
    if isinstance(toolset, FunctionToolset):
        unrecorded = any(tool.durable is not False for tool in toolset.tools.values())
    else:
        kind = type(toolset)
        is_bookkeeping = kind.__module__.startswith("pydantic_ai.")  # such as for output
        unrecorded = not is_bookkeeping or kind.__name__ in ("MCPToolset", "DynamicToolset")
    if unrecorded:
        raise UserError(
            f"The calls of {toolset.label} would not be recorded, so a resumed task would make them"
            " again. Pass it to the Agent as DynamicToolset(lambda ctx: toolset, id=...)."
        )
    return toolset


async def _emit_text(
    listener: EventStreamHandler[Any] | None,
    ctx: RunContext[Any],
    stream: AsyncIterable[AgentStreamEvent],
) -> None:
    task = _agents.task_or_none()

    async def emitted() -> AsyncIterator[AgentStreamEvent]:
        async for event in stream:
            match event:
                case (
                    PartStartEvent(part=TextPart(content=text))
                    | PartDeltaEvent(delta=TextPartDelta(content_delta=text))
                ) if task and text:
                    await task.emit(text)
            yield event

    events = emitted()
    if listener is not None:
        await listener(ctx, events)
    async for _ in events:  # what the listener left unread
        pass


# Sparing a replay the work for requests that are not sent

_SEE_PREPARED = (
    *("wrap_model_request", "after_model_request", "on_model_request_error"),
    *("compact_history", "get_wrapper_model"),
)


class _Unprepared:
    """Puts off a request's `prepare_messages` until it is sent, which one on record never is.

    That goes over the whole conversation, and is nearly half of what makes a late turn dear.
    """

    def __init__(self, request: ModelRequestContext) -> None:
        self._model = request.model
        self._put_off: tuple[list[ModelMessage], Any] | None = None
        request.model = copy.copy(request.model)
        vars(request.model)["prepare_messages"] = self._keep

    def _keep(self, messages: list[ModelMessage], parameters: Any = None) -> list[ModelMessage]:
        self._put_off = messages, parameters
        return messages

    def prepared(self, params: engine.ModelRequestParams) -> engine.ModelRequestParams:
        if self._put_off is None:
            return params
        if (messages := self._model.prepare_messages(*self._put_off)) is not self._put_off[0]:
            messages = repair_messages(messages)  # as pydantic-ai does
        # A response that the provider has suspended is sent back, after the same messages.
        return dataclasses.replace(params, messages=[*messages, *_suspended(params.messages)])


def _suspended(messages: list[ModelMessage]) -> list[ModelMessage]:
    return [m for m in messages[-1:] if isinstance(m, ModelResponse) and m.state == "suspended"]


def _only_the_model_sees(ctx: RunContext[Any], request: ModelRequestContext) -> bool:
    """Whether no hook, wrapper or count of tokens could tell that a request was not prepared."""
    capabilities = list(ctx.capabilities.values())
    if ctx.root_capability is not None:
        ctx.root_capability.apply(capabilities.append)
    return (
        type(request.model).__module__.startswith(engine.__name__)
        and not (ctx.usage_limits and ctx.usage_limits.count_tokens_before_request)
        and not _suspended(request.messages)
        and all(
            getattr(type(each), hook)
            in (getattr(AbstractCapability, hook), getattr(CallboardDurability, hook))
            for hook in _SEE_PREPARED
            for each in capabilities
        )
    )


# Each of pydantic-ai's operations as a step


class _Backend(engine.DurableOperationBackend[dict[str, Any]]):
    """The stock backends keep from an engine the call's id, by which a step is found again."""

    def __init__(self, agent: str) -> None:
        self._agent = agent

    def bind(self, operation: engine.DurableOperation[Any, Any, Any]) -> "_Operation":
        return _Operation(self._agent, operation)

    def config_for_tool(self, operation: object, *, tool: object, tool_name: str) -> dict[str, Any]:
        return {}

    def registrations(self) -> tuple[()]:
        return ()


class _Operation(engine.BoundDurableOperation[Any, Any, Any]):
    def __init__(self, agent: str, operation: engine.DurableOperation[Any, Any, Any]) -> None:
        self._agent = agent
        self._operation = operation

    @property
    def operation(self) -> engine.DurableOperation[Any, Any, Any]:
        return self._operation

    async def __call__(self, params: Any, *, config: object | None = None) -> Any:
        ctx = params.ctx if hasattr(params, "ctx") else params.run_context
        kind, ran = self.operation.operation_id, False
        if (run := _run_of(ctx)) is None:  # from a hook that comes before ours, or after
            run = _Run(None, await _agents.begin(current_task(), f"{self._agent} hook", None, ()))

        async def body(given: Any = params) -> Any:
            nonlocal ran
            ran = True
            if run.unprepared and isinstance(kind, engine.ModelRequestId):
                given = run.unprepared.prepared(given)
            with engine.durable_unit_scope():
                return self.operation.result_codec.dump(await self.operation.handler(given))

        match kind:
            case engine.ModelRequestId():
                # With another model to turn to, the first one's failure is not waited out.
                falls_back = any(isinstance(c, ModelFallback) for c in ctx.capabilities.values())
                recorded = await run.steps.turn(body, retry=params.attempt > 1 or not falls_back)
                run.is_replaying = not ran
            case engine.ToolsetCallToolId():
                recorded = await _call_tool(run, kind, params, body)
            case engine.ModelCompactMessagesId() | engine.ModelCountTokensId():
                recorded = await run.steps.ask_model(_label(kind, params, ctx), body)
            case _:
                recorded = await run.steps.task.step(
                    run.steps.step_name(_label(kind, params, ctx)), body
                )
        engine.record_durable_unit(executed=ran)  # so that a replay's spans are not sent again
        return self.operation.result_codec.load(recorded)


def _label(kind: engine.DurableOperationId, params: Any, ctx: RunContext[Any] | None) -> str:
    match kind:
        case engine.CapabilityOperationId():
            label = f"{kind.capability_id}.{kind.operation}"
        case engine.ToolsetGetToolsId():
            label = f"list {kind.toolset_id}"
        case engine.ToolsetGetInstructionsId():
            label = f"instructions {kind.toolset_id}"
        case engine.ToolsetValidateToolArgumentsId():
            label = f"validate {params.name}"
        case engine.EventStreamHandlerId():
            label = "event"
        case engine.ModelCompactMessagesId():
            label = "compact"
        case engine.ModelCountTokensId():
            label = "count tokens"
        case _:
            label = "cancel response"
    return f"{label} {ctx.tool_call_id}" if ctx and ctx.tool_call_id else label


async def _call_tool(
    run: _Run, kind: engine.ToolsetCallToolId, params: Any, body: Callable[[Any], Awaitable[Any]]
) -> Any:
    ctx = params.ctx
    name = run.tool_names.get(ctx.tool_call_id, params.name)
    is_remote = kind.toolset_kind == "mcp" and await _has_tasks(run, kind.toolset_id, params)

    async def call() -> Any:
        if is_remote:
            from ._pydantic_ai_mcp import call_as_task

            returned = {"kind": "tool_return", "result": await call_as_task(run.steps, params)}
            codec, form = _Codec(), engine.CallToolResult
            return {"outcome": codec.dump(form, codec.load(form, returned))}
        # A sub-agent adds to `ctx.usage`. Each call gets a copy, so that its own share is recorded.
        before, usage = copy.copy(ctx.usage), copy.copy(ctx.usage)
        with _agents.unchanged(ctx.deps, "deps", name):
            own = dataclasses.replace(params, ctx=dataclasses.replace(ctx, usage=usage))
            recorded = {"outcome": await body(own)}
        if usage != before:
            recorded["usage"] = engine.JSON_CODEC.dump(RunUsage, usage - before)
        return recorded

    try:
        recorded = await run.steps.tool(name, ctx.tool_call_id, call, is_remote=is_remote)
    except StepInterrupted:
        raise ToolFailed(_agents.INTERRUPTED) from None
    if "usage" in recorded:
        ctx.usage.incr(engine.JSON_CODEC.load(RunUsage, recorded["usage"]))
    return recorded["outcome"]


async def _has_tasks(run: _Run, server: str, params: Any) -> bool:
    from ._pydantic_ai_mcp import has_tasks  # which needs pydantic-ai's own extra for MCP

    async with run.asking:
        if server not in run.has_tasks:
            name = run.steps.step_name(f"has tasks {server}")
            run.has_tasks[server] = await run.steps.task.step(name, has_tasks, params)
    return run.has_tasks[server]
