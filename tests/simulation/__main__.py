"""Tell the story of one seed: `python -m tests.simulation SEED`."""

import pprint
import sys

import attrs

from .plans import random_plan
from .simulation import simulator

plan = random_plan(int(sys.argv[1]))
pprint.pp(attrs.asdict(plan), width=160, compact=True)
with simulator() as simulate:
    simulation = simulate(plan)
print(*simulation.diary(), sep="\n")
sys.exit(simulation.referee.broken)
