"""The plots: `python -m benchmarks.plots RESULTS FOLDER`, in the environment with matplotlib."""

import json
import sys
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from .figures import (
    PLACES,
    Results,
    closed_loop,
    empty_tasks,
    latency,
    ms,
    number,
    systems,
    with_steps,
)
from .measuring import HEADLINE
from .tables import PERCENTILES

# By a system's position in its place. These stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#56b4e9", "#e69f00", "#d55e00", "#888888")
MARKERS = "os^vx"


def throughput(results: Results) -> Figure:
    panels = {"Ten steps": dict(with_steps(results))}
    panels |= {empty_tasks(place): dict(systems(results, place)) for place in PLACES}
    figure = Figure(figsize=(10, 6), layout="constrained")
    rows = figure.subplots(len(panels), height_ratios=list(map(len, panels.values())))
    for axes, (title, measured) in zip(rows, panels.items(), strict=True):
        loads = [closed_loop(system, HEADLINE) for system in measured.values()]
        rates = [load["throughput"] for load in loads]
        labels = [f"{number(x['throughput'])}/s, p99 {ms(latency(x, 'p99'))} ms" for x in loads]
        bars = axes.barh(list(measured), rates, color=list(map(_colour, measured)), height=0.6)
        axes.bar_label(bars, labels, padding=4, fontsize=9)
        axes.set(xlim=(0, 1.3 * max(rates)), ylim=(len(rates) - 0.5, -0.5), xticks=[])
        axes.set_title(f"{title}, {HEADLINE} callers: tasks a second", loc="left", fontsize=11)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def _colour(system: str) -> str:
    return COLOURS[0 if system.startswith("Callboard") else -1 if "floor" in system else 2]


def latencies(results: Results) -> Figure:
    figure = Figure(figsize=(10, 7), layout="constrained")
    for row, place in zip(figure.subfigures(len(PLACES)), PLACES, strict=True):
        row.suptitle(f"{place}: from the scheduled start to the result")
        panels = row.subplots(1, len(PERCENTILES), sharey=True)
        for axes, percentile in zip(panels, PERCENTILES, strict=True):
            _against_load(axes, results, place, percentile)
        panels[0].set_ylabel("milliseconds")
        lines, names = panels[0].get_legend_handles_labels()
        row.legend(lines, names, loc="outside lower center", ncols=len(names), frameon=False)
    return figure


def _against_load(axes: Axes, results: Results, place: str, percentile: str) -> None:
    for i, (name, system) in enumerate(systems(results, place)):
        rates = [load["rate"] for load in system["open"]]
        times = [1000 * latency(load, percentile) for load in system["open"]]
        axes.loglog(rates, times, label=name, color=COLOURS[i], marker=MARKERS[i], markersize=4)
    axes.set_title(percentile, fontsize=10)
    axes.set_xlabel("tasks offered a second")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 3), numticks=20))
        axis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.tick_params(labelsize=8)
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    saved, folder = map(Path, sys.argv[1:])
    for name, plot in (("throughput", throughput), ("latency", latencies)):
        plot(json.loads(saved.read_text())["parts"]).savefig(folder / f"{name}.png", dpi=130)
