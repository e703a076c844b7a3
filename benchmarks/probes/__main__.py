"""Runs one probe: `python -m benchmarks.probes MODULE.FUNCTION ARGUMENTS_AS_JSON`."""

import contextlib
import cProfile
import importlib
import json
import logging
import os
import sys
from pathlib import Path


class ErrorCount(logging.Handler):
    """A figure is worth nothing if Callboard was reporting errors while it was measured."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += 1
        print(self.format(record), file=sys.stderr)


def main(name: str, arguments: str) -> None:
    errors = ErrorCount(logging.ERROR)
    logging.getLogger("callboard").addHandler(errors)
    module, _, function = name.rpartition(".")
    probe = getattr(importlib.import_module(f"{__package__}.{module}"), function)

    profiles = os.environ.get("BENCH_PROFILES")
    with cProfile.Profile() if profiles else contextlib.nullcontext() as profile:
        result = probe(**json.loads(arguments))
    if profiles:
        profile.dump_stats(Path(profiles, f"{name}-{os.getpid()}.prof"))

    if errors.count:
        sys.exit(f"Callboard logged {errors.count} errors during {name}.")
    print(json.dumps(result))


main(*sys.argv[1:])
