"""Loading the application that a command names."""

import os
import pkgutil
import sys

import click

from .._debug.rerun.tracebacks import location
from .._errors import quoted


def load_app(app: str, parameter: str) -> object:
    """Import MODULE:OBJECT, looking in the current folder first."""
    module, _, name = app.partition(":")
    if not all(part.isidentifier() for part in [*module.split("."), *name.split(".")]):
        example = f"{quoted(app)} is not MODULE:OBJECT, such as app:board for `board` in app.py."
        raise click.BadParameter(example, param_hint=repr(parameter))
    sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(app)
    except (Exception, SystemExit) as error:
        where = location(error) or "<"
        at = "" if where.startswith("<") or pkgutil.__file__ in where else f" ({where})"
        problem = f"{app} cannot be loaded: {type(error).__name__}: {error}{at}"
        raise click.ClickException(problem) from error
