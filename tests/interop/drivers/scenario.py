"""What every Python driver does with its client. scenario.mjs is the same for Node.

A driver is run as `DRIVER STYLE TARGET...`, where TARGET is a URL or the command of a stdio server.
It prints what it saw, one JSON object a line, and leaves the judging to the test. With the
variable CALLS, a JSON list of `[tool, arguments]`, it makes only those calls.
"""

import asyncio
import contextlib
import json
import os
import sys

STYLE, *TARGET = sys.argv[1:]
URL = TARGET[0] if TARGET[0].startswith("http://") else None
ANSWERS = {"Which bread?": "rye", "Which topping?": "seeds"}

asked = []


def answer(message):
    asked.append(message)
    return {"value": ANSWERS[message]}


def report(**seen):
    print(json.dumps(seen), flush=True)


async def run(call, cancel):
    """`call(name, arguments)` returns a tool's result; `cancel()` starts `bake` and cancels it."""
    if calls := os.environ.get("CALLS"):
        report(outcomes=[await outcome(call(*each)) for each in json.loads(calls)])
        os._exit(0)  # the rest of the driver is for the bakery
    report(result=await outcome(call("count", {"trays": 3})))
    report(tool_error=await outcome(call("refuse", {})))
    report(failure=await outcome(call("fail", {})))
    report(question=await outcome(call("order", {})), asked=asked)
    report(cancel=await cancel())


async def outcome(call):
    try:
        result = await call
    except Exception as error:
        return {"raised": str(error)}
    text = result.content[0].text
    return {"error": text} if result.is_error else {"text": text, "data": result.structured_content}


async def cancel_call(call):
    """Cancel `call(on_progress)` at its first progress, and return what that said."""
    said = asyncio.Queue()

    async def on_progress(progress, total, message):
        if message:
            said.put_nowait(message)

    running = asyncio.ensure_future(call(on_progress))
    message = await said.get()
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running
    return {"message": message}


async def poll(get, until):
    while not until(task := await get()):
        await asyncio.sleep(0.02)
    return task
