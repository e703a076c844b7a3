"""An agent's steps in lists of events and in the chart. tests/agents has them from real runs."""

import pytest

from callboard._debug.inspector.chart import chart_of
from callboard_statemachine import events as e
from tests.inspector.test_chart import entries_of


def step(name, result, *inside):
    return e.StepRecorded(name, e.Json(e.encode(result)), began_at=2, inside=inside)


def call(arguments):
    return {"type": "function_call", "name": "find", "arguments": arguments}


@pytest.mark.parametrize(
    ("name", "result", "shown"),
    [
        (
            "a/turn 1",
            {"output": [{"type": "reasoning"}, call('{"n":1}')]},
            "<reasoning>, find(n=1)",
        ),
        (
            "a/turn 1",
            {"output": [call("[1"), call("[1]"), call(None)]},
            "find([1), find([1]), find()",
        ),
        ("a/turn 1", {"parts": [{"part_kind": "text", "content": "Sí\n"}]}, '"Sí\\n"'),
        ("a/tool find c1", {"outcome": {"result": [1]}}, "[1]"),
        ("a/tool find c1", {"output": None, "usage": {}}, "null"),
        ("a/turn 1", {"output": [3]}, '{"output":[3]}'),
        ("turn 1", {"output": [call("{}")]}, '{"output":[{"type":"function_call",'),
    ],
)
def test_a_turn_shows_what_the_model_did_and_anything_else_is_left_as_it_is(name, result, shown):
    assert entries_of(step(name, result))[-1].description.startswith(f"{name} = {shown}")


def test_a_sub_agents_steps_are_shown_inside_its_tool():
    tool = "shop/tool ask c1"
    entries = entries_of(
        step("clerk/turn 1", 1, tool), step("clerk/turn 2", 2, tool), step(tool, {"output": 3})
    )
    assert [each.line.partition(" = ")[0] for each in entries[2:]] == [
        f"{tool}/clerk/turn 1",
        ".../clerk/turn 2",
        tool,
    ]
    lanes = [(bar.depth, bar.kind, bar.label) for bar in chart_of(entries, at=5, end=5).lanes[1:]]
    assert lanes == [(0, "tool", "ask"), (1, "turn", "clerk 1"), (1, "turn", "clerk 2")]
