"""A server on the first major version of mcp, which knows nothing of Callboard."""

from mcp.server.fastmcp import Context, FastMCP
from pydantic import BaseModel

server = FastMCP("old", log_level="ERROR")


class Bread(BaseModel):
    value: str


@server.tool()
def count(trays: int) -> int:
    return trays * 12


@server.tool()
async def order(ctx: Context) -> str:
    return (await ctx.elicit("Which bread?", Bread)).data.value


@server.tool()
def refuse() -> str:
    raise ValueError("Out of flour.")


server.run()
