"""What an operator must be able to see of a bad day, in headless Chromium."""

import re
import subprocess
import sys

import pytest

from tests.inspector.chromium import expect, go
from tests.inspector.mess import BROKEN_PAGE, JAPANESE, PAGES, URL

pytestmark = pytest.mark.interop

SERVER = """
import sys, anyio
from callboard import Board, TaskContext

board = Board(sys.argv[1])

@board.task()
async def work(task: TaskContext) -> None:
    print(flush=True)
    await anyio.sleep_forever()

async def main():
    async with board:
        await board.wait((await board.start("work")).id)

anyio.run(main)
"""

# Whether a piece of text is drawn where it can be seen: in the window, and under nothing.
IS_IN_VIEW = """(element, text) => {
  const node = element.firstChild, range = new Range(), start = node.data.lastIndexOf(text);
  range.setStart(node, start);
  range.setEnd(node, start + text.length);
  const box = range.getClientRects()[0];
  return document.elementFromPoint(box.x + 2, box.y + box.height / 2) === element;
}"""


def row(page, task):
    return page.locator(f"#task-{task}")


def test_every_page_is_readable_from_a_phone_up(mess, visit):
    log, ids = mess
    page = visit(log)
    parts = {
        "": ["#failures .row >> nth=0", "#questions .row >> nth=0", "#latency svg"],
        "tasks": [f"#task-{ids['url']} .{cell}" for cell in ("name", "created", "time")],
        f"tasks/{ids['second question']}": ["#event-2 .gap", ".lane text >> nth=0", "#slider"],
    }
    for width in (390, 560, 761, 960, 1201):
        page.set_viewport_size({"width": width, "height": 800})
        for path, selectors in parts.items():
            go(page, path)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            for selector in [*selectors, "[aria-label='Find a task']"]:
                box = page.locator(selector).bounding_box()
                assert 0 <= box["x"] < box["x"] + 20 < box["x"] + box["width"] <= width, selector
        go(page, "tasks")
        assert row(page, ids["url"]).locator(".message").bounding_box()["width"] > 300


def test_a_question_says_how_long_it_has_waited_and_not_its_task(mess, visit):
    log, ids = mess
    page, minutes = visit(log, path="tasks?status=input_required"), r"\d+m\d\ds"
    task = row(page, ids["second question"])
    expect(task.locator(".time")).to_have_text(re.compile(f"^asked {minutes} ago$"))
    task.click()
    expect(page.locator("#facts")).to_contain_text(re.compile(rf"Question open for\s*{minutes}"))
    expect(page.locator("#facts")).not_to_contain_text("so far")


def test_each_open_question_is_shown_or_counted(mess, visit):
    log, ids = mess
    page = visit(log, path="tasks?status=input_required")
    expect(row(page, ids["returned"])).to_contain_text("Keep the old name?")
    expect(row(page, ids["twelve"])).to_contain_text("1 of 12: Line 0?")
    expect(row(page, ids["url"])).to_contain_text(f"Connect your bank {URL}")
    go(page, f"tasks/{ids['url']}")
    expect(page.locator("#notice")).to_contain_text(URL)
    go(page, f"tasks/{ids['twelve']}")
    page.get_by_text("7 more of 12 questions").click()
    for n in range(12):
        expect(page.locator("#notice").get_by_text(f"Line {n}?")).to_be_visible()


def test_a_long_question_is_cut_at_its_length_and_not_at_its_last_space(mess, visit):
    log, ids = mess
    page = visit(log)
    expect(page.locator("#questions")).to_contain_text(JAPANESE[:290])
    go(page, "tasks?status=input_required")
    expect(row(page, ids["japanese"])).to_contain_text(JAPANESE[:290])
    go(page, f"tasks/{ids['japanese']}")
    expect(page.locator("#notice")).to_contain_text(f"{JAPANESE[:497]}...")


def test_the_list_gives_each_failures_exception_and_time(mess, visit):
    log, ids = mess
    page = visit(log, path="tasks?status=failed")
    for word, text in {
        "chained": "RuntimeError: The stock could not be read",
        "group": "LookupError: no address",
        "timeout": "did not finish within its timeout",
    }.items():
        expect(row(page, ids[word])).to_contain_text(text)
        expect(row(page, ids[word]).locator(".time")).to_have_text(
            re.compile(r"failed [78]h\d\dm ago")
        )
    expect(page.locator("tbody")).not_to_contain_text("unexpected error")


