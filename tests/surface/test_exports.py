import importlib
import inspect
import pkgutil
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

import callboard
from tests.surface import listing

RELEASED = Path(__file__).with_name("released.txt")


def test_surface_is_the_released_one():
    """A line may be added to released.txt, or gain an optional argument. None may ever go."""
    assert list(listing.lines()) == RELEASED.read_text(encoding="utf-8").splitlines()


def test_no_other_module_looks_public():
    modules = [each.name for each in pkgutil.walk_packages(callboard.__path__, "callboard.")]
    public = [name for name in modules if "._" not in name]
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
