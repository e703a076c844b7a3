import html
import re
import shutil
from pathlib import Path

import pytest

from callboard import Board, TaskFailed
from callboard._debug import search
from callboard._debug.inspector import overview
from callboard._debug.inspector.reuse import Reuse
from tests.inspector.backlog import PASSWORD, write_backlog
from tests.inspector.test_pages import link, listed, text_of

FORMAT_1 = Path(__file__).parents[1] / "format" / "format-1.db"


def section(response, id):
    """The text and the address of each link in a card."""
    assert response.status_code == 200, response.text
    card = re.search(rf'id="{id}".*?</(?:section|div)>', response.text, re.DOTALL)[0]
    return [
        (
            " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split()),
            f"http://127.0.0.1:8000{html.unescape(href)}",
        )
        for href, text in re.findall(r'<a [^>]*href="([^"]*)">(.*?)</a>', card, re.DOTALL)
    ]


def rows_of(response, id):
    """The same for a card whose rows have several links. The address is that of the first."""
    card = re.search(rf'id="{id}".*?</section>', response.text, re.DOTALL)[0]
    return [
        (
            " ".join(html.unescape(re.sub(r"<[^>]*>", " ", row)).split()),
            "http://127.0.0.1:8000" + html.unescape(re.search(r'href="([^"]*)"', row)[1]),
        )
        for row in card.split('<div class="row">')[1:]
    ]


def all_listed(client, address):
    tasks = []
    while address:
        page = client.get(address)
        tasks, address = tasks + listed(page), link(page, "Older")
    return tasks


def groups(response):
    return {" ".join(text.split()[:3]) for text, _ in section(response, "failures")}


def test_failures_are_grouped_by_handler_and_cause_within_the_window(mess, client_of):
    client = client_of(mess[0])
    today = {
        "6 charge ConnectionError",
        "2 charge JSONDecodeError",
        "1 import_feed ValueError",
        "1 render_page ZeroDivisionError",
        "1 ping_vendor timeout",
        "1 notify LookupError",
        "1 sync_stock RuntimeError",
    }
    assert groups(client.get("")) == today
    assert groups(client.get("?window=7d")) == today | {"1 close_books TaskFailed"}
    assert "No task has failed in 1h." in text_of(client.get("?window=1h"))


@pytest.mark.parametrize("id", ["tiles", "failures", "processes"])
def test_each_count_links_to_as_many_tasks(mess, client_of, id):
    client = client_of(mess[0])
    figures = section(client.get(""), id)
    assert figures
    for text, address in figures:
        assert len(all_listed(client, address)) == int(text.split()[0]), text


def test_each_bar_links_to_its_tasks_and_the_bars_hold_all_that_ended(mess, client_of):
    client = client_of(mess[0])
    response, seen = client.get("?window=7d"), []
    for text, address in section(response, "throughput"):
        tasks = all_listed(client, address)
        assert len(tasks) == sum(map(int, re.findall(r", (\d+) [a-z]", text)))
        seen += tasks
    assert len(seen) == len(set(seen)) == 91
    assert [a for _, a in section(response, "latency")] == [
        a for _, a in section(response, "throughput")
    ]


def test_questions_are_in_the_order_of_their_own_waits(mess, client_of, monkeypatch):
    log, ids = mess
    order = [ids[word] for word in ("japanese", "twelve", "url", "returned", "second question")]

    def shown():
        links = section(client_of(log).get(""), "questions")
        return [address.rpartition("/")[2] for _, address in links]

    assert shown() == order
    monkeypatch.setattr(overview, "QUESTIONS_SHOWN", 1)
    assert shown() == [order[0], "tasks?status=input_required"]


def test_a_storm_of_failures_is_counted_unread_and_hides_no_other_handler(
    mess, client_of, monkeypatch
):
    monkeypatch.setattr(overview, "FAILURES_READ", 8)
    response = client_of(mess[0]).get("")
    assert {"2+ charge ConnectionError", "6 charge Earlier", "1 notify LookupError"} < groups(
        response
    )
    assert "14 failed in 24h" in text_of(response)
    monkeypatch.setattr(overview, "FAILURES_READ", 14)
    assert "Earlier" not in text_of(client_of(mess[0]).get(""))


def test_a_search_for_a_rare_cause_goes_on_from_page_to_page(mess, client_of, monkeypatch):
    monkeypatch.setattr(search, "DEPTH", 3)
    client = client_of(mess[0])
    assert "None among these" in text_of(client.get("tasks?cause=TaskFailed"))
    assert all_listed(client, "tasks?cause=TaskFailed") == [mess[1]["yesterday"]]