def test_the_line_that_raised_is_in_view_however_long_the_traceback(mess, visit):
    log, ids = mess
    page = visit(log, viewport={"width": 960, "height": 700})
    for word, lines in {
        "chained": ["raise RuntimeError(", "raise ConnectionRefusedError("],
        "one long line": ["raise ValueError("],
        "many lines": ["raise ValueError("],
    }.items():
        go(page, f"tasks/{ids[word]}")
        for line in lines:
            expect(page.locator("#notice").get_by_text(line)).to_be_in_viewport(ratio=1)
        page.locator("#notice a").first.click()
        assert page.locator("pre.traceback").evaluate(IS_IN_VIEW, lines[0])


def test_children_are_counted_by_status_and_told_apart_with_the_failed_first(mess, visit):
    log, ids = mess
    page = visit(log, ids["parent"])
    counts = page.locator("#children header a")
    expect(counts).to_have_text(["1 failed", f"{PAGES - 1} completed", f"all {PAGES}"])
    first, *others = page.locator("#children .message").all_inner_texts()
    assert first == f'ZeroDivisionError: division by zero\n{{"page":{BROKEN_PAGE}}}'
    assert len(set(others)) == len(others) == 7
    counts.first.click()
    expect(page.locator("tbody .badge")).to_have_text(["failed"])


def test_the_link_to_the_list_keeps_its_filters(mess, visit):
    log, ids = mess
    page = visit(log, path="?status=failed")
    page.get_by_label("Owner").fill("warehouse")
    page.keyboard.press("Enter")
    expect(page.locator("tbody a")).to_have_text(["sync_stock"])
    row(page, ids["chained"]).click()
    expect(page.locator("h1")).to_have_text("sync_stock")
    page.get_by_role("link", name="Tasks", exact=True).click()
    expect(page.get_by_label("Owner")).to_have_value("warehouse")
    expect(page).to_have_url(re.compile(r"\?status=failed&"))


def test_back_and_forward_keep_the_page_and_its_address_in_step(mess, visit):
    log, ids = mess
    page = visit(log, ids["chained"])
    page.locator("#notice a").first.click()
    page.locator("#event-2").click()
    expect(page).to_have_url(re.compile(r"\?at=2$"))
    page.go_back()
    expect(page).to_have_url(re.compile(f"{ids['chained']}$"))
    expect(page.locator("output")).to_have_text("Event 3 of 3")
    expect(page.locator("#slider")).to_have_value("3")
    page.go_forward()
    expect(page.locator("output")).to_have_text("Event 2 of 3")


def test_the_list_and_the_overview_say_that_a_killed_server_is_gone(log, visit):
    with subprocess.Popen([sys.executable, "-c", SERVER, log], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            page = visit(log)
            expect(page.locator("#processes .row")).to_contain_text(f"process {server.pid} alive")
            page.locator("#processes .row").click()
            expect(page.locator("tbody .badge")).to_have_text(["working"])
            expect(page.locator("tbody")).not_to_contain_text("gone")
        finally:
            server.kill()
    expect(page.locator("tbody tr")).to_contain_text("Its holder is gone.")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#processes .row")).to_contain_text(f"process {server.pid} gone")
    expect(page.locator("#tiles")).to_contain_text("1 held by a process that is gone")


def test_the_handler_filter_suggests_all_and_forgives_spaces_and_case(mess, visit):
    page = visit(mess[0], path="tasks")
    expect(page.locator("tbody")).not_to_contain_text("close_books")
    expect(page.locator("#names [value=close_books]")).to_have_count(1)
    page.get_by_label("Handler").fill(" Close_Books ")
    page.keyboard.press("Enter")
    expect(page.locator("tbody a")).to_have_text(["close_books"])


def test_the_overview_leads_from_a_failure_and_a_bar_to_their_tasks(mess, visit):
    page = visit(mess[0])
    page.get_by_role("link", name="charge JSONDecodeError").click()
    expect(page.locator("tbody .gist")).to_have_text([re.compile("^JSONDecodeError")] * 2)
    page.go_back()
    page.locator("#throughput a").first.click()
    expect(page.locator("tbody a").first).to_have_text("charge")
