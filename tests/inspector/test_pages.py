import contextlib
import html
import re
import shutil
import sqlite3
from html.parser import HTMLParser

import pytest

from callboard._debug.sources import open_source
from tests.core.rig import query
from tests.inspector.extremes import CHILDREN, MARKUP


def text_of(response, status=200):
    assert response.status_code == status, response.text
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def elements(response):
    """The attributes of each element, as a parser sees them."""
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append(dict(attributes))
    parser.feed(response.text)
    return found


def listed(response):
    assert response.status_code == 200
    return re.findall(r'<tr id="task-(\w+)"', response.text)


def link(response, label):
    found = re.search(rf'href="([^"]*)">{label}</a>', response.text)
    return found and f"http://127.0.0.1:8000{html.unescape(found[1])}"


def test_the_list_is_newest_first_with_counts(night, client_of):
    log, ids = night
    response = client_of(log).get("tasks")
    assert [id for id in listed(response) if id in ids.values()] == [*ids.values()][::-1]
    counts = "all 9 not begun 0 working 1 input_required 1 completed 4 failed 2 cancelled 1"
    assert counts in text_of(response)


def test_filters_combine(night, client_of):
    log, ids = night
    client = client_of(log)
    assert listed(client.get("?status=failed")) == [ids["refused"], ids["bug"]]
    assert listed(client.get("?status=failed&owner=finance&name=")) == [ids["bug"]]
    assert listed(client.get("?name=restore")) == [ids["asking"], ids["cancelled"]]
    assert "No tasks match" in text_of(client.get("?name=restore&owner=finance"))


def test_pages_keep_the_filter_and_show_each_task_once(crowd, client_of):
    log, ids = crowd
    client = client_of(log)
    first = client.get(link(client.get(f"tasks/{ids['fan_out']}"), f"all {CHILDREN}"))
    second = client.get(link(first, "Older"))
    shown = listed(first) + listed(second)
    assert len(shown) == len(set(shown)) == CHILDREN
    assert link(first, "Newest") is link(second, "Older") is None
    assert listed(client.get(link(second, "Newest"))) == listed(first)


def test_a_task_shows_its_steps_and_waits(night, client_of):
    log, ids = night
    text = text_of(client_of(log).get(f"tasks/{ids['deploy']}"))
    for part in ("step build", "question approval", "attempt 2", "its process shut down", "3h00m"):
        assert part in text
    [(events,)] = query(log, "SELECT count(*) FROM events WHERE task = ?", ids["deploy"])
    assert f"After event {events} completed" in text


def test_an_earlier_event_shows_the_state_and_the_path_until_then(night, client_of):
    log, ids = night
    response = client_of(log).get(f"tasks/{ids['deploy']}?at=5")
    assert "After event 5 input_required Roll out checkout:2.14.0" in text_of(response)
    assert '"requestedSchema"' in text_of(response)
    taken = re.findall(r'class="arrow taken"[^>]*><title>([^:]*)', response.text)
    assert set(taken) == {"new → queued", "queued → running", "running → asking"}


def test_a_hung_task_says_what_it_waits_for_and_that_no_one_holds_it(night, client_of):
    log, ids = night
    text = text_of(client_of(log).get(f"tasks/{ids['asking']}"))
    assert "Waiting for an answer to q1 : Which backup of customers?" in text
    assert "Its holder is gone" in text


def test_a_failure_shows_its_traceback(night, client_of):
    log, ids = night
    text = text_of(client_of(log).get(f"tasks/{ids['bug']}"))
    assert 'return sum(row["total"] for row in rows)' in text


def test_a_prefix_finds_its_task(night, client_of):
    log, ids = night
    response = client_of(log).get("find", params={"id": f" {ids['bug'][:16].upper()} "})
    assert response.url.path.endswith(f"/tasks/{ids['bug']}")


def test_a_long_task_is_shown_a_part_at_a_time(crowd, client_of):
    log, ids = crowd
    client = client_of(log)
    last = client.get(f"tasks/{ids['many_steps']}")
    assert "more characters are in the export" in text_of(last)
    assert "205 more bars" in text_of(last)
    first = client.get(link(last, "200 earlier"))
    numbers = re.findall(r'id="event-(\d+)"', first.text + last.text)
    assert numbers == [str(n) for n in range(1, 224)]


