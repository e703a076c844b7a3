"""Writes a whole run into the generated section of docs/performance.md, and draws its plots."""

import json
from pathlib import Path

from . import machine, tables
from .environment import ROOT, BenchmarkError, scripts
from .processes import output_of

PAGE = ROOT / "docs" / "performance.md"
BEGIN = "<!-- `make bench` writes from here -->"
END = "<!-- to here -->"
UNPUBLISHED = {"released"}  # the page describes today's code only


def publish(saved: Path, folder: Path) -> Path:
    """Write the page and its images into `folder`, from the results in the file `saved`."""
    before, _, rest = PAGE.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise BenchmarkError(f"{PAGE} needs the line {BEGIN}, and after it {END}.")
    run = json.loads(saved.read_text())

    images = folder / "images"
    images.mkdir(parents=True, exist_ok=True)
    output_of("plots", [scripts() / "python", "-m", "benchmarks.plots", saved, images])

    parts = {name: result for name, result in run["parts"].items() if name not in UNPUBLISHED}
    first = min(run["dates"][name] for name in parts)
    when = f"Measured with `make bench` on {first}."
    if later := [name for name in parts if run["dates"][name] != first]:
        when += f" These parts are from a later day: {', '.join(later)}."
    blocks = [
        "## Figures",
        f"{when} {machine.describe()}",
        "![Throughput with 32 callers, of ten steps and of empty tasks](images/throughput.png)",
        "Times are in milliseconds.",
        *tables.of_results(parts),
        "### Empty tasks at a fixed rate",
        "![p50, p99 and p99.9 latency against offered load](images/latency.png)",
    ]
    page = folder / PAGE.name
    page.write_text("\n\n".join([before + BEGIN, *blocks, END + after]))
    return page
