"""The longest holds of the loop, in this process: `python -m benchmarks.holds [CASE...]`."""

import sys

from . import tables
from .environment import CACHE
from .probes.holds import CASES, measure
from .processes import scratch


def main(names: list[str]) -> None:
    if unknown := set(names) - set(CASES):
        sys.exit(f"There is no case {min(unknown)!r}. There are: {', '.join(CASES)}.")
    CACHE.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in names or CASES:
        with scratch() as folder:
            results[name] = measure(str(folder), name)
    print(*tables.of_results({"holds": results}), sep="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:])
