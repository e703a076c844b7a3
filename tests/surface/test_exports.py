import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
import tomllib
from importlib import resources
from pathlib import Path

import pytest

import callboard
from tests.surface import listing

HERE = Path(__file__).parent
PROJECT = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_surface_is_the_one_pinned_for_this_version():
    """A released file is never edited. To add a name, raise the version and pin a new file."""
    pinned = HERE / f"{PROJECT['version'].rpartition('.')[0]}.txt"
    assert list(listing.lines()) == pinned.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("pinned", sorted(HERE.glob("*.txt")), ids=lambda path: path.stem)
def test_nothing_that_a_release_had_is_gone(pinned):
    """A class may gain a base, and a call optional arguments at its end. Keywords have no order."""
    today = "\n".join(listing.lines())
    for line in pinned.read_text(encoding="utf-8").splitlines():
        line = line.replace("timeout=604800.0", "timeout=Ellipsis")  # see the changelog of 2.0
        line = line.replace("value_size=4194304", "value_size=67108864")
        line = line.replace("cancel TASK", "cancel [TASK]")
        gained = r"((, )?\w+)*" if line.startswith("class ") else r"((, )?(\*|\w+=[^,\n]+))*"
        kept = rf"{re.escape(line[:-1])}{gained}\)" if line.endswith(")") else re.escape(line)
        name, only_keywords, keywords = line[:-1].partition("(*, ")
        if only_keywords:
            each = (rf"(?=.* {re.escape(keyword)}[,)])" for keyword in keywords.split(", "))
            kept = rf"{re.escape(name)}\(\*{''.join(each)}.*\)"
        assert re.search(f"^{kept}$", today, re.MULTILINE), f"{line} is gone or has changed"


def test_no_other_module_looks_public():
    modules = [each.name for each in pkgutil.walk_packages(callboard.__path__, "callboard.")]
    public = [name for name in modules if "._" not in name]
    public = [name for name in public if ".django" not in name]  # see tests/django
    assert ["callboard", *public] == list(listing.MODULES)


@pytest.mark.parametrize("name", ["callboard", "callboard.mcp"])
def test_package_holds_nothing_public_but_its_exports(name):
    package = importlib.import_module(name)
    found = {key for key, value in vars(package).items() if not inspect.ismodule(value)}
    assert {key for key in found if not key.startswith("_")} == set(package.__all__)


def test_every_error_shares_one_base():
    modules = map(importlib.import_module, listing.MODULES)
    exports = [getattr(module, name) for module in modules for name in module.__all__]
    errors = [each for each in exports if inspect.isclass(each) and issubclass(each, BaseException)]
    assert callboard.UnknownTask in errors
    assert [each for each in errors if not issubclass(each, callboard.CallboardError)] == []


def test_package_says_that_it_is_typed():
    assert resources.files("callboard").joinpath("py.typed").is_file()


def test_import_loads_neither_the_sdk_nor_the_command_line():
    code = "import sys, callboard; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "callboard" in loaded
    assert {"click", "jsonschema", "mcp", "pydantic", "rich", "starlette"}.isdisjoint(loaded)
