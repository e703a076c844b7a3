import time

import anyio

from benchmarks.probes.load import all_on_tasks, now, on_tasks, on_threads, percentiles

STALL = 0.1  # as long as the whole schedule, so it holds up every piece


def test_percentiles_are_by_nearest_rank():
    assert percentiles(range(1000, 0, -1)) == {"p50": 500, "p99": 990, "p99.9": 999, "max": 1000}
    assert percentiles([7]) == {"p50": 7, "p99": 7, "p99.9": 7, "max": 7}


def stalls_once(n, due):
    time.sleep(STALL if n == 0 else 0)
    return {"result": now() - due}


async def test_open_loop_on_tasks_counts_a_stall_against_all_that_it_held_up():
    async def work(n, due):
        return stalls_once(n, due)

    seen = await on_tasks(work, callers=1, seconds=0.095, rate=100)
    assert seen["count"] == 10
    assert seen["spans"]["result"]["p50"] > 0.4 * STALL


def test_open_loop_on_threads_counts_a_stall_against_all_that_it_held_up():
    seen = on_threads(stalls_once, callers=1, seconds=0.095, rate=100)
    assert seen["count"] == 10
    assert seen["spans"]["result"]["p50"] > 0.4 * STALL


async def test_rates_stop_rising_once_the_system_falls_behind():
    async def slow(n, due):
        await anyio.sleep(0.005)
        return {"result": now() - due}

    loads = [{"work": "slow", "callers": 1, "seconds": 0.01, "rate": r} for r in (1000, 2000)]
    [only] = await all_on_tasks({"slow": slow}, loads)
    assert (only["rate"], only["kept_up"]) == (1000, False)
