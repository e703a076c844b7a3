"""Every tool on a task that publishes, patches and continues, whole and with rounds pruned."""

import json
import sqlite3
from datetime import timedelta

import anyio
import pytest
from pydantic import BaseModel, SecretStr
from starlette.testclient import TestClient

from callboard import Board, Continue, TaskConfig, TaskContext
from callboard._api.board import parts_of
from callboard._debug.inspector.access import Access
from callboard._debug.inspector.server import application
from callboard._debug.sources import open_source
from callboard.testing import Sandbox, rerun
from callboard_storage.locations import Url
from tests.cli.running import attempt, callboard, data, error_of

ROUNDS = 3


class Card(BaseModel):
    number: SecretStr


class Shop:
    """Its task goes through `ROUNDS` rounds, and in the next waits for an answer."""

    def __init__(self, log, *, patch=None):
        self.board, self.seen, self.ran = Board(log, shutdown_grace=0), [], []

        async def charge(task):
            self.ran.append(task.idempotency_key)

        @self.board.task(config=TaskConfig(resume=True))
        async def subscription(task: TaskContext, months: int = 0):
            self.seen = [task.first_id, task.attempt, task.now(), await task.patched("receipts")]
            if not months:
                await task.receive("go", bool)
            await task.publish({"months": months})
            if patch and await task.patched(patch):
                await task.step("statement", charge, task)
            await task.step("charge", charge, task)
            await task.emit(f"charged {months}")
            self.seen.append(task.now())
            await task.sleep("month", task.now() + timedelta(milliseconds=1))
            self.seen.append(task.now())
            if months == ROUNDS:
                self.seen += [(await task.receive("card", Card)).value, task.now()]
                self.seen.append(len((await task.receive("note", str)).value))
                if not await task.ask("Renew?", bool):
                    return task.answers
            return Continue({"months": months + 1})

    async def begin(self, note="hello"):
        board = self.board
        task = await board.start("subscription")
        await board.send(task.id, "card", {"number": "4111-secret"})
        await board.send(task.id, "note", note)
        await board.send(task.id, "other", "left unread")
        await board.send(task.id, "go", True)
        self.id = (await board.wait(task.id, until="input_required")).id

    async def prune(self):
        parts = parts_of(self.board)
        while await parts.store.prune(parts.deadlines.now() + 365 * 86400, 1000):
            pass


def written(log, *, pruned, **options):
    async def run():
        async with shop.board:
            await shop.begin(**options)
            if pruned:
                await shop.prune()

    shop = Shop(log)
    anyio.run(run, backend="trio")  # on which the store may be called
    return shop


@pytest.fixture(params=["whole", "pruned"])
def shop(request, log):
    shop = written(log, pruned=request.param == "pruned")
    shop.events = data("replay", log)
    shop.began = [each["seq"] for each in shop.events if each["kind"] == "continued"][-1]
    assert shop.events[0]["seq"] == (shop.began if request.param == "pruned" else 1)
    return shop


def test_show_and_list_have_the_newest_round(shop, log):
    lines = callboard("show", log).lines
    assert {
        'arguments {"months": 3}',
        "round 3",
        "attempts 1",
        'published {"months": 3}',
        "patch receipts: the new code",
        'received note = "hello", from operator',
        'unread other = "left unread", from operator',
        'output 4 of 4: "charged 3"',
    } <= set(lines)
    shown = data("show", log)
    assert (shown["round"], shown["published"], [*shown["questions"]]) == (
        3,
        {"months": 3},
        ["q1@3"],
    )
    assert "Renew?" in callboard("list", log).out


