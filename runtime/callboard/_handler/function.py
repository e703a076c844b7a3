"""How a plain function becomes a handler."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .._config import TaskConfig
from .._engine.actor import Handler
from .._engine.attempt import Attempt
from .._errors import InvalidInput, arguments_changed
from .._values import Parameters, Returns, Stored, is_async
from .context import TaskContext, context_of


def function_handler(name: str, fn: Callable[..., Any], config: TaskConfig) -> Handler:
    parameters, threaded = Parameters(name, fn, TaskContext), not is_async(fn)

    async def body(attempt: Attempt) -> object:
        spec = attempt.state.spec
        try:
            arguments = parameters.load(Stored(spec.arguments, spec.types))
        except InvalidInput as error:
            raise arguments_changed(error) from error
        for parameter in parameters.injected:
            arguments[parameter] = context_of(attempt)
        if not threaded:
            return await attempt.call_on_loop(functools.partial(fn, **arguments))
        value = await attempt.in_thread(attempt.surrounded(functools.partial(fn, **arguments)))
        # A plain decorator around an async function looks sync, and returns its coroutine.
        return await value if inspect.isawaitable(value) else value

    returns = Returns.of_handler(fn)
    return Handler(name, config, parameters.check, body, threaded, fn, parameters, returns)
