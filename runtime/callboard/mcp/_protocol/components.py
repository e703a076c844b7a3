"""What an adapter says of each tool, prompt or resource that runs as a task."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mcp import MCPError
from pydantic import ValidationError

from ... import InvalidInput, Limits, TaskCancelled, TaskConfig, TaskFailed
from ..._api.protocol import Json, Stored, from_json, problems_in, secrets_in, to_json
from .callers import Request
from .channel import Channel
from .wire import JsonObject

TOOL, PROMPT, RESOURCE = "tools/call", "prompts/get", "resources/read"
_PREFIX = {TOOL: "", PROMPT: "prompt:", RESOURCE: "resource:"}


def params_of(method: str, handler_name: str, arguments: JsonObject) -> JsonObject:
    """The request that a task of this name and these arguments stands for."""
    name = handler_name.removeprefix(_PREFIX[method])
    return dict(arguments) if method == RESOURCE else {"name": name, "arguments": arguments}


class Component:
    """`name` is the tool's or the prompt's name, or the resource's URI template.

    The adapter lets the server's own code take a request as far as the function. There it calls
    `current_run.get().enter`, and gives the server what that returns or raises.
    """

    fn: Any = None  # by which the board's own calls may name it
    threaded = False
    needs_task = False  # also for a request that waits

    def __init__(self, method: str, name: str, config: TaskConfig) -> None:
        self.method = method
        self.name = name
        self.handler_name = _PREFIX[method] + name
        self.config = config

    @property
    def wrapped(self) -> bool:
        """Whether revisions before 2026-07-28 get its structured output inside `result`."""
        return False

    def params(self, arguments: JsonObject) -> JsonObject:
        return params_of(self.method, self.handler_name, arguments)

    async def allows(self, request: Request) -> bool:
        """Whether its own check, apart from middleware, admits this request."""
        return True

    async def is_enabled(self, *, live: bool) -> bool:
        """Asked before each attempt. It is `live` if it runs under its caller's request."""
        return True

    def check(self, arguments: Mapping[str, Any], limits: Limits) -> tuple[Stored, dict[str, Any]]:
        """For a task that is started on the board: its arguments as stored, and as checked."""
        if not isinstance(arguments, Mapping):
            raise InvalidInput("Arguments are a mapping from parameter name to value.")
        stored = to_json(arguments, f"The input of {self.name!r}", limits, to_rebuild=True)
        try:
            checked = self.checked(from_json(stored))
        except ValidationError as error:
            raise InvalidInput(self.wrong_arguments(error)) from None
        return Stored(stored, self.secrets(checked, stored)), checked

    def wrong_arguments(self, error: ValidationError) -> str:
        """In place of pydantic's own text, which quotes its input and so perhaps a secret."""
        return f"The arguments of {self.name!r} are wrong: {problems_in(error)}"

    def secrets(self, checked: dict[str, Any], stored: Json) -> Json:
        """Where in the stored arguments the tools that show them put a mask."""
        return secrets_in(checked, stored)

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """JSON values as the function gets them. Raises pydantic's `ValidationError`."""
        return arguments

    async def inner_request(self, channel: Channel, request: Request) -> Request:
        """The request as the server's middleware and the function get it."""
        return replace(request, session=channel.session(), request=await channel.http_request())

    def to_raise(self, error: MCPError) -> Exception:
        """A protocol error in a form that its server does not mask."""
        return error

    def cause(self, error: BaseException) -> BaseException:
        """What the function raised, if the server has wrapped it in `error`."""
        return error

    def is_unexpected(self, cause: BaseException) -> bool:
        """Whether an exception is a crash, which is logged and may be retried."""
        return not isinstance(cause, MCPError | TaskFailed | TaskCancelled)
