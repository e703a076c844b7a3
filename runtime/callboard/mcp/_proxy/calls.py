"""A call of the upstream's tool, as a task: approved, sent, and sent again if that is safe."""

import collections
import fnmatch
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import attrs
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError, types

from ... import TaskConfig, TaskFailed, current_task
from ..._api.protocol import (
    Attempt,
    Refused,
    Unaskable,
    ask_operator,
    calling_attempt,
    failure,
    from_json,
    logger,
)
from .._protocol.callers import Request
from .._protocol.runs import ChainRun, current_run
from .._protocol.wire import RELATED_TASK, JsonObject
from .._servers.lowlevel import Tool
from .._servers.schemas import with_secrets
from .connection import UpstreamError
from .links import Ask
from .upstream import Upstream, exchange

TRIES = 3
APPROVAL = "approve"  # the question's key
_YES_OR_NO = {
    "type": "object",
    "properties": {"value": {"type": "boolean", "title": "Approve"}},
    "required": ["value"],
}


@attrs.frozen
class Rules:
    """Globs on the names of tools."""

    approve: Sequence[str] = ()
    repeatable: Sequence[str] = ()

    def needs_approval(self, name: str) -> bool:
        return any(matches(name, glob) for glob in self.approve)

    def may_repeat(self, name: str, listed: JsonObject | None) -> bool:
        hints = (listed or {}).get("annotations") or {}
        hinted = hints.get("readOnlyHint") is True or hints.get("idempotentHint") is True
        return hinted or any(matches(name, glob) for glob in self.repeatable)

    def config(self, name: str, listed: JsonObject | None) -> TaskConfig:
        """The table itself fails a task that does not resume, and spares the call a commit."""
        return _RESUMES if self.needs_approval(name) or self.may_repeat(name, listed) else _ONCE


_ONCE, _RESUMES = TaskConfig(), TaskConfig(resume=True)


def matches(name: str, glob: str) -> bool:
    return fnmatch.fnmatchcase(name.strip().casefold(), glob.strip().casefold())


class ProxiedTool(Tool):
    needs_approval = False

    def params(self, arguments: JsonObject) -> JsonObject:
        return {"name": self.name, "arguments": arguments}

    async def find_schema(self, request: Request) -> None:
        """The proxy sets it, from the list that it has."""

    async def is_enabled(self, *, live: bool) -> bool:
        return True  # that is for the upstream to say

    async def enter(self, run: ChainRun, request: Request, params: Any) -> Any:
        # In the task's first event, so that no restart with other options can release it.
        run.origin.needs_approval |= self.needs_approval
        return await super().enter(run, request, params)


async def call_tool(
    upstream: Upstream, rules: Rules, request: Request, params: types.CallToolRequestParams
) -> JsonObject:
    attempt, run, name = calling_attempt(), current_run.get(), params.name
    assert attempt is not None and run is not None and isinstance(run.component, Tool)  # noqa: PT018
    sent: JsonObject = {"name": name, "arguments": params.arguments or {}}
    if waits := run.origin.needs_approval or APPROVAL in attempt.state.questions:
        await _approval(attempt, name, with_secrets(sent["arguments"], run.component.schema or {}))
    link, ask = upstream.link(request), _asking()
    for _ in range(TRIES):
        try:
            listed = await link.tool(name)
        except (UpstreamError, ConnectionClosedError) as error:
            logger.error("%s", error)  # its text may hold what the upstream printed
            break
        repeatable = rules.may_repeat(name, listed)
        if not repeatable and await _may_have_been_sent(attempt, waits):
            raise _interrupted(name, "the proxy")
        as_task = ((listed or {}).get("execution") or {}).get("taskSupport") == "required"
        try:
            return _own(await exchange(link, request, sent, ask, as_task=as_task))
        except UpstreamError as error:
            logger.error("%s", error)
            break
        except (ConnectionClosedError, SessionNotFoundError):
            if not repeatable:
                raise _interrupted(name, "the server") from None
    else:
        raise failure("interrupted", f"The server stopped in each of {TRIES} calls of {name!r}.")
    raise failure("unavailable", "The server cannot be reached. The proxy's stderr says why.")


def _interrupted(name: str, who: str) -> TaskFailed:
    return failure(
        "interrupted",
        f"The call of {name!r} was cut short when {who} stopped, and may have had its effect."
        " It is not sent again, since the tool is not known to be safe to repeat.",
    )


async def _may_have_been_sent(attempt: Attempt, waited: bool) -> bool:
    """A call that waited has been through restarts unsent, so a step marks its sending."""
    if not waited:
        return attempt.number > 1
    first: list[bool] = []

    async def mark() -> None:
        first.append(True)

    await current_task().step("send", mark)
    return not first


async def _approval(attempt: Attempt, name: str, masked: JsonObject) -> None:
    state = attempt.state
    if APPROVAL in state.questions:  # what is masked may have changed since
        question = from_json(state.questions[APPROVAL].request)
    else:
        message = f"Call {name} with {json.dumps(masked, default=str, ensure_ascii=False)}?"
        params = {"message": message, "requestedSchema": _YES_OR_NO}
        question = {"method": "elicitation/create", "params": params}
        logger.warning("Task %s (%r) needs an approval: see `callboard answer`.", state.id, name)
    status = f"Waiting for the operator to approve this call of {name}."
    match await ask_operator(attempt, APPROVAL, question, status):
        case {"action": "accept", "content": {"value": True}}:
            return
    raise failure("denied", f"The operator did not approve this call of {name!r}.")


def _asking() -> Ask:
    """Questions are found by what they ask, since a call that is sent again may ask others."""
    task, times = current_task(), collections.Counter[str]()

    def key_of(question: JsonObject) -> str:
        digest = hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()[:12]
        times[digest] += 1
        return f"{digest}-{times[digest]}"

    async def ask(questions: list[JsonObject]) -> list[JsonObject]:
        keyed = {key_of(each): each for each in questions}
        try:
            responses = await task.require_input(keyed)
        except Refused as refused:
            raise MCPError(**refused.error) from None
        except Unaskable:  # in the words with which the SDK's client would have refused
            asked = {each["method"].partition("/")[0].capitalize() for each in questions}
            what = " or ".join(sorted(asked)).replace("Roots", "List roots")
            raise MCPError(types.INVALID_REQUEST, f"{what} not supported") from None
        return [responses[key] for key in keyed]

    return ask


def _own(result: JsonObject) -> JsonObject:
    """Without what ties it to the upstream's connection or task."""
    theirs = RELATED_TASK, types.SERVER_INFO_META_KEY
    meta = {k: v for k, v in (result.pop("_meta", None) or {}).items() if k not in theirs}
    return {"content": [], **result, "resultType": "complete"} | ({"_meta": meta} if meta else {})
