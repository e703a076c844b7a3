"""Finding a task by its key or an argument, in `callboard list` and on the pages."""

import re

import pytest
from pydantic import SecretStr

from callboard import Board, Continue, TaskConfig, TaskContext, TaskFailed
from callboard._debug import search
from tests.cli.running import attempt, callboard, data
from tests.inspector.test_overview import all_listed
from tests.inspector.test_pages import listed, text_of

ORDERS = {
    "number": {"order": 1042},
    "longer": {"order": 10420, "note": "100% of A_B"},
    "nested": {"lines": [{"order": "A-1042", "gift": True}], "customer": "Müller Straße"},
    "quoted": {"note": 'say "hi"\\there', "url": "https://x.example/?a=b"},
    "large": {"scan": "x" * 100_000, "order": 77},
}


@pytest.fixture(scope="module", params=["sqlite", pytest.param("pg", marks=pytest.mark.postgres)])
def orders(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    on_postgres = request.param == "pg" and request.getfixturevalue("postgres")
    log = on_postgres.url(schema=folder.name) if on_postgres else folder / "tasks.db"
    board = Board(log)

    @board.task()
    async def take(given: dict) -> None: ...

    @board.task()
    async def login(password: SecretStr) -> None: ...

    @board.task(config=TaskConfig(resume=True))
    async def renew(plan: str):
        return Continue({"plan": "yearly"}) if plan == "trial" else None

    @board.task()
    async def doomed(task: TaskContext) -> None:
        await task.receive("go", bool)
        raise TaskFailed("Too late")

    with board.blocking as opened:
        ids = {word: opened.start(take, {"given": each}).id for word, each in ORDERS.items()}
        ids["keyed"] = opened.start(take, {"given": {}}, key="invoice/5521").id
        ids["long key"] = opened.start(take, {"given": {}}, key="k" * 150).id
        ids["secret"] = opened.start(login, {"password": "hunter2"}).id
        ids["rounds"] = opened.start(renew, {"plan": "trial"}).id
        ids |= {n: opened.start(doomed).id for n in range(3)}
        for word in [1, 2, 0, *ids]:
            if isinstance(word, int) and opened.get(ids[word]).status == "working":
                opened.send(ids[word], "go", True)
            opened.wait(ids[word])
    return log, ids


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1042", ["nested", "number"]),
        (" Order = 1042 ", ["number"]),
        ("order='a-1042'", ["nested"]),
        ("gift=true", ["nested"]),
        ("MÜLLER STRASSE", ["nested"]),
        ("Mu\u0308ller", ["nested"]),
        ("\uff11\uff10\uff14\uff12\uff10", ["longer"]),
        ('"hi"\\t', ["quoted"]),
        ("/?a=b", ["quoted"]),
        ("%", ["longer"]),
        ("order=77", ["large"]),
        ("5521", ["keyed"]),
        ("yearly", ["rounds"]),
        ("hunter2", []),
        ("timeout", []),
        ("\0", []),
    ],
)
def test_a_search_goes_by_the_values_as_they_are_shown(orders, client_of, text, words):
    log, ids = orders
    expected = [ids[word] for word in words]
    assert [task["id"] for task in data("list", log, "--search", text)] == expected
    assert listed(client_of(log).get("tasks", params={"search": text})) == expected


def test_a_key_is_found_and_shown(orders, client_of):
    log, ids = orders
    [task] = data("list", log, "--key", "k" * 150)
    assert (task["id"], task["key"]) == (ids["long key"], "k" * 150)
    assert "invoice/5521" in callboard("list", log, "--key", " invoice/5521 ").out
    assert client_of(log).get("find?id=invoice/5521").url.path.endswith(ids["keyed"])
    assert listed(client_of(log).get("find?id=5521")) == [ids["keyed"]]


def test_a_search_is_bounded_and_says_how_to_go_on(orders, client_of, monkeypatch):
    log, ids = orders
    monkeypatch.setattr(search, "DEPTH", 8)
    monkeypatch.setattr(search, "BATCH", 3)
    first = callboard("list", log, "--search", "order=1042")
    assert first.out == ""
    [before] = re.findall(r"Looked at 8 tasks, back to one from 20.* --before (\w+)", first.err)
    rest = callboard("list", log, "--search", "order=1042", "--before", before)
    assert '{"order":1042}' in rest.out
    assert rest.err == "Looked at all 4 tasks.\n"
    client = client_of(log)
    assert "Looked at 8 tasks, back to 20" in text_of(client.get("tasks?search=order=1042"))
    assert all_listed(client, "tasks?search=order=1042") == [ids["number"]]


@pytest.mark.parametrize("text", ["", " ", "x" * 1001], ids=["empty", "blank", "long"])
def test_a_search_for_nothing_or_too_much_is_refused(orders, text):
    ran = attempt("list", orders[0], "--search", text)
    assert (ran.code, ran.err) == (1, "Error: A search takes a text of 1 to 1,000 characters.\n")


def test_failures_are_paged_in_the_order_of_failing(orders):
    log, ids = orders
    failed = ["list", log, "--status", "failed"]
    assert [task["id"] for task in data(*failed)] == [ids[0], ids[2], ids[1]]
    assert [task["id"] for task in data(*failed, "--before", ids[2])] == [ids[1]]
