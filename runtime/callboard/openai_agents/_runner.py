"""The SDK's own loop, run over copies of the agents whose every effect is a step."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Collection
from typing import Any

from agents import (
    Agent,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    RunState,
    TResponseInputItem,
    UserError,
)

from .. import CallboardError, _agents
from ._context import Changes
from ._copies import Copies
from ._recorder import Recorder
from ._refusals import check_options, refusal
from ._sessions import RecordedSession
from ._tools import decide

# Those of the runs that this code is part of.
_changes = contextvars.ContextVar[tuple[Changes, ...]]("changes", default=())


class DurableRunner:
    """Use it in place of the SDK's `Runner`, in a handler with `resume=True`."""

    @staticmethod
    async def run(
        starting_agent: Agent[Any],
        input: str | list[TResponseInputItem] | RunState[Any],
        *,
        repeatable: Collection[str] = (),
        stream: bool = False,
        **options: Any,
    ) -> RunResult:
        """Run an agent to its final output. Outside a task this is `Runner.run`.

        A tool that needs approval asks the task's owner. Raises `InvalidInput`, before the run,
        for whatever cannot be made durable.

        Args:
            starting_agent: As for `Runner.run`.
            input: Text or items. A `RunState` is refused in a task, which keeps its own.
            repeatable: The names of tools that may run again if a restart cuts them short. For
                any other, the model is told that the call was interrupted.
            stream: Whether to stream the model's text to `task.emit`.
            options: The other arguments of `Runner.run`.
        """
        repeatable = _agents.tool_names(repeatable)
        if (task := _agents.task_or_none()) is None:
            return await Runner.run(starting_agent, input, **options)
        if isinstance(input, RunState):
            raise refusal("A RunState as input", "The task keeps the run's state, so pass items.")
        given = options.pop("run_config", None) or {}
        config = RunConfig(**given) if isinstance(given, dict) else given
        check_options(config, options)
        context = options.get("context")
        context = context.context if isinstance(context, RunContextWrapper) else context
        outer = next((each for each in _changes.get() if each.context is context), None)
        recorder = Recorder(changes := Changes(context, outer))
        copies = Copies(recorder, config, repeatable, stream)
        agent = await copies.of_agent(starting_agent)
        options |= {"run_config": copies.config, "hooks": copies.of_hooks(options.get("hooks"))}
        if (session := options.get("session")) is not None:
            options["session"] = RecordedSession(session, recorder)

        # Other tools may be changing an outer run's context, so it cannot say which run this is.
        likeness = input, outer is None and _agents.data_of(context), session and session.session_id
        recorder.run = await _agents.begin(task, agent.name, likeness, repeatable)
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(_changes.reset, _changes.set((*_changes.get(), changes)))
            if isinstance(given, dict) and "model_provider" not in given:
                stack.push_async_callback(config.model_provider.aclose)
            return _with_originals(await _to_the_end(recorder.run, agent, input, options), copies)


async def _to_the_end(
    run: _agents.Run, agent: Agent[Any], input: Any, options: dict[str, Any]
) -> RunResult:
    try:
        result = await Runner.run(agent, input, **options)
        while result.interruptions:
            state = result.to_state()
            await decide(run, result.interruptions, state.approve, state.reject)
            result = await Runner.run(agent, state, **options)
    except UserError as error:
        if isinstance(error.__cause__, CallboardError):  # the SDK wraps what a tool raises
            raise error.__cause__ from None
        raise
    return result


def _with_originals(result: RunResult, copies: Copies) -> RunResult:
    """Callers compare a result's agents with their own, and pass `last_agent` to the next run."""
    for item in (*result.new_items, *result.output_guardrail_results):
        for field in dataclasses.fields(item):
            if field.name in ("agent", "source_agent", "target_agent"):
                setattr(item, field.name, copies.original(getattr(item, field.name)))
    shown = _Result.__new__(_Result)
    vars(shown).update(vars(result), original=copies.original(result.last_agent))
    return shown


class _Result(RunResult):
    """`last_agent` cannot be assigned."""

    original: Agent[Any]

    @property
    def last_agent(self) -> Agent[Any]:
        return self.original