def test_plots_that_leave_out_older_tasks_say_so(mess, client_of, monkeypatch):
    assert "The plots are of" not in text_of(client_of(mess[0]).get(""))
    monkeypatch.setattr(overview, "TASKS_PLOTTED", 65)
    response = client_of(mess[0]).get("")
    assert "The plots are of the newest 65 tasks." in text_of(response)
    counts = re.findall(r", (\d+) [a-z]", str(section(response, "throughput")))
    assert 61 <= sum(map(int, counts)) <= 62


def test_an_address_of_the_old_list_still_shows_the_list(night, client_of):
    client = client_of(night[0])
    for query in ("?status=failed", "?name=&owner=", f"?before={night[1]['bug']}"):
        assert listed(client.get(query)) == listed(client.get(f"tasks{query}")) != []


def test_the_overview_of_an_export_is_of_its_last_moment(mess, client_of, tmp_path):
    log, ids = mess
    export = tmp_path / "task.jsonl"
    export.write_bytes(client_of(log).get(f"tasks/{ids['yesterday']}/export").content)
    assert groups(client_of(export).get("?window=1h")) == {"1 close_books TaskFailed"}
    assert listed(client_of(export).get("tasks?queue=vendor")) == []


def test_a_copy_calls_no_process_gone(mess, client_of, log):
    shutil.copy(mess[0], log)
    assert "0 held by a process that is gone" in text_of(client_of(log).get(""))


def test_only_a_slow_answer_is_reused_and_not_for_long():
    now, calls = [0.0], []

    def query(seconds):
        now[0] += seconds
        calls.append(seconds)
        return len(calls)

    reuse = Reuse(lambda: now[0])
    assert [reuse(query, seconds) for seconds in (0.01, 0.01, 1, 1, 2, 1)] == [1, 2, 3, 3, 4, 3]
    now[0] += 9
    assert (reuse(query, 1), reuse(query, 2)) == (5, 4)


def test_queues_and_schedules_are_shown_and_link_to_their_tasks(log, client_of):
    client = client_of(write_backlog(log))
    response = client.get("")
    (vendor, address), (printer, _) = rows_of(response, "queues")
    assert printer == "0 printer 1 running"
    assert vendor.startswith("3 vendor 1 running oldest 10m")
    assert all_listed(client, address) == ["a4", "a3", "a2", "a1"]
    (dropped, address), (nightly, _) = rows_of(response, "schedules")
    assert dropped.startswith("overdue dropped 0 2 * * * Last Jan 01, 02:00")
    assert "nightly 0 2 * * * No tick yet, next Jan 01, 02:00 (Europe/Oslo)" in nightly
    assert "overdue" not in nightly
    assert all_listed(client, address) == ["a5", "a4", "a2", "a1"]
    _, (waiting, address) = section(response, "processes")
    assert waiting == "4 waiting for their turn or time"
    assert all_listed(client, address) == ["a5", "a4", "a3", "a2"]


def test_paused_queue_and_schedule_say_so(log, client_of):
    with Board(write_backlog(log), run=False).blocking as board:
        board.pause(queue="vendor")
        board.pause(schedule="dropped")
    response = client_of(log).get("")
    assert rows_of(response, "queues")[0][0].startswith("3 vendor paused 1 running")
    dropped = rows_of(response, "schedules")[0][0]
    assert dropped.startswith("paused dropped ")
    assert "next" not in dropped


def test_a_secret_argument_is_only_in_an_export_that_asks_for_it(log, client_of):
    client = client_of(write_backlog(log))
    for path in ("tasks", "tasks/a1", "tasks/a1?at=1"):
        text = text_of(client.get(path))
        assert "**********" in text
        assert PASSWORD not in text
    assert PASSWORD not in client.get("tasks/a1/export").text
    assert PASSWORD in client.get("tasks/a1/export?secrets=1").text


def test_a_log_of_format_1_has_an_overview_with_no_queues(log, client_of):
    shutil.copy(FORMAT_1, log)
    client = client_of(log)
    assert "Queues" not in text_of(client.get(""))
    assert listed(client.get("tasks?queue=vendor")) == [] != listed(client.get("tasks"))


def test_messages_that_all_differ_share_a_row_and_hide_no_common_one(log, client_of):
    board = Board(log)

    @board.task()
    async def greet(name: str) -> None:
        raise TaskFailed(f"No customer {name}" if name else "No name")

    with board.blocking as opened:
        for name in ["", "", *"abcdefghij"]:
            opened.wait(opened.start(greet, {"name": name}).id)
    (rare, _), (common, _) = section(client_of(log).get(""), "failures")
    assert re.fullmatch("10 greet .* its own message, such as: No customer j", rare)
    assert re.fullmatch("2 greet .* No name", common)
