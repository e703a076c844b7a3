"""The command behind `make bench`."""

import datetime
import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from typing import Any

from . import page, tables
from .environment import CACHE, ROOT, BenchmarkError, file_system
from .parts import PARTS, prepare
from .sizes import FULL, SMOKE, Size
from .targets import verdicts


def parse() -> Namespace:
    parser = ArgumentParser(
        prog="python -m benchmarks",
        description="Measure Callboard beside its peers, and write docs/performance.md.",
        epilog="parts:\n" + "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, metavar="PART", help="run these parts and print them")
    add("--merge", action="store_true", help="put those parts into the saved results and the page")
    add("--prepare", action="store_true", help="only install and build what the parts need")
    add("--smoke", action="store_true", help="run for a moment, and leave docs/ alone")
    add("--profile", action="store_true", help="save a cProfile of each process, and no figures")
    options = parser.parse_args()
    if options.merge and options.profile:
        parser.error("a profiled run is slow, so it cannot be merged")
    return options


def run_parts(names: list[str], size: Size) -> dict[str, Any]:
    """A part that fails is left out, so that it does not cost the others their results."""
    results = {}
    for name in names:
        began = time.monotonic()
        try:
            results[name] = PARTS[name](size)
        except BenchmarkError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
        else:
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return results


def main(options: Namespace) -> None:
    if sys.platform != "linux":
        raise BenchmarkError("The benchmarks need Linux, as they read /proc.")
    folder = CACHE / "smoke" if options.smoke else CACHE
    folder.mkdir(parents=True, exist_ok=True)
    if not options.smoke and file_system() in ("tmpfs", "ramfs"):
        raise BenchmarkError(f"{CACHE} is in memory, where an fsync is free. Put it on a disk.")
    if options.profile:
        (CACHE / "profiles").mkdir(exist_ok=True)
        os.environ["BENCH_PROFILES"] = str(CACHE / "profiles")

    saved = folder / "results.json"
    run = {"dates": {}, "parts": {}}
    names = list(dict.fromkeys(options.only or PARTS))
    size = SMOKE if options.smoke else FULL
    prepare(names, size)
    if options.prepare:
        return
    fresh = run_parts(names, size)
    if options.only and saved.exists():
        run = json.loads(saved.read_text())
    run["parts"] |= fresh
    run["dates"] |= dict.fromkeys(fresh, str(datetime.date.today()))

    print(*tables.of_results(fresh), sep="\n\n")
    if judged := [each for each in verdicts(run["parts"]) if fresh.keys() & each.target.parts]:
        print("\n### Targets\n", tables.of_targets(judged), sep="\n")
    if older := sorted({part for each in judged for part in each.target.parts} - fresh.keys()):
        print(f"\nThese use the saved results of {', '.join(older)}.")

    if options.profile:
        print(f"\nThe profiles are in {(CACHE / 'profiles').relative_to(ROOT)}.")
    elif options.merge or not options.only:
        saved.write_text(json.dumps(run, indent=1))
        if missing := [name for name in PARTS if name not in {*run["parts"], *page.UNPUBLISHED}]:
            print(f"\nSaved. The page still needs: --merge --only {' '.join(missing)}")
        else:
            written = page.publish(saved, folder if options.smoke else page.PAGE.parent)
            print(f"\nWrote {written.relative_to(ROOT)}.")
    if failed := [name for name in names if name not in fresh]:
        raise BenchmarkError(f"These parts failed: {', '.join(failed)}.")


if __name__ == "__main__":
    try:
        main(parse())
    except BenchmarkError as error:
        sys.exit(str(error))
