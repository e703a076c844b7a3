"""Running many seeds, in this process or in one for each core."""

import collections
import concurrent.futures
import multiprocessing

from .plans import random_plan
from .simulation import simulator

SEEDS_PER_JOB = 250


def run_seeds(seeds):
    """Return the seeds' totals. Raises at the first seed that breaks a rule."""
    totals = collections.Counter()
    with simulator() as simulate:
        for seed in seeds:
            try:
                simulation = simulate(random_plan(seed))
                simulation.check()
            except BaseException as error:
                error.add_note(f"Seed {seed}. To repeat it: python -m tests.simulation {seed}")
                raise
            totals += simulation.totals()
    return totals


def run_seeds_on_all_cores(seeds):
    jobs = [seeds[start : start + SEEDS_PER_JOB] for start in range(0, len(seeds), SEEDS_PER_JOB)]
    pool = concurrent.futures.ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    try:
        return sum(pool.map(run_seeds, jobs), collections.Counter())
    finally:
        pool.shutdown(cancel_futures=True)
