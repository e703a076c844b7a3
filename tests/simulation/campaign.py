"""Running many seeds, in this process or in one for each core."""

import collections
import concurrent.futures
import multiprocessing

from .plans import random_plan
from .simulation import simulator


def how_to_repeat(seed):
    return f"Seed {seed}. To repeat it: python -m tests.simulation {seed}"


def run_seeds(seeds):
    """Return the totals of the seeds that passed, and what went wrong in each of the others."""
    totals, failures = collections.Counter(), {}
    with simulator() as simulate:
        for seed in seeds:
            try:
                simulation = simulate(random_plan(seed))
            except BaseException as error:
                error.add_note(how_to_repeat(seed))
                raise
            if simulation.referee.broken is None:
                totals += simulation.totals()
            else:
                failures[seed] = str(simulation.referee.broken)
    return totals, failures


def run_seeds_on_all_cores(seeds, per_job=250):
    jobs = [seeds[start : start + per_job] for start in range(0, len(seeds), per_job)]
    totals, failures = collections.Counter(), {}
    pool = concurrent.futures.ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn"))
    try:
        for its_totals, its_failures in pool.map(run_seeds, jobs):
            totals += its_totals
            failures |= its_failures
    finally:
        pool.shutdown(cancel_futures=True)
    return totals, failures
