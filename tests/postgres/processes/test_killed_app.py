"""An application that dies between its insert, its start and its commit."""

import subprocess
import sys

import pytest

from tests.cli.running import data
from tests.processes.process import ROOT

from .killing import assert_rows_match_tasks

pytestmark = pytest.mark.postgres

LONG = pytest.param(200, marks=[pytest.mark.soak, pytest.mark.timeout(900)])


@pytest.mark.parametrize("kills", [6, LONG])
@pytest.mark.parametrize("library", ["psycopg", "sqlalchemy"])
def test_row_and_task_exist_together_or_not_at_all(postgres, url, schema, library, kills):
    postgres.query(f"CREATE TABLE {schema}_orders (id serial)")
    shop = "-m", "tests.postgres.processes.shop", library, postgres.url(), schema, str(kills)
    subprocess.run([sys.executable, *shop], cwd=ROOT, check=True)
    orders = assert_rows_match_tasks(postgres.query, f"{schema}_orders", schema, "order")
    report = data("verify", url)
    assert (report["ok"], report["tasks"]) == (True, orders)
