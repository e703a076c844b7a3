"""Other people's clients, each through a result, two kinds of error, a question and a cancel."""

import functools
from pathlib import Path

import anyio
import attrs
import pytest

from callboard import Board
from tests.interop import installs
from tests.interop.driving import drive

# The first run installs the clients.
pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

TOOLS = {"count", "refuse", "fail", "order", "bake"}
OLD, NEW = "2025-11-25", "2026-07-28"
CLIENTS = {  # and the revision that each speaks
    ("typescript_2", "tasks"): NEW,
    ("typescript_2", "plain"): NEW,
    ("typescript_2", "legacy"): OLD,
    ("typescript_1", "tasks"): OLD,
    ("typescript_1", "plain"): OLD,
    ("fastmcp_4", "tasks"): NEW,
    ("fastmcp_4", "plain"): NEW,
    ("fastmcp_3", "tasks"): OLD,
    ("fastmcp_3", "plain"): OLD,
    ("python_sdk", "tasks"): NEW,
    ("python_sdk", "plain"): NEW,
    ("python_sdk", "legacy"): OLD,
}


@attrs.frozen
class Case:
    driver: str
    style: str
    transport: str
    server: str

    def __str__(self):
        return f"{self.driver}-{self.style}-{self.transport}-{self.server}"


BAKERIES = ["bakery", "bakery_fastmcp"]
WAYS = [(transport, server) for transport in ["stdio", "http"] for server in BAKERIES]
CASES = [Case(*client, *way) for client in CLIENTS for way in WAYS]
every_client = pytest.mark.parametrize("case", CASES, ids=str)


def clients(*prefixes, servers=BAKERIES):
    return pytest.mark.parametrize(
        "case", [c for c in CASES if str(c).startswith(prefixes) and c.server in servers], ids=str
    )


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """Run a case once, and return what its client saw, and its tasks and their first events."""

    async def read(log):
        async with Board(log, run=False) as board:
            tasks = await board.list()
            return tasks, [(await board.history(task.id))[0] for task in tasks]

    @functools.cache
    def attempt(case):
        log = tmp_path_factory.mktemp(str(case)) / "tasks.db"
        try:
            return drive(case.driver, case.style, case.transport, case.server, log), *anyio.run(
                read, log
            )
        except pytest.fail.Exception as failure:
            return failure  # cached too, or each test of a client that hangs would wait for it

    def visit(case):
        if isinstance(outcome := attempt(case), BaseException):
            raise outcome
        return outcome

    return visit


@pytest.fixture
def seen(visit, case):
    return visit(case)[0]


@pytest.fixture
def logged(visit, case):
    return visit(case)[1]


@every_client
def test_client_speaks_its_revision(visit, case):
    spoken = {created.data["origin"]["version"] for created in visit(case)[2]}
    assert spoken == {CLIENTS[case.driver, case.style]}


@every_client
def test_client_gets_the_result(seen):
    assert seen["result"]["text"] == "36"
    assert seen["result"]["data"] in (36, {"result": 36})


@every_client
def test_client_gets_a_tool_error_as_a_result(seen):
    assert "Out of flour." in seen["tool_error"]["error"]


@every_client
def test_client_gets_the_message_of_a_failure(seen, case):
    # FastMCP 4 turns a failed task into an error result.
    kind = "error" if (case.driver, case.style) == ("fastmcp_4", "tasks") else "raised"
    assert "The oven broke." in seen["failure"][kind]


@every_client
def test_client_is_asked_each_question_once_and_its_answers_arrive(seen):
    assert seen["asked"] == ["Which bread?", "Which topping?"]
    assert seen["question"]["text"] == "rye with seeds"


@every_client
def test_client_sees_the_status_message(seen):
    assert seen["cancel"]["message"] == "baking"


@every_client
def test_cancel_reaches_the_handler(seen, case):
    assert seen["oven"]["text"] == "off"
    if case.style == "tasks":
        assert seen["cancel"]["status"] == "cancelled"


@every_client
def test_each_call_is_one_task_in_the_log(logged):
    assert [(task.name, task.status) for task in sorted(logged, key=lambda task: task.id)[:5]] == [
        ("count", "completed"),
        ("refuse", "completed"),
        ("fail", "failed"),
        ("order", "completed"),
        ("bake", "cancelled"),
    ]


@clients("fastmcp", servers=["bakery"])
def test_client_gets_prompts_and_resources(seen):
    assert seen["prompt"] == "How do I bake rye?"
    assert seen["resources"] == ["6 to 14", "rye: 4"]


@clients("fastmcp_3-tasks", servers=["bakery"])
def test_prompts_and_resources_are_tasks_for_a_client_that_asks_so(logged):
    assert [task.status for task in logged if task.name not in TOOLS] == ["completed"] * 3


@clients("typescript_1-tasks-stdio")
def test_tasks_are_listed_over_stdio(seen):
    assert sorted(seen["listed"]) == ["cancelled", "completed", "completed", "failed", "failed"]


@clients("typescript_1-tasks-http")
def test_listing_is_not_offered_over_http_without_auth(seen):
    assert "listed" not in seen


@pytest.mark.parametrize("way", WAYS, ids="-".join)
def test_openai_agents_client_which_cannot_be_asked_gets_results_and_cancels(visit, way):
    seen, logged, _ = visit(Case("openai_agents", "plain", *way))
    assert seen["result"]["text"] == "36"
    assert "Out of flour." in seen["tool_error"]["error"]
    assert "The oven broke." in seen["failure"]["raised"]
    assert "error" in seen["question"]
    assert seen["oven"]["text"] == "off"
    assert {task.name: task.status for task in logged}["bake"] == "cancelled"


@pytest.mark.parametrize("version", installs.VERSIONS.values())
def test_docs_name_the_versions_that_are_tested(version):
    assert version in (Path(__file__).parents[2] / "docs" / "clients.md").read_text()
