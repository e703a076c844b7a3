"""Durable runs for the OpenAI Agents SDK: each model request and each tool call is a step."""

from .._requirements import require as _require

_require(
    "callboard.openai_agents", "openai-agents", "0.30", "0.31", install="callboard[openai-agents]"
)

from ._runner import DurableRunner

__all__ = ["DurableRunner"]
