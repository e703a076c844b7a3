"""The official conformance suite's scenarios for the Tasks extension."""

import json
import re
import subprocess
from collections import Counter

import pytest

from tests.interop import installs, serving

# The first run installs the suite.
pytestmark = [pytest.mark.interop, pytest.mark.timeout(900)]

SCENARIOS = [
    "tasks-capability-negotiation",
    "tasks-dispatch-and-envelope",
    "tasks-lifecycle",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-request-state-removal",
    "tasks-required-task-error",
    "tasks-status-notifications",
    "tasks-wire-fields",
]


def conformance(*arguments):
    script = installs.node_modules() / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"
    command = [installs.node(), script, *arguments]
    return subprocess.run(command, env=installs.ENVIRONMENT, capture_output=True, text=True)


@pytest.fixture(
    scope="module", params=["conformance", "conformance_lowlevel", "conformance_fastmcp"]
)
def checks(request, tmp_path_factory):
    """The suite's checks of each adapter, by scenario."""
    folder, checks = tmp_path_factory.mktemp("conformance"), {}
    with serving.over_http(request.param, folder / "tasks.db") as url:
        for scenario in SCENARIOS:
            output = folder / scenario
            done = conformance("server", "--url", url, "--scenario", scenario, "-o", output)
            reports = list(output.glob("**/checks.json"))
            assert len(reports) == 1, done.stdout + done.stderr
            checks[scenario] = json.loads(reports[0].read_text())
    return checks


def test_every_tasks_scenario_of_the_suite_is_run():
    assert sorted(set(re.findall(r"\btasks-[a-z-]+", conformance("list").stdout))) == SCENARIOS


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario_has_no_failure_and_no_warning(checks, scenario):
    faults = [
        (check["status"], check["id"], check.get("errorMessage"))
        for check in checks[scenario]
        if check["status"] not in {"SUCCESS", "SKIPPED"}
    ]
    assert faults == []


def test_all_44_checks_pass(checks):
    statuses = Counter(check["status"] for scenario in checks.values() for check in scenario)
    assert statuses == {"SUCCESS": 44, "SKIPPED": 1}
    # The suite itself skips this scenario's only check, for every server.
    assert [check["status"] for check in checks["tasks-status-notifications"]] == ["SKIPPED"]
