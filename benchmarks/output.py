"""How fast a task's output is written and read: `python -m benchmarks.output`."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import anyio

from callboard import Board, TaskContext

FLOOD = 50_000  # values, emitted as fast as the handler can
RATE, PACED = 1000, 3000  # values a second, and how many
LEAST_RATE, LONGEST_P99 = 20_000, 0.020


async def flood(count: int, task: TaskContext) -> None:
    for _ in range(count):
        await task.emit("token ")


async def paced(task: TaskContext) -> None:
    """Emits when each value was due, so that a stall counts against all that it held up."""
    began = time.perf_counter()
    for number in range(PACED):
        due = began + number / RATE
        await anyio.sleep(max(due - time.perf_counter(), 0))
        await task.emit(due)


async def measure(host: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        board = Board(Path(folder, "tasks.db"))
        board.task(flood)
        board.task(paced)
        async with board:
            await board.result(await board.start(partial(flood, 100)))

            began, cpu = time.perf_counter(), time.process_time()
            task = await board.start(partial(flood, FLOOD))
            read = sum([1 async for _ in board.stream(task.id)])
            rate = read / (time.perf_counter() - began)
            cpu_rate = read / (time.process_time() - cpu)

            cpu, task = time.process_time(), await board.start(paced)
            delays = [time.perf_counter() - chunk.value async for chunk in board.stream(task.id)]
            core = (time.process_time() - cpu) / (PACED / RATE)
    assert (read, len(delays)) == (FLOOD, PACED)
    p50, p99 = statistics.median(delays), statistics.quantiles(delays, n=100)[-1]
    print(
        f"{host}: {rate:,.0f} values a second, emitted, committed and read"
        f" ({cpu_rate:,.0f} for each second of CPU; target {LEAST_RATE:,})\n"
        f"{host}: at {RATE:,} a second, a reader has each after {p50 * 1000:.1f} ms at the median"
        f" and {p99 * 1000:.1f} ms at the 99th percentile"
        f" ({core:.0%} of a core; target {LONGEST_P99 * 1000:g} ms)"
    )
    return rate >= LEAST_RATE and p99 <= LONGEST_P99


if __name__ == "__main__":
    met = [anyio.run(measure, host, backend=host) for host in ("asyncio", "trio")]
    raise SystemExit(0 if all(met) else "A target was missed.")
