"""Tell the story of one seed, or run the seeds from FIRST up to STOP on one core.

python -m tests.simulation SEED
python -m tests.simulation FIRST STOP
"""

import pprint
import sys

import attrs

from .campaign import run_seeds
from .plans import random_plan
from .simulation import simulator

match [int(argument) for argument in sys.argv[1:]]:
    case [seed]:
        plan = random_plan(seed)
        pprint.pp(attrs.asdict(plan), width=160, compact=True)
        with simulator() as simulate:
            simulation = simulate(plan)
        print(*simulation.diary(), sep="\n")
        sys.exit(simulation.referee.broken)
    case [first, stop]:
        totals, failures = run_seeds(range(first, stop))
        for seed, why in failures.items():
            print(f"seed {seed}: {why}")
        print(f"{totals['seeds']} of the seeds from {first} up to {stop} are clean")
        sys.exit(bool(failures))
    case _:
        sys.exit(__doc__)
