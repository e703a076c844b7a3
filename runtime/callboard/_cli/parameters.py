"""The arguments and options that several commands share."""

import math
import re
from pathlib import Path

import click

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = re.compile(r"(\d+(?:\.\d+)?|\.\d+)(ms|[smhdw])")


class Duration(click.ParamType):
    """Seconds, from `90`, `15m` or `1h30m`."""

    name = "duration"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = value.strip()
        text += "s" if text.replace(".", "", 1).isdecimal() else ""
        seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
        if not text or _PART.sub("", text).strip() or not math.isfinite(seconds):
            self.fail(f"{value!r} is not a duration, such as 90s, 15m, 1h30m or 7d.", param, ctx)
        return seconds


log_argument = click.argument("log", type=click.Path(path_type=Path, readable=False))
task_argument = click.argument("task", required=False)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