def test_replay_and_tail_go_by_the_events_own_numbers(shop, log, tmp_path):
    first, last = shop.events[0]["seq"], shop.events[-1]["seq"]
    assert ("have been pruned" in callboard("replay", log).out) == (first > 1)
    for each in shop.events[:: len(shop.events) // 4]:
        assert data("replay", log, "--at", each["seq"])["event"]["data"] == each["data"]
    began = callboard("replay", log, "--at", shop.began).lines
    assert began[0] == f"After event {shop.began} of {last}, continued:"
    assert {'published {"months": 2}', 'unread note = "hello", from operator'} <= set(began)
    assert not any(line.startswith(("step", "output")) for line in began)
    assert f"events {first} to {last}" in error_of("replay", log, "--at", first - 1)

    (export := tmp_path / "task.jsonl").write_text(callboard("export", log).out)
    tail = callboard("tail", export, shop.id, "-n", 2, "--json").out.splitlines()
    assert [json.loads(line)["seq"] for line in tail] == [last - 1, last]


def test_a_secret_that_only_a_later_round_names_is_shown_nowhere(shop, log, tmp_path):
    (export := tmp_path / "task.jsonl").write_text(callboard("export", log).out)
    carriers = [each["seq"] for each in shop.events if "card" in str(each["data"])]
    commands = [["show", log], ["replay", log, "--json"], ["tail", export, "-n", 999, "--json"]]
    for command in commands + [["replay", log, "--at", seq, "--json"] for seq in carriers]:
        assert "4111" not in callboard(*command).out, command


def test_an_export_and_a_copy_are_sound_and_go_on(shop, log, tmp_path):
    (export := tmp_path / "task.jsonl").write_text(callboard("export", log).out)
    callboard("copy", log, copy := tmp_path / "copy.db")
    for each in log, export, copy:
        assert data("verify", each)["events"] == len(shop.events)
        assert data("replay", each) == shop.events
    with Shop(copy).board.blocking as board:
        board.answer(shop.id, {"q1@3": False})
        assert [*board.result(shop.id)] == ["q1"]


def test_repair_rebuilds_the_index_of_rounds(log, request):
    written(log, pruned=False)
    before = data("show", log)
    damage = "UPDATE {}rounds SET seq = seq + 1"
    if isinstance(log, Url):
        postgres, schema = map(request.getfixturevalue, ["postgres", "schema"])
        postgres.query(damage.format(f"{schema}."))
    else:
        with sqlite3.connect(log) as connection:
            connection.execute(damage.format(""))
        connection.close()
    assert "the index of rounds is wrong" in attempt("verify", log).out
    assert data("show", log) == before
    assert data("verify", log, "--repair")["repaired"] == 1


def test_a_round_that_lacks_its_first_event_is_damage(shop, log, tmp_path):
    lines = callboard("export", log).out.splitlines()
    kept = [line for line in lines if json.loads(line)["seq"] > shop.began]
    (export := tmp_path / "task.jsonl").write_text("\n".join(kept))
    assert "it is missing" in attempt("verify", export).out


def test_the_inspector_steps_through_the_rounds_that_are_left(shop, log):
    first, access = shop.events[0]["seq"], Access("127.0.0.1")
    with open_source(log) as source:
        client = TestClient(application(source, access), f"http://127.0.0.1:8000/{access.token}/")
        pages = {
            each["seq"]: client.get(f"tasks/{shop.id}?at={each['seq']}")
            for each in shop.events[::3]
        }
        newest = client.get(f"tasks/{shop.id}").text
        assert client.get(f"tasks/{shop.id}?at={first - 1}").status_code == 400
        assert "Renew?" in client.get("tasks").text
    for seq, page in pages.items():
        assert f"After event {seq}<" in page.text
        assert "4111" not in page.text
    assert f'min="{first}"' in newest
    assert "months" in newest.partition('id="published"')[2].partition("</section>")[0]
    assert f'id="event-{shop.began}"' in newest
    assert f'id="event-{shop.began - 1}"' not in newest
    assert ('id="earlier"' in newest) == (first == 1)


def test_a_rerun_sees_what_the_newest_round_saw(shop, log):
    again = Shop(log)
    task = anyio.run(rerun, again.board, log)
    assert (task.status, task.published) == ("input_required", {"months": 3})
    assert (again.seen, again.ran) == (shop.seen, [])


def test_a_rerun_gets_a_large_message_from_the_round_that_it_came_in(log):
    written(log, pruned=True, note="x" * 100_000)
    again = Shop(log)
    anyio.run(rerun, again.board, log)
    assert again.seen[-1] == 100_000
    assert any(line.startswith("received note = ") for line in callboard("show", log).lines)


def test_a_new_patch_is_false_where_the_record_goes_on(shop, log):
    again = Shop(log, patch="statements")
    assert anyio.run(rerun, again.board, log).status == "input_required"
    assert again.ran == []


def test_a_rerun_of_a_finished_round_has_its_answers(shop, log):
    with shop.board.blocking as board:
        board.answer(shop.id, {"q1@3": False})
        result = board.result(shop.id)
    assert anyio.run(rerun, Shop(log).board, log).result == result != {}


def test_a_rerun_that_continues_where_the_record_ends_departs_from_it(log):
    shop, board = written(log, pruned=True), Board(log)
    with shop.board.blocking as blocking:
        blocking.answer(shop.id, {"q1@3": False})
        blocking.wait(shop.id)

    @board.task
    async def subscription(months: int):
        return Continue({"months": months + 1})

    with pytest.raises(AssertionError, match=r'it continues with \{"months":4\}, and never comes'):
        anyio.run(rerun, board, log)


def test_a_rerun_unwinds_for_a_cancel_that_came_between_two_rounds(log):
    board, refunds = Board(log), []

    @board.task(config=TaskConfig(resume=True, on_cancel="unwind"))
    async def subscription(task: TaskContext, months: int = 0):
        if not months:
            await task.cancelled()
            return Continue({"months": 1})
        try:
            await task.sleep("month", 3600)
        finally:
            await task.step("refund", refunds.append, months)

    async def run():
        async with board:
            task = await board.start(subscription)
            await board.cancel(task.id)
            await board.wait(task.id)
        return await rerun(board, log)

    assert (anyio.run(run).status, refunds) == ("cancelled", [1])


@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_a_sandbox_crashes_a_task_whose_first_rounds_are_pruned(tmp_path):
    shop = Shop(tmp_path / "unused.db")
    async with Sandbox(shop.board) as sandbox:
        await shop.begin()
        await shop.prune()
        before = shop.seen
        await sandbox.restart(crash=True)
        assert shop.seen == [before[0], 2, *before[2:]]
        await shop.board.answer(shop.id, {"q1@3": False})
        assert (await shop.board.wait(shop.id)).published == {"months": 3}
    assert len(set(shop.ran)) == len(shop.ran) == ROUNDS + 1
