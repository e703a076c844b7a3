"""The public surface as lines of text. `python -m tests.surface.listing` prints them."""

import dataclasses
import enum
import importlib
import inspect

import attrs
import click

from callboard._cli import main
from tests.docs.api_page import CONSTRUCTED_FOR_YOU, MODULES


def lines():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from _public(f"{module.__name__}.{name}", getattr(module, name))
    context = click.Context(main)
    for name in main.list_commands(context):
        for parameter in main.get_command(context, name).params:
            yield f"callboard {name} {_usage(parameter)}"


def _public(name, value):
    if not inspect.isclass(value):
        yield _call(name, value)
        return
    bases = [base.__name__ for base in value.__bases__ if base is not object]
    yield f"class {name}({', '.join(bases)})"
    if "__init__" in vars(value) and value.__name__ not in CONSTRUCTED_FOR_YOU:
        yield _call(name, value.__init__)
    if issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value!r}" for member in value)
    elif not (attrs.has(value) or dataclasses.is_dataclass(value)):
        for member, each in sorted(vars(value).items()):
            if not member.startswith("_") or member == "__aenter__":
                yield _call(f"{name}.{member}", each) if callable(each) else f"{name}.{member}"


def _call(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    is_async = inspect.iscoroutinefunction(inspect.unwrap(function))
    return f"{'async ' * is_async}{name}{inspect.Signature(bare)}"


def _usage(parameter):
    if isinstance(parameter, click.Argument):
        return parameter.name.upper() if parameter.required else f"[{parameter.name.upper()}]"
    return " ".join([*parameter.opts, *parameter.secondary_opts] + ["X"] * (not parameter.is_flag))


if __name__ == "__main__":
    print(*lines(), sep="\n")
