"""What the commands that change a task share: a board on the log, and JSON from the operator."""

import json
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import trio

from .._api.board import Board
from .._errors import InvalidInput

T = TypeVar("T")


def on_board(log: Path, act: Callable[[Board], Awaitable[T]]) -> T:
    async def run() -> T:
        async with Board(log, run=False) as board:
            return await act(board)

    return trio.run(run)


def given_json(argument: str, name: str, hint: str = "") -> Any:
    """The value of an argument, where - stands for standard input."""
    try:
        # From bytes, `json` also reads the UTF-16 and the byte order marks of Windows.
        return json.loads(sys.stdin.buffer.read() if argument == "-" else argument)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} is not JSON: {error}. {hint}".strip()) from None
