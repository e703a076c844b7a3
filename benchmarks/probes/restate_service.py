"""Restate's handler of ten steps, as an ASGI application."""

import restate

from .load import STEPS

service = restate.Service("bench")
RETURNS_INT = restate.RunOptions(type_hint=int)  # or each step would inspect its function


async def add_one(n: int) -> int:
    return n + 1


@service.handler()
async def steps(context: restate.Context, n: int) -> int:
    for step in range(STEPS):
        n = await context.run_typed(f"step {step}", add_one, RETURNS_INT, n)
    return n


app = restate.app([service])
