"""A log's location is understood or refused, shows no password, and makes no stray file."""

import socket
import traceback
from pathlib import Path

import pytest
from pydantic import PostgresDsn

from callboard import Board, CallboardError, InvalidInput
from tests.cli.running import attempt, data, error_of


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def port():
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        yield down.getsockname()[1]


def files():
    return sorted(path.name for path in Path().iterdir() if path.is_file())


@pytest.mark.parametrize(
    "location",
    [
        " tasks.db\r\n",
        '"tasks.db"',
        "\ufefftasks.db",
        "~/tasks.db",
        "sqlite:///tasks.db",
        "SQLite+aiosqlite:///./tasks.db",
        "sqlite:///{here}/tasks.db",
        "jdbc:sqlite:{here}/tasks.db",
        "file:tasks.db",
        "file://{here}/tasks%2Edb",
    ],
)
async def test_other_ways_to_write_a_file_are_understood(location, tmp_path):
    location = location.format(here=tmp_path)
    async with Board(location):
        assert data("list", location) == []
    assert files() == ["tasks.db"]


@pytest.mark.parametrize("name", ["year=2030.db", "user=ann.db", "12:30.db", "me@home.db", "a b"])
async def test_odd_name_is_still_a_file(name):
    async with Board(name):
        pass
    assert files() == [name]


async def test_log_that_already_has_a_strange_name_is_not_passed_over():
    async with Board("tasks.db"):
        pass
    Path("tasks.db").rename("tasks.db ")
    async with Board("tasks.db "):
        pass
    assert files() == ["tasks.db "]
    Path("tasks.db ").rename("host=db password=hush")
    with pytest.raises(InvalidInput, match="a file has that name"):
        Board("host=db password=hush")


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("postgresql://ann:hush@127.0.0.1:{port}/db", "cannot be reached"),
        ("'Postgres://ann:hush@127.0.0.1:{port}/db' ", "cannot be reached"),
        ("jdbc:postgresql://127.0.0.1:{port}/db?user=ann&password=hush", "cannot be reached"),
        ("host=127.0.0.1 port={port} password=hush", "cannot be reached"),
        ("password='a hush\\' b' HOST=127.0.0.1 port={port}", "cannot be reached"),
        ("host=127.0.0.1 port={port} password=a hush", "not all key=value"),
        ("host=127.0.0.1 port={port} user= password=hush", "not a PostgreSQL URL"),
        ("Host=127.0.0.1;Port={port};Password=hush", "not a PostgreSQL URL"),
        ("postgresql://127.0.0.1:{port}/db&password=hush", "not a PostgreSQL URL"),
        ("postgresql://127.0.0.1:{port}/db?user=ann;password=hush", "not a PostgreSQL URL"),
        ("postgresql://127.0.0.1:{port}/db?schema=a%20password%3Dhush", "not a PostgreSQL URL"),
        ("postgresql://ann%3Ahush@127.0.0.1:{port}/db", "not a PostgreSQL URL"),
        ("mysql://ann:hush@127.0.0.1:{port}/db", "other than PostgreSQL"),
        ("redis://:hush@127.0.0.1:{port}", "other than PostgreSQL"),
        ("jdbc:oracle:thin:ann/hush@127.0.0.1:{port}:db", "other than PostgreSQL"),
        ("DATABASE_URL=postgresql://ann:hush@127.0.0.1:{port}/db", "a URL inside"),
        ("/srv/postgresql:/ann:hush@127.0.0.1:{port}/db", "a URL inside"),
        ("ann:hush@127.0.0.1:{port}", "without its scheme"),
        ("127.0.0.1:{port}/db", "without its scheme"),
        ("Server=127.0.0.1,{port};Uid=ann;Pwd=hush", "connection string"),
        ("application_name=shop password=hush", "holds a password"),
        ("{{'ENGINE': 'postgresql', 'PASSWORD': 'hush'}}", "settings"),
        ("${{DATABASE_URL}}", "not been expanded"),
        ("sqlite://", "in memory"),
        ("sqlite:///:memory:", "in memory"),
        ("sqlite://tasks.db", "unclear"),
        ("file:tasks.db?password=hush", "with options"),
        (" ", "names no file"),
    ],
)
async def test_other_location_says_why_and_shows_no_password(location, cause, port):
    location, shown = location.format(port=port), []

    async def use():
        shown.append(repr(board := Board(location)))
        async with board:
            pass

    with pytest.raises(CallboardError, match=cause) as caught:
        await use()
    shown += [*traceback.format_exception(caught.value), error_of("list", location)]
    assert cause in shown[-1]
    shown += [attempt("list", "tasks.db", location).err, error_of(location)]  # in the wrong place
    assert "hush" not in "".join(shown)
    assert list(Path().iterdir()) == []


def test_settings_are_taken_or_refused_by_their_type():
    dsn = PostgresDsn("postgresql://ann:hush@127.0.0.1/db")
    assert repr(Board(dsn)) == "Board('postgresql://ann@127.0.0.1/db')"
    for settings in (None, {"ENGINE": "django.db.backends.postgresql", "PASSWORD": "hush"}):
        with pytest.raises(InvalidInput, match=f"of the type {type(settings).__name__},"):
            Board(settings)
