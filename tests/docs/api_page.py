"""Writes docs/api.md from the public names' own source: `python -m tests.docs.api_page`."""

import ast
import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "api.md"
MODULES = (
    "callboard",
    "callboard.fastmcp",
    "callboard.mcp",
    "callboard.openai_agents",
    "callboard.pydantic_ai",
    "callboard.testing",
)
FIRST = ("Board", "Task", "Status", "TaskContext", "TaskConfig", "TaskServer", "TasksClient")
CONSTRUCTED_FOR_YOU = {"TaskContext", "BlockingContext", "PendingInput", "RemoteTasks"}
EXTENSIONS = {"TasksClient", "TasksExtension", "CallboardDurability"}  # methods for their libraries
WIDTH = 96

HEAD = """\
# API reference

<!-- Written by `make docs` from the docstrings. -->

These modules are the whole public surface, besides the [command line](cli.md). Anything
else, the packages `callboard_statemachine` and `callboard_storage` included, may change.

A `Duration` is seconds or a `timedelta`. A `Timeout` is that, an aware `datetime`, or `None`.
An `Owner` is a string, or `None` for the anonymous owner;
left out, it means the operator. Times are aware `datetime`s in UTC.
"""


def render():
    parts = [HEAD]
    for module in map(importlib.import_module, MODULES):
        names = sorted(module.__all__, key=lambda name: _rank(getattr(module, name)))
        index = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        parts += [f"## `{module.__name__}`\n", _prose(module.__doc__), index + "\n"]
        for name in names:
            [node] = ast.parse(inspect.getsource(getattr(module, name))).body
            parts.append(f"### `{name}`\n")
            parts += _class(node) if isinstance(node, ast.ClassDef) else _function(node)
    return "\n".join(parts)


def _rank(public):
    name = public.__name__
    is_error = inspect.isclass(public) and issubclass(public, Exception)
    return is_error, FIRST.index(name) if name in FIRST else len(FIRST), name


def _class(node):
    bases = ", ".join(map(ast.unparse, node.bases))
    lines = [f"class {node.name}({bases}):" if bases else f"class {node.name}:"]
    methods = {}
    for item in node.body:
        if isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef):
            methods.setdefault(item.name, []).append(item)
        elif isinstance(item, ast.AnnAssign):
            lines.append(f"    {_field(item)}")
        elif isinstance(item, ast.Assign) and node.name not in EXTENSIONS:
            lines.append(f"    {ast.unparse(item)}")
    if "__init__" in methods and node.name not in CONSTRUCTED_FOR_YOU:
        lines.append(textwrap.indent(_signature(methods["__init__"][0]), "    "))
    if any("kw_only=True" in ast.unparse(each) for each in node.decorator_list):
        lines[0] += "  # frozen; all fields by keyword"
    parts = [_code(lines if lines[1:] else [lines[0].rstrip(":")]), _prose(ast.get_docstring(node))]
    for name, [*overloads, method] in methods.items():
        if not name.startswith("_") and node.name not in EXTENSIONS:
            parts += [f"#### `{node.name}.{name}`\n", *_function(method, overloads)]
    return parts


def _field(node):
    field, default = f"{node.target.id}: {ast.unparse(node.annotation)}", node.value
    if isinstance(default, ast.Call):
        options = {keyword.arg: keyword.value for keyword in default.keywords}
        default = options.get("default")
        if "converter" in options and "seconds" in ast.unparse(options["converter"]):
            field = field.replace("float", "Duration")
    return field if default is None else f"{field} = {ast.unparse(default)}"


def _function(node, overloads=()):
    return [_code(map(_signature, overloads or [node])), _prose(ast.get_docstring(node))]


def _signature(node):
    returns = ast.unparse(node.returns).replace("builtins.", "")
    if any(ast.unparse(each) == "property" for each in node.decorator_list):
        return f"{node.name}: {returns}"
    # Commas within brackets belong to an annotation.
    parameters = re.findall(r"(?:[^,\[]|\[(?:[^\[\]]|\[[^\]]*\])*\])+", ast.unparse(node.args))
    parameters = [each.strip().replace("=", " = ") for each in parameters if each != "self"]
    head = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}def {node.name}("
    line = f"{head}{', '.join(parameters)}) -> {returns}"
    if len(line) <= WIDTH:
        return line
    return "\n".join([head, *(f"    {each}," for each in parameters), f") -> {returns}"])


def _code(lines):
    return "\n".join(["```py", *lines, "```\n"])


def _prose(docstring):
    text, *section = re.split(r"\n\n(Args|Attributes):\n", docstring)
    if not section:
        return text + "\n"
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", section[1], re.MULTILINE)
    rows = [f"| `{name}` | {' '.join(meaning.split())} |" for name, meaning in entries]
    title = "Argument" if section[0] == "Args" else "Field"
    return "\n".join([text, "", f"| {title} | Meaning |", "|---|---|", *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
