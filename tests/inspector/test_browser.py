"""The pages in headless Chromium, served by the real command."""

import re

import anyio.from_thread
import pytest

from callboard import Board, TaskContext
from tests.builders import accept
from tests.inspector.chromium import expect, go
from tests.inspector.extremes import CHILDREN, MARKUP
from tests.inspector.serving import serving

pytestmark = pytest.mark.interop


@pytest.fixture
def live(log):
    """A board that is open on `log`, and a way to call it from the test's thread."""
    board = Board(log)

    @board.task()
    async def approve(task: TaskContext) -> bool:
        return await task.ask("Go ahead?", bool)

    with (
        anyio.from_thread.start_blocking_portal() as portal,
        portal.wrap_async_context_manager(board),
    ):
        yield board, portal.call


def test_the_list_follows_the_log_and_keeps_what_is_being_typed(log, live, visit):
    board, call = live
    page = visit(log, path="tasks")
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    page.get_by_label("Handler").fill("appr")
    first = call(board.start, "approve")
    expect(page.locator("tbody .badge")).to_have_text(["input_required"])
    call(board.answer, first.id, {"q1": accept(True)})
    call(board.start, "approve")
    expect(page.locator("tbody .badge")).to_have_text(["input_required", "completed"])
    expect(page.get_by_label("Handler")).to_have_value("appr")
    expect(page.get_by_label("Handler")).to_be_focused()


def test_a_task_page_follows_its_task_unless_it_was_stepped_back(log, live, visit):
    board, call = live
    task = call(board.start, "approve")
    following, held = visit(log, task.id), visit(log, task.id)
    expect(following.locator("#notice")).to_contain_text("Go ahead?")
    expect(following.locator("#facts")).to_contain_text("running")
    following.get_by_text("The task's arguments").click()
    following.locator("#slider").focus()
    held.locator("#event-2").click()
    expect(held.locator("output")).to_have_text("Event 2 of 3")

    call(board.answer, task.id, {"q1": accept(True)})
    expect(following.locator("output")).to_have_text("Event 5 of 5")
    expect(following.locator("#slider")).to_have_value("5")
    expect(following.locator("#slider")).to_be_focused()
    expect(following.locator("#arguments pre")).to_be_visible()
    expect(following.locator("#notice")).to_have_count(0)
    expect(following).to_have_title(re.compile(r"approve \(completed\)"))
    expect(held.locator("output")).to_have_text("Event 2 of 5")


def test_filters(night, visit):
    page = visit(night[0], path="tasks")
    names = page.locator("tbody a")
    page.get_by_role("link", name="failed 2").click()
    expect(names).to_have_text(["rotate_keys", "export_invoices"])
    page.get_by_label("Owner").fill("finance")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["export_invoices"])
    page.get_by_role("link", name="Clear").click()
    expect(names).to_have_count(9)


def test_paging(crowd, visit):
    log, ids = crowd
    page = visit(log, ids["fan_out"])
    page.get_by_role("link", name=f"all {CHILDREN}").click()
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tbody tr")).to_have_count(CHILDREN - 50)
    page.get_by_role("link", name="Newest").click()
    expect(page.locator("tbody tr")).to_have_count(50)


def test_the_slider_keys_and_bars_step_through_the_events(night, visit):
    log, ids = night
    page = visit(log, ids["deploy"])
    here, payload = page.locator(".diagram .here"), page.locator("#payload h2")
    expect(here).to_have_text("completed")

    track = page.locator("#slider").bounding_box()
    middle = track["y"] + track["height"] / 2
    page.mouse.move(track["x"] + track["width"] - 8, middle)
    page.mouse.down()
    page.mouse.move(track["x"] + track["width"] * 4 / 18, middle, steps=20)
    page.mouse.up()
    expect(payload).to_have_text("asked")
    expect(here).to_have_text("asking")
    expect(page.locator(".arrow.taken")).to_have_count(3)

    page.keyboard.press("ArrowRight")
    expect(payload).to_have_text("interrupted")
    page.get_by_role("link", name="step build").click()
    expect(page.locator("#payload")).to_contain_text('"result": "checkout:2.14.0"')
    page.keyboard.press("ArrowLeft")
    expect(page).to_have_url(re.compile(r"\?at=2$"))
    page.reload()
    expect(page.locator("output")).to_have_text("Event 2 of 19")


def test_the_chosen_event_of_a_long_task_is_in_view(crowd, visit):
    log, ids = crowd
    page = visit(log, ids["many_steps"], viewport={"width": 1280, "height": 1400})
    page.locator("#slider").fill("150")
    expect(page.locator("#event-150")).to_be_in_viewport()
    expect(page.locator(".events > [id^=event-]")).to_have_count(200)


def test_links_lead_to_children_parents_and_an_export(night, visit):
    log, ids = night
    page = visit(log, path="tasks")
    page.locator(f"#task-{ids['deploy']}").click()
    page.get_by_role("link", name="health_check").first.click()
    expect(page.locator("h1")).to_have_text("health_check")
    page.get_by_role("link", name="deploy", exact=True).click()
    expect(page.locator("#title code")).to_have_text(ids["deploy"])
    page.get_by_label("Find a task").fill(ids["bug"][:14])
    page.keyboard.press("Enter")
    expect(page.locator("#traceback")).to_contain_text("KeyError: 'total'")
    page.locator("#export summary").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download, masked").click()
    assert len(download.value.path().read_text().splitlines()) == 5


def test_hostile_text_stays_text_when_it_is_patched_in(hostile, visit):
    log, ids = hostile
    page = visit(log, ids["parent"])
    expect(page.locator("h1")).to_contain_text(MARKUP)
    for at in range(1, int(page.locator("#slider").get_attribute("max")) + 1):
        page.locator(f"#event-{at}").click()
        expect(page.locator("output")).to_contain_text(f"Event {at} of")
        expect(page.locator("[data-planted]")).to_have_count(0)


def test_the_theme_follows_the_system_until_it_is_switched(night, visit):
    page = visit(night[0], color_scheme="dark")
    dark, light = "rgb(14, 17, 22)", "rgb(245, 246, 248)"
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_nothing_overflows_a_phone(hostile, visit):
    log, ids = hostile
    page = visit(log, viewport={"width": 390, "height": 800})
    for path in ("", "tasks", f"tasks/{ids['parent']}"):
        go(page, path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_page_says_so_when_the_inspector_has_stopped(night, browser):
    with browser.new_context() as context:
        page = context.new_page()
        with serving(night[0]) as (_, url):
            page.goto(f"{url}tasks")
            expect(page.get_by_role("status")).to_have_text("live")
        expect(page.get_by_role("status")).to_have_text("offline")
        expect(page.locator("tbody tr")).to_have_count(9)
