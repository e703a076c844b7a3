"""The load on Restate's ingress, from the same bare sockets as the load on an MCP server."""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import Any

from .. import servers
from .client import Client
from .load import STEPS, Spans, all_on_tasks, expect, now


def loads(folder: str, partitions: int, web: str, loads: list[dict[str, Any]]) -> Any:
    async def post(client: Client, path: str, value: object) -> Any:
        return json.loads(await client.post(path, json.dumps(value).encode()))

    async def once_ready(port: int, path: str, value: object) -> None:
        """The server takes connections a moment before it takes requests."""
        deadline = now() + 60
        with contextlib.closing(Client(port)) as client:
            while True:
                try:
                    return await post(client, path, value)
                except AssertionError:
                    if now() > deadline:
                        raise
                    await asyncio.sleep(0.1)

    async def run(n: int, due: float) -> Spans:
        expect(await post(client, "/bench/steps", n), n + STEPS)
        return {"result": now() - due}

    async def main() -> Any:
        await once_ready(admin, "/deployments", {"uri": f"http://127.0.0.1:{service}"})
        await asyncio.gather(*(once_ready(ingress, "/bench/steps", n) for n in range(32)))
        with contextlib.closing(client):
            return await all_on_tasks({"run": run}, loads)

    with servers.restate(Path(folder), partitions, web) as (admin, ingress, service):
        client = Client(ingress)
        return asyncio.run(main())
