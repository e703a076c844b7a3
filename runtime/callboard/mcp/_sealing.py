"""The default seal for `requestState`.

The SDK's own key lasts as long as its process, so an exchange could neither move to another worker
nor outlive a restart. This one comes from the secret beside the log.
"""

import functools

from mcp.server.mcpserver import AESGCMRequestStateCodec

from .._core.board import Board, engine_of


class SharedSeal:
    def __init__(self, board: Board) -> None:
        self._board = board

    def seal(self, payload: bytes) -> str:
        return _codec(engine_of(self._board).log.secret).seal(payload)

    def unseal(self, token: str) -> bytes:
        return _codec(engine_of(self._board).log.secret).unseal(token)


@functools.lru_cache(maxsize=8)
def _codec(secret: bytes) -> AESGCMRequestStateCodec:
    return AESGCMRequestStateCodec([secret])
