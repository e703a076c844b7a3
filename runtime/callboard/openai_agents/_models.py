"""Each request to the model is a step, which records the response and nothing of the request."""

from collections.abc import AsyncIterator
from typing import Any, cast

import openai
from agents import Model, ModelBehaviorError, ModelProvider, ModelResponse
from openai.types import responses

from .. import TaskContext
from ._recorder import USAGE, Recorder


@Model.register
class _RecordedModel:
    """No subclass, since the defaults that it would inherit would hide the real model's."""

    def __init__(self, model: Model, recorder: Recorder, stream: bool) -> None:
        self.__model, self.__recorder, self.__stream = model, recorder, stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        model, run = self.__model, self.__recorder.run

        async def request() -> dict[str, Any]:
            if self.__stream:
                return _dump(await _streamed(model.stream_response(*args, **kwargs), run.task))
            return _dump(await model.get_response(*args, **kwargs))

        return _load(await run.turn(request))


def recorded_model(model: Any, recorder: Recorder, stream: bool) -> Any:
    """A model's name is left to `RecordedProvider`."""
    return _RecordedModel(model, recorder, stream) if isinstance(model, Model) else model


class RecordedProvider(ModelProvider):
    def __init__(self, provider: ModelProvider, recorder: Recorder, stream: bool) -> None:
        self._provider, self._recorder, self._stream = provider, recorder, stream

    def get_model(self, model_name: str | None) -> Model:
        try:
            model = self._provider.get_model(model_name)
        except openai.OpenAIError as error:
            model = _Unavailable(error)
        return cast(Model, _RecordedModel(model, self._recorder, self._stream))


class _Unavailable(Model):
    """A model with no key fails only when it is asked, so that `rerun` needs none."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def stream_response(self, *args: Any, **kwargs: Any) -> Any:
        raise self._error

    get_response = stream_response


async def _streamed(events: AsyncIterator[Any], task: TaskContext) -> ModelResponse:
    done, end = [], None
    async for event in events:
        if event.type == "response.output_text.delta":
            await task.emit(event.delta)
        elif event.type == "response.output_item.done":
            done.append(event.item)
        elif event.type in ("response.completed", "response.failed", "response.incomplete"):
            end = event
    if end is None:
        raise ConnectionError("The model's stream ended before its response did.")
    if end.type != "response.completed":
        raise ModelBehaviorError(f"The model's stream ended with {end.type}.")
    response = end.response
    counts = response.usage.to_dict(exclude_none=True, warnings=False) if response.usage else {}
    usage = USAGE.validate_python({**counts, "requests": 1})
    return ModelResponse(response.output or done, usage, response.id)


def _dump(response: ModelResponse) -> dict[str, Any]:
    fields = {
        **{name: each for name, each in vars(response).items() if not name.startswith("_")},
        "output": [item.to_dict(mode="json", warnings=False) for item in response.output],
        "usage": USAGE.dump_python(response.usage, mode="json", exclude_defaults=True),
    }
    return {name: each for name, each in fields.items() if each is not None}


def _load(record: dict[str, Any]) -> ModelResponse:
    # As the client does, without validation: providers add fields, and leave some out.
    output = responses.Response.model_construct(output=record["output"]).output
    usage = USAGE.validate_python(record["usage"])
    fields: dict[str, Any] = {"response_id": None, **record, "output": output, "usage": usage}
    return ModelResponse(**fields)
