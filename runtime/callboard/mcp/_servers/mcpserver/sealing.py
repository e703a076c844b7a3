"""The default seal for `requestState`.

The SDK's own key lasts as long as its process, so an exchange could neither move to another worker
nor outlive a restart. This one comes from the secret beside the log.
"""

import functools

from mcp.server.mcpserver import AESGCMRequestStateCodec

from ..._protocol.tasks import Tasks


class SharedSeal:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks

    def seal(self, payload: bytes) -> str:
        return _codec(self._tasks.secret).seal(payload)

    def unseal(self, token: str) -> bytes:
        return _codec(self._tasks.secret).unseal(token)


@functools.lru_cache(maxsize=8)
def _codec(secret: bytes) -> AESGCMRequestStateCodec:
    return AESGCMRequestStateCodec([secret])
