"""An agent's steps as turns and tool calls, known by the names and results that adapters give."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from callboard_statemachine.events import Json

_NAME = re.compile(r"(.+?)/(?:turn (\d+)|tool (\S+) .+)")
_CALL_ID = re.compile(r"(/(?:tool|approve) \S+) [^\s/:]+")


def without_call_ids(text: str) -> str:
    """An id tells a person nothing, and is long enough to push a tool's result from view."""
    return _CALL_ID.sub(r"\1", text)


def agent_step(name: str) -> tuple[Literal["turn", "tool"], str] | None:
    """Its kind and a short label: the run and the turn's number, or the tool's name."""
    if (found := _NAME.fullmatch(name[:1000])) is None:
        return None
    run, turn, tool = found.groups()
    return ("turn", f"{run} {turn}") if turn else ("tool", tool)


def agent_result(name: str, result: Json) -> str | None:
    """What the model did in a turn, or what a tool returned, without the library's envelope."""
    if (step := agent_step(name)) is None:
        return None
    match step[0], msgspec.json.decode(result):
        case "turn", {"parts": list(parts)} | {"output": list(parts)}:
            return ", ".join(each for part in parts for each in _acts(part)) or None
        case "tool", {"outcome": {"result": value}} | {"output": value}:
            return _json(value)
    return None


def _acts(part: object) -> Iterator[str]:
    """Of each two patterns, the first is pydantic-ai's and the second the OpenAI Agents SDK's."""
    match part:
        case {"part_kind": "tool-call", "tool_name": name, "args": given} | {
            "type": "function_call",
            "name": name,
            "arguments": given,
        }:
            yield f"{name}({_arguments(given)})"
        case {"part_kind": "text", "content": text} | {"type": "output_text", "text": text}:
            yield _json(text)
        case {"type": "message", "content": list(content)}:
            yield from (each for inner in content for each in _acts(inner))
        case {"part_kind": str(kind)} | {"type": str(kind)}:
            yield f"<{kind}>"


def _arguments(given: Any) -> str:
    try:
        named = msgspec.json.decode(given) if isinstance(given, str) else given or {}
        return ", ".join(f"{name}={_json(value)}" for name, value in named.items())
    except (ValueError, AttributeError, RecursionError):  # a model may write anything
        return str(given)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
