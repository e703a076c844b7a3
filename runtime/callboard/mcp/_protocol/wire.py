"""A task's state as each revision of MCP shows it. These are projections: nothing is stored."""

import functools
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from mcp import MCPError
from mcp.types import INTERNAL_ERROR
from pydantic import BaseModel

from ..._api.protocol import NULL, Cancelled, Completed, Failed, State, from_json, open_questions

EXTENSION = "io.modelcontextprotocol/tasks"
RELATED_TASK = "io.modelcontextprotocol/related-task"
JOINABLE = "callboard/joinable"  # in a new task's `_meta`: the same call would find it again
KEY = "callboard/key"  # in a call's `_meta`: its start key
PUBLISHED = "callboard/published"  # in a task's `_meta`: what its tool last published
OUTPUT = "callboard/output"  # in a task's `_meta`, once it has output: the URI of that
DELIVERY = "callboard/delivery"  # in the `_meta` of a call that only delivers: the task's id
REVISION_2025 = "2025-11-25"
REVISION_2026 = "2026-07-28"

JsonObject = dict[str, Any]


class Origin(msgspec.Struct, omit_defaults=True):
    """What the log keeps of a request besides its arguments. It has no token and no header."""

    method: str
    version: str
    capabilities: JsonObject | None = None
    wrapped: bool = False  # before 2026-07-28, its structured output goes inside `result`
    input_responses: JsonObject | None = None  # these three let `Resolve` parameters be replayed
    request_state: str | None = None
    replies: list[tuple[JsonObject, JsonObject]] = []
    result: JsonObject | None = None  # what middleware returned in the function's place
    protocol: str | None = None  # "mcp". Releases before 2.0 wrote none of the fields from here on
    server: str | None = None
    rights: str = ""  # a digest of the caller's
    sent: str | None = None  # the request's params, sealed, if middleware changed them
    unlocked: bool = False  # the tool was disabled, and the caller's session had enabled it
    needs_approval: bool = False  # the proxy sends it on only after the operator's yes


class TaskEnd(NamedTuple):
    """A task's result, or else its JSON-RPC error. A tool that crashed has an `isError` result."""

    result: JsonObject | None = None
    error: JsonObject | None = None
    filtered: bool = False  # it came out of the middleware, under its starter's request
    returned: bool = False  # the function returned this `isError` result, and did not raise

    @property
    def failure(self) -> str | None:
        """What went wrong, as a status message says it."""
        if self.result is None:
            return (self.error or {}).get("message")
        failed = self.result.get("isError")
        return (text_of(self.result) or "The tool reported an error.") if failed else None


_decode_origin = msgspec.json.Decoder(Origin).decode


def origin_of(state: State) -> Origin | None:
    """None for a task that no MCP request or `call_tool` started, which clients never see."""
    return None if state.spec.origin == NULL else _decode_origin(state.spec.origin)


def dump(result: Any) -> JsonObject:
    """A result as the SDK would send it."""
    if isinstance(result, BaseModel):
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)
    return dict(result or {})


def is_modern(version: str) -> bool:
    return version >= REVISION_2026  # revisions are dates


@functools.lru_cache(maxsize=256)  # each reply about a task has its times again
def _timestamp(seconds: float) -> str:
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def _ttl_ms(state: State) -> int | None:
    """MCP counts a TTL from creation, and Callboard from the end."""
    life = state.spec.timeout if state.live else state.updated_at - state.created_at
    return None if life is None else round((max(life, 0) + state.spec.ttl) * 1000)


def _task(state: State, poll: float, ttl_key: str, poll_key: str) -> JsonObject:
    task: JsonObject = {
        "taskId": state.id,
        "status": state.status_to_owner.value,
        "createdAt": _timestamp(state.created_at),
        "lastUpdatedAt": _timestamp(state.updated_at),
        ttl_key: _ttl_ms(state),
        poll_key: max(round(poll * 1000), 1),
    }
    if state.live and (message := state.message):
        task["statusMessage"] = message
    return task


def with_meta(result: JsonObject, meta: JsonObject | None) -> JsonObject:
    """`result` with entries added to its `_meta`. Its own entries win."""
    return {**result, "_meta": {**meta, **(result.get("_meta") or {})}} if meta else result


def related_to(task: str) -> JsonObject:
    """The `_meta` that 2025-11-25 wants on every message that belongs to a task."""
    return {RELATED_TASK: {"taskId": task}}


