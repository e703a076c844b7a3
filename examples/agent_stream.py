"""An agent loop whose tokens reach a browser as server-sent events, through any restart.

    pip install fastapi
    uvicorn agent_stream:app

Open http://localhost:8000, and kill the server in the middle of the answer. Once it is back, the
browser reconnects with `Last-Event-ID`. Finished turns are not paid for again, and the turn that
was cut short is replaced.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import HTMLResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from callboard import Board, BoardClosed, Task, TaskConfig, TaskContext, UnknownTask

board = Board("agent.db")


@board.task(config=TaskConfig(resume=True))
async def agent(prompt: str, task: TaskContext) -> str:
    async def turn(transcript: list[str]) -> str:
        reply = ""
        async for token in model(transcript):
            await task.emit(token)
            reply += token
        return reply

    transcript = [prompt]
    while "Answer:" not in transcript[-1] or len(transcript) == 1:
        transcript.append(await task.step(f"turn {len(transcript)}", turn, transcript))
    return transcript[-1]


async def model(transcript: list[str]) -> AsyncIterator[str]:
    """Your language model goes here."""
    replies = [
        f"You asked: {transcript[0]}",
        "Let me think about that for a while, one word after another, as a model would.",
        "Answer: it depends.",
    ]
    for word in replies[len(transcript) - 1].split():
        await asyncio.sleep(0.1)
        yield word + " "


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with board:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/runs", status_code=202)
async def start(prompt: Annotated[str, Body(embed=True, max_length=1000)]) -> Task:
    return await board.start(partial(agent, prompt))


async def find(id: str) -> Task:
    try:
        return await board.get(id)
    except UnknownTask as error:
        raise HTTPException(404, str(error)) from None


@app.get("/runs/{id}/events", response_class=EventSourceResponse)
async def events(
    task: Annotated[Task, Depends(find)], last_event_id: Annotated[int, Header(ge=0)] = 0
) -> AsyncIterator[ServerSentEvent]:
    with contextlib.suppress(BoardClosed):  # with no `end`, the browser comes back
        async for chunk in board.stream(task.id, after=last_event_id):
            yield ServerSentEvent(id=str(chunk.position), data=chunk)
        yield ServerSentEvent(event="end", data=(await board.get(task.id)).status)


@app.get("/", response_class=HTMLResponse)
async def page() -> str:
    return """<!doctype html>
<title>Agent</title>
<form><input name="prompt" aria-label="Prompt" value="Tabs or spaces?"> <button>Ask</button></form>
<script>
  document.forms[0].onsubmit = async (event) => {
    event.preventDefault();
    const body = JSON.stringify({ prompt: event.target.prompt.value });
    const headers = { "Content-Type": "application/json" };
    const task = await (await fetch("/runs", { method: "POST", body, headers })).json();
    const source = new EventSource(`/runs/${task.id}/events`), turns = {};
    source.addEventListener("end", () => source.close());
    source.onmessage = ({ data }) => {
      const { step, attempt, value } = JSON.parse(data);
      const turn = (turns[step] ??= document.body.appendChild(document.createElement("p")));
      if (turn.attempt !== attempt) turn.textContent = "";  // the step has begun again
      turn.attempt = attempt;
      turn.textContent += value;
    };
  };
</script>
"""
