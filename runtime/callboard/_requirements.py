"""Saying what a part of Callboard needs, since installing it leaves an application's SDK alone."""

from importlib import metadata

from packaging.version import Version


def require(part: str, package: str, least: str, below: str, *, install: str) -> None:
    """Raise `ImportError` unless `package` is installed at a version from `least` up to `below`."""
    try:
        found = metadata.version(package)
    except metadata.PackageNotFoundError:
        found = None
    if (
        found is None
        or not Version(least).release <= Version(found).release < Version(below).release
    ):
        has = "does not have it" if found is None else f"has {found}"
        raise ImportError(
            f"{part} needs {package}>={least},<{below}, and this environment {has}."
            f" To use it, run: pip install '{install}'",
            name=package,
        )
