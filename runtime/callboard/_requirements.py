"""Saying what a part of Callboard needs, since installing it leaves an application's SDK alone."""

import re
from importlib import metadata


def require(part: str, package: str, least: str, below: str, *, install: str) -> None:
    """Raise `ImportError` unless `package` is installed at a version from `least` up to `below`."""
    try:
        found = metadata.version(package)
    except metadata.PackageNotFoundError:
        found = None
    if found is None or not _release(least) <= _release(found) < _release(below):
        has = "does not have it" if found is None else f"has {found}"
        raise ImportError(
            f"{part} needs {package}>={least},<{below}, and this environment {has}."
            f" To use it, run: pip install '{install}'",
            name=package,
        )


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
