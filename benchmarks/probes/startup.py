"""Times `import callboard` and opening a board. A script, so that nothing is imported before."""

import sys
import time


def main(log: str) -> None:
    began = time.perf_counter()
    import asyncio

    import callboard

    imported = time.perf_counter()

    async def open_board() -> float:
        async with callboard.Board(log):
            return time.perf_counter()

    opened = asyncio.run(open_board())
    import json

    times = {"import": imported - began, "open": opened - imported, "total": opened - began}
    print(json.dumps(times))


if __name__ == "__main__":
    main(sys.argv[1])
