"""What an operator looks for: on both stores, for both kinds of task, at both widths, by keys."""

import datetime
import re

import pytest

from tests.inspector.chromium import expect, press, tab_to, type_in
from tests.inspector.shop import CHUNKS, MESSAGES, REFUSALS, named

pytestmark = pytest.mark.interop

# The texts, among these elements and all inside them, that are cut off or leave the window.
CUT = """elements => elements.flatMap(each => [each, ...each.querySelectorAll("*")]).filter(it =>
  it.getBoundingClientRect().right > innerWidth || getComputedStyle(it).overflow === "hidden"
    && (it.scrollWidth > it.clientWidth || it.scrollHeight > it.clientHeight + 1)
).map(it => it.textContent)"""


@pytest.fixture
def ids(shop, kind):
    return shop.ids[kind]


def row_of(page, card, name):
    return page.locator(f"#{card} .row", has=page.get_by_text(name, exact=True))


def task_row(page, id):
    return page.locator(f"#task-{id}")


def listed(page):
    return page.locator("tbody tr").evaluate_all("rows => rows.map(row => row.id.slice(5))")


def enter(page, label, text):
    type_in(page.get_by_label(label, exact=True), text)
    page.keyboard.press("Enter")


def refresh(page):
    """Without the wait of a second, as when the tab comes back into view."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def expect_task(page, id):
    expect(page.locator("#title code")).to_have_text(id)


def test_each_message_is_a_group_and_its_filter_goes_when_its_list_is_left(page, kind):
    page.open()
    groups = row_of(page, "failures", named(kind, "reserve"))
    expect(groups.locator(".count")).to_have_text(["4"] * 3)
    assert sorted(groups.locator(".detail").all_inner_texts()) == sorted(REFUSALS)
    press(groups.filter(has_text="Out of stock"))
    expect(page.locator("tbody .gist")).to_have_text(["Out of stock"] * 4)
    expect(page.locator("#list")).to_have_attribute("href", re.compile(r"/tasks$"))
    press(page.get_by_role("link", name="input_required 2"))
    expect(page).to_have_url(re.compile(r"/tasks\?status=input_required$"))
    page.go_back()
    press(page.locator("tbody a").first)
    press(page.locator("#list"))
    expect(page).to_have_url(re.compile(r"/tasks\??$"))


def test_an_order_is_found_by_its_key_and_by_its_argument(page, kind, ids):
    key = named(kind, "order-1042")
    page.open(f"tasks?name={named(kind, 'ship')}")
    enter(page, "Argument", "1042")
    expect(page.locator("#reach")).to_have_text("Looked at all 3 tasks.")
    assert listed(page) == [ids[1042]]
    expect(page.locator("tbody .key")).to_contain_text(key)
    enter(page, "Find a task", key)
    expect_task(page, ids[1042])
    expect(page.locator("#facts")).to_contain_text(key)


def test_a_queue_says_why_its_tasks_wait_and_links_to_the_one_in_the_way(page, kind, ids):
    page.open()
    expect(row_of(page, "queues", named(kind, "printer")).locator(".badge")).to_have_text("paused")
    full = row_of(page, "queues", named(kind, "vendor"))
    expect(full).to_contain_text(re.compile("concurrency of 1.*the message 'reply'", re.DOTALL))
    page.open(f"tasks/{ids['in line']}")
    expect(page.locator("#title .badge")).to_have_text("not begun")
    press(page.locator("#notice a"))
    expect_task(page, ids["in the way"])


def test_a_schedule_names_its_zone_and_links_to_the_task_that_blocks_it(shop, page):
    page.open()
    schedule = row_of(page, "schedules", "leap")
    expect(schedule).to_contain_text("next Feb 29, 02:00 (Asia/Tokyo)")
    expect(schedule).to_contain_text("skipped unless its last task has ended")
    expect(page.locator("#zone")).to_contain_text(datetime.datetime.now().astimezone().tzname())
    press(schedule.locator(".detail a"))
    expect_task(page, shop.ids["plain"]["tick"])


def test_a_failure_that_was_retried_is_not_open_and_its_retry_has_the_children(page, kind, ids):
    page.open()
    expect(page.locator("#tiles")).to_contain_text("28 failed")  # of 30
    group = row_of(page, "failures", named(kind, "invoice"))
    expect(group).to_contain_text(re.compile(r"^\s*0\s.*1 retried", re.DOTALL))
    page.open(f"tasks?status=failed&name={named(kind, 'invoice')}")
    expect(page.locator("tbody .badge")).to_have_text(["retried"])
    press(page.get_by_role("link", name="Its retry: completed"))
    expect_task(page, ids["retry"])
    children = ['kept {"parcel":2}', 'kept {"parcel":1}']
    expect(page.locator("#children .given")).to_have_text(children)
    press(page.get_by_role("link", name="all 2"))
    expect(page.locator("#found .given")).to_have_text(children)


def test_a_tools_error_is_shown_as_an_error(shop, page):
    page.open()
    expect(row_of(page, "failures", "mcp_look_up")).to_contain_text("There is no order 404")
    press(page.get_by_role("link", name="1 tool error"))
    expect(page.locator("tbody .badge")).to_have_text(["tool error"])
    press(page.locator("tbody a"))
    expect(page.locator("#notice")).to_have_text("Tool error: There is no order 404")
    colour = page.locator("#title .badge").evaluate("it => getComputedStyle(it).color")
    red, green, _ = map(int, re.findall(r"\d+", colour))
    assert red > 2 * green


def test_tasks_that_have_not_begun_are_not_working_and_a_row_keeps_its_arguments(page, ids):
    page.open()
    press(page.get_by_role("link", name="4 not begun"))
    expect(page.locator("tbody .badge")).to_have_text(["not begun"] * 4)
    assert {ids["in line"], ids["paused"]} < set(listed(page))
    press(page.get_by_role("link", name="working 9"))
    expect(page.locator("tbody .badge")).to_have_text(["working"] * 9)
    message = task_row(page, ids["packing"]).locator(".message")
    assert message.inner_text().split("\n") == ["Waiting for a box", '{"order":8}']
    assert message.evaluate_all(CUT) == []


def test_failures_are_listed_by_when_they_failed(page, ids):
    page.open("tasks?status=failed")
    order = [id for id in listed(page) if id in ids.values()]
    assert order == [ids["failed last"], ids["group"], ids["retried"], ids["refused"]]
    assert ids["failed last"] == min(order)


def test_nothing_of_the_overview_is_cut(page):
    page.open()
    press(page.locator("#more-failures summary"))
    expect(page.locator("#processes .badge")).to_have_text("alive")
    assert page.locator(".row, .tile").evaluate_all(CUT) == []


def test_all_messages_and_output_can_be_read(page, ids):
    page.open(f"tasks/{ids['chat']}")
    notes = page.locator("#messages nav a")
    expect(notes).to_have_count(MESSAGES)
    assert page.locator("#messages").evaluate_all(CUT) == []
    lines = page.locator("#output pre").inner_text().splitlines()
    assert " ".join(lines).split(" ") == [f"word{n}" for n in range(1, CHUNKS + 1)]
    assert len(lines) == CHUNKS // 20
    tab_to(notes.first)
    expect(notes.first).to_be_in_viewport()
    expect(notes.first).to_contain_text("note 1 of")


def test_each_failed_try_of_a_step_has_its_line_and_traceback(page, ids):
    page.open(f"tasks/{ids['third try']}")
    lines = ['raise ConnectionResetError("The bank hung up")', 'raise TimeoutError("The bank is']
    expect(page.locator("#tries .frame")).to_contain_text(lines)
    for link, line in zip(page.locator("#tries a").all(), lines, strict=True):
        press(link)
        expect(page.locator("#traceback")).to_contain_text(line)


def test_a_failure_in_a_task_group_is_the_exceptions_inside(page, kind, ids):
    page.open()
    expect(row_of(page, "failures", named(kind, "notify"))).to_contain_text("KeyError")
    page.open(f"tasks/{ids['group']}")
    expect(page.locator("#notice a")).to_have_text(["KeyError: 'bob'", "KeyError: 'ada'"])
    expect(page.locator("#notice .frame")).to_contain_text(["return {}[address]"] * 2)
    expect(page.locator("#notice")).not_to_contain_text("Group")


def test_events_hold_still_while_stepping_and_the_newest_has_an_address(page, ids):
    page.open(f"tasks/{ids['third try']}?at=3")  # with a traceback, so the page is at its longest
    page.set_viewport_size({"width": page.viewport_size["width"], "height": 500})
    page.locator(".events").evaluate("it => scrollBy(0, it.getBoundingClientRect().top - 100)")
    place = page.locator("#event-1").bounding_box()
    for key, at in [("Left", 2), ("Right", 3), ("Right", 4), ("Right", 5), ("Right", 6)]:
        page.keyboard.press(f"Arrow{key}")
        expect(page.locator("output")).to_have_text(f"Event {at} of 6")
        assert page.locator("#event-1").bounding_box() == pytest.approx(place, abs=1)
    expect(page).to_have_url(re.compile(r"\?at=6$"))


def test_rounds_have_their_own_steps_and_published_state(page, ids):
    page.open(f"tasks/{ids['rounds']}")
    steps = page.locator("a.lane.step > span:first-child")
    expect(steps).to_have_text(["step bill", "step price", "step charge"])
    expect(steps.locator(".inside")).to_have_count(2)
    expect(page.locator("#published")).to_contain_text('"months": 2')
    press(page.get_by_role("link", name="Earlier round"))
    expect(page.locator("#rounds strong")).to_have_text("Round 1")
    expect(page.locator("#published")).to_contain_text('"months": 1')
    press(page.get_by_role("link", name="Follow"))
    expect(page.locator("#rounds strong")).to_have_text("Round 2")


def test_an_agents_run_reads_as_a_conversation(shop, page, kind):
    id = shop.run(kind, "support")
    shop.call(shop.board.answer, id, {"clerk/approve refund call_51aa": False}, by="Grace")
    page.open(f"tasks/{shop.ended(id)}")
    said = page.locator("#turns a")
    expect(said).to_have_text(
        [
            "turn clerk 1 find(order=7)",
            'tool find "lost"',
            "question Allow refund(order=7)?",
            "answer Grace false",
        ]
    )
    assert said.evaluate_all(CUT) == []
    expect(page.locator(".events")).not_to_contain_text("call_")
    press(said.nth(1))
    expect(page.locator("#payload")).to_contain_text("call_9f2c")


def test_rows_hold_still_under_the_pointer_and_the_focus(shop, page, kind):
    first = shop.run(kind, "sweep")
    page.open(f"tasks?name={named(kind, 'sweep')}")
    link, state = task_row(page, first).locator("a"), page.get_by_role("status")
    for hold, let_go in [
        (link.hover, lambda: page.mouse.move(0, 0)),
        (lambda: tab_to(link), lambda: tab_to(page.get_by_role("link", name="Clear"))),
    ]:
        hold()
        place, newer = link.bounding_box(), shop.run(kind, "sweep")
        refresh(page)
        expect(state).to_have_text("held")
        assert link.bounding_box() == place
        let_go()
        refresh(page)
        expect(page.locator("tbody tr").first).to_have_id(f"task-{newer}")