def stored_ending(state: State) -> TaskEnd | None:
    """As it is in the log, which a client may not see. `ServedTasks.show` has what it may."""
    match state.end:
        case Completed(result=stored, types=marks):
            return TaskEnd(from_json(stored), **from_json(marks) or {})
        case Failed(error=error, reply=reply):
            result = from_json(reply) or {}
            filtered = result.pop("filtered", False)
            data = {} if error.data == NULL else {"data": from_json(error.data)}
            shown = None if result else {"code": error.code, "message": error.message, **data}
            return TaskEnd(result or None, shown, filtered)
        case Cancelled(message=message) if message:
            return TaskEnd(error=cancelled_error(message))
    return None


def cancelled_error(message: str | None) -> JsonObject:
    message = message or "The task was cancelled."
    return {"code": INTERNAL_ERROR, "message": message, "data": {"reason": "cancelled"}}


def output_uri(task: str) -> str:
    return f"callboard://tasks/{task}/output"


def _meta(state: State) -> JsonObject:
    own: JsonObject = {OUTPUT: output_uri(state.id)} if state.output.count else {}
    own |= {} if state.published == NULL else {PUBLISHED: from_json(state.published)}
    return own | (from_json(state.spec.meta) or {})


def created_2026(state: State, poll: float) -> JsonObject:
    task = {"resultType": "task", **_task(state, poll, "ttlMs", "pollIntervalMs")}
    return with_meta(task, _meta(state) | ({} if state.spec.key is None else {JOINABLE: True}))


def task_2026(state: State, ending: TaskEnd | None, poll: float, stamp: JsonObject) -> JsonObject:
    """What `tasks/get` returns, and `notifications/tasks` carries."""
    task = _task(state, poll, "ttlMs", "pollIntervalMs")
    if questions := open_questions(state):
        task["inputRequests"] = questions
    elif ending and isinstance(state.end, Cancelled):
        task["statusMessage"] = ending.failure or ""
    elif ending and ending.result is not None:
        result = with_meta({**ending.result, "resultType": "complete"}, stamp)
        task |= {"status": "completed", "result": result}
    elif ending:
        task |= {"status": "failed", "statusMessage": ending.failure, "error": ending.error}
    return with_meta(task, _meta(state))


def unwinds_after_cancel(state: State) -> bool:
    """To 2025-11-25 a task is cancelled from the request on, however its unwinding ends."""
    return state.spec.unwind and state.cancel_requested


def task_2025(state: State, ending: TaskEnd | None, poll: float) -> JsonObject:
    task = _task(state, poll, "ttl", "pollInterval")
    if ending and (failure := ending.failure) is not None:
        task |= {"status": "failed", "statusMessage": failure}
    if unwinds_after_cancel(state) or isinstance(state.end, Cancelled):
        task["status"] = "cancelled"
    return with_meta(task, _meta(state))


def text_of(result: JsonObject) -> str:
    return "\n".join(block["text"] for block in result.get("content", ()) if "text" in block)


def in_revision(result: JsonObject, version: str, stamp: JsonObject) -> JsonObject:
    """A result with what the SDK would have added to it on the way out."""
    if not is_modern(version):
        return result
    hints = {"ttlMs": 0, "cacheScope": "private"} if "contents" in result else {}
    return with_meta({**hints, **result, "resultType": "complete"}, stamp)


def reply(state: State, ending: TaskEnd | None, version: str, stamp: JsonObject) -> JsonObject:
    """What the request would have returned had it run inline. Raises its error."""
    result, error, *_ = ending or TaskEnd()
    if result is None:
        raise MCPError(**error or cancelled_error(None))
    if is_modern(version):
        return in_revision(result, version, stamp)
    origin = origin_of(state)
    if origin and origin.wrapped and "structuredContent" in result and not result.get("isError"):
        result["structuredContent"] = {"result": result["structuredContent"]}
    return result


def to_stored(result: JsonObject, version: str, wrapped: bool, stamp: JsonObject) -> JsonObject:
    """The inverse of `reply`: a result with nothing in it that belongs to one revision."""
    result = {key: value for key, value in result.items() if key != "resultType"}
    meta = {k: v for k, v in (result.pop("_meta", None) or {}).items() if stamp.get(k, ...) != v}
    content = result.get("structuredContent")
    was_wrapped = wrapped and not is_modern(version) and not result.get("isError")
    if was_wrapped and isinstance(content, dict) and content.keys() == {"result"}:
        result["structuredContent"] = content["result"]
    return with_meta(result, meta)