def test_a_download_is_an_export_that_can_be_inspected(night, client_of, tmp_path):
    log, ids = night
    [child, _] = listed(client_of(log).get(f"?parent={ids['deploy']}"))
    export = tmp_path / "task.jsonl"
    export.write_bytes(client_of(log).get(f"tasks/{child}/export").content)
    with open_source(log) as original, open_source(export) as copy:
        assert copy.records(child) == original.records(child)
    assert listed(client_of(export).get("tasks")) == [child]
    assert "is missing from this file" in text_of(client_of(export).get(f"tasks/{child}"))


def test_browsing_changes_and_creates_no_file(night, client_of):
    log, ids = night

    def files():
        return {
            path: (path.stat().st_size, path.stat().st_mtime_ns) for path in log.parent.rglob("*")
        }

    before = files()
    client = client_of(log)
    for path in ("", "tasks", *(f"tasks/{id}" for id in ids.values())):
        assert client.get(path).status_code == 200
    assert files() == before


def test_text_from_tasks_and_addresses_stays_text(hostile, client_of):
    log, ids = hostile
    client = client_of(log)
    with open_source(log) as source:
        events = source.state(ids["parent"]).seq
    shown = [
        client.get(""),
        client.get("tasks"),
        client.get(f"tasks/{ids['child']}"),
        *(client.get(f"tasks/{ids['parent']}?at={n}") for n in range(1, events + 1)),
    ]
    assert all(MARKUP in text_of(response) for response in shown)
    reflected = [
        client.get(
            "",
            params=dict.fromkeys(
                ["name", "owner", "parent", "before", "holder", "queue", "cause"], MARKUP
            ),
        ),
        client.get("", params={"status": MARKUP}),
        client.get("find", params={"id": MARKUP}),
        client.get(f"tasks/{ids['parent']}", params={"at": MARKUP}),
    ]
    for response in shown + reflected:
        assert "planted" in response.text
        assert not [each for each in elements(response) if "data-planted" in each]
        assert not {"\x1b", "\u202e"} & set(response.text)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("?status=done", 400, "'done' is not a status. The statuses are working"),
        ("?name=%00&owner=%ff&before=%27&parent=%25", 200, "No tasks match"),
        ("tasks/nothing", 404, "has no task 'nothing'"),
        ("tasks/%00%ff", 404, "has no task"),
        ("?window=year", 400, "'year' is not a window. They are 1h, 24h"),
        ("tasks?from=yesterday", 400, "'yesterday' is not a time"),
        (f"tasks?to={'9' * 11}&queue=none&holder=none", 200, "No tasks match"),
        ("find", 400, "has several tasks"),
        ("elsewhere", 404, "There is no such page."),
    ],
)
def test_a_bad_address_gets_a_page_that_says_why(night, client_of, path, status, message):
    assert message in text_of(client_of(night[0]).get(path), status)


def test_a_bad_event_number_gets_the_range(night, client_of):
    log, ids = night
    client = client_of(log)
    for at in ("0", "-1", "6", "1.5", "two", "²", "9" * 5000):
        response = client.get(f"tasks/{ids['bug']}", params={"at": at})
        assert "This task has events 1 to 5." in text_of(response, 400)


@pytest.mark.parametrize(
    ("change", "message"),
    [("data = '{'", "event 3 is unreadable"), ("seq = 99, checksum = NULL", "event 3 is missing")],
)
def test_a_damaged_task_names_its_bad_event_and_hides_no_other(
    night, client_of, log, change, message
):
    original, ids = night
    shutil.copy(original, log)
    with contextlib.closing(sqlite3.connect(log, isolation_level=None)) as db:
        db.execute("DROP TRIGGER events_are_never_updated")
        db.execute(f"UPDATE events SET {change} WHERE task = ? AND seq = 3", [ids["deploy"]])
    client = client_of(log)
    assert message in text_of(client.get(f"tasks/{ids['deploy']}"), 500)
    assert len(listed(client.get("tasks"))) == 9
    assert message in text_of(client.get("tasks"))
    [child, _] = listed(client.get("?name=health_check"))
    assert "After event 3 completed" in text_of(client.get(f"tasks/{child}"))
