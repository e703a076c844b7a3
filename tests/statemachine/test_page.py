from typing import get_args

from callboard_statemachine.commands import Command
from callboard_statemachine.state import Phase

from .page import PAGE, redrawn


def test_diagram_and_table_in_the_docs_are_those_of_the_code():
    page = PAGE.read_text("utf-8")
    assert page == redrawn(page), "It is stale. Run: python -m tests.statemachine.page"


def test_docs_explain_every_phase_and_command():
    page = PAGE.read_text("utf-8")
    names = [*Phase, *(command.__name__ for command in get_args(Command))]
    assert not [name for name in names if f"`{name}`" not in page.partition("<!-- table -->")[0]]
