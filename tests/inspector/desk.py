"""More handlers for the shop: those that an operator has to help."""

import datetime
from typing import Literal

from mcp.server.mcpserver import Context
from pydantic import BaseModel, Field, SecretStr, field_validator

from callboard import TaskConfig, TaskContext
from tests.cli.serving import form
from tests.inspector.shop import KINDS, named

SECRET = "hunter2-and-more"


class Booking(BaseModel):
    guest: str = Field(title="Guest", description="As in the passport.")
    nights: int = Field(title="Nights", ge=1)
    arrives: datetime.date = Field(title="Arrives")
    room: Literal["single", "double"] = Field("single", title="Room")
    extras: list[Literal["breakfast", "parking"]] = Field(["breakfast"], title="Extras")
    smoker: bool | None = Field(None, title="Smoker")
    pin: SecretStr = Field(title="Door code", min_length=7)

    @field_validator("guest")
    @classmethod
    def is_welcome(cls, guest):
        if guest == "Mallory":
            raise ValueError("That guest is barred")
        return guest


class Address(BaseModel):
    city: str = Field(title="City")


def ask(message, **fields):
    request = form(required=list(fields), **fields)
    return request | {"params": request["params"] | {"message": message}}


LINK = {"mode": "url", "message": "Sign the contract", "url": "https://example.com/sign"}
THREE = {
    "size": ask("Which size?", size={"type": "integer", "title": "Size"}),
    "gift": ask("Is it a gift?", value={"type": "boolean"}),
    "sign": {"method": "elicitation/create", "params": LINK},
}


def declare(server):
    async def book(task: TaskContext) -> str:
        got = await task.ask("Who is coming?", Booking)
        has_pin = got.pin.get_secret_value() == SECRET
        return f"{got.guest} {got.nights} {got.arrives} {got.room} {got.extras} {has_pin}"

    async def several(task: TaskContext, requests: dict) -> str:
        responses = await task.require_input(requests)
        return " ".join(str(each.get("content", each)) for each in responses.values())

    async def twice(task: TaskContext) -> str:
        return f"{await task.ask('Ship it?', bool)} {await task.ask('Delete it all?', bool)}"

    async def log_in(password: SecretStr, task: TaskContext) -> str:
        await task.receive("code", SecretStr)
        raise PermissionError(f"The bank refused {password.get_secret_value()}")

    async def agent(task: TaskContext) -> str:
        from pydantic_ai import Tool

        from tests.agents.pydantic_ai_rig import agent_of, call

        async def refund(order: str) -> str:
            return f"refunded {order}"

        tools = [Tool(refund, requires_approval=True)]
        return (await agent_of([call("refund", order="9")], tools=tools).run("go")).output

    config = TaskConfig(resume=True, timeout=None)
    for fn in book, several, twice, log_in, agent:
        for kind in KINDS:
            name = named(kind, fn.__name__)
            if kind == "plain":
                server.board.task(name=name, config=config)(fn)
            else:
                server.tool(name=name, task=config)(fn)

    @server.tool(task=config)
    async def mcp_deliver(ctx: Context) -> str:
        result = await ctx.elicit("Where to?", Address)
        return result.data.city if result.action == "accept" else result.action


def result_of(shop, id):
    """A tool's as its text."""
    result = shop.call(shop.board.result, id)
    return result["content"][0]["text"] if isinstance(result, dict) else result


def causes(shop, id, kind):
    return [each.by for each in shop.call(shop.board.history, id) if each.kind == kind]
