"""Each action, and the export: on both stores, for both kinds of task, at both widths, by keys."""

import json

import pytest

from tests.cli.running import callboard
from tests.inspector import desk
from tests.inspector.chromium import expect, press, tab_to, type_in
from tests.inspector.desk import SECRET, THREE, causes, result_of
from tests.inspector.serving import serving
from tests.inspector.shop import REFUSALS, named, open_shop

# conftest.py marks half of the cases `interop`, and the rest `soak`.


@pytest.fixture(scope="module")
def shop(place):
    with open_shop(place, desk.declare) as shop:
        yield shop


@pytest.fixture(scope="module")
def shop_url(shop):
    with serving(shop.log, "--act", "--by", "ada") as (_, url):
        yield url


def follow(page, name):
    with page.expect_navigation():
        press(page.get_by_role("link", name=name, exact=True))


def begin(page, task, name):
    page.open(f"tasks/{task}")
    follow(page, name)


def choose(scope, label):
    """Tab stops once in a group of radio buttons, and the arrows go through it."""
    wanted = scope.get_by_role("radio", name=label, exact=True)
    group = wanted.locator("xpath=ancestor::fieldset")
    tab_to(group.locator(":checked" if group.locator(":checked").count() else "input").first)
    wanted.page.keyboard.press("Space")
    for _ in range(group.locator("input").count()):
        if not wanted.is_checked():
            wanted.page.keyboard.press("ArrowDown")
    assert wanted.is_checked()


def submit(page, outcome=None):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press(page.locator("#act button"))
    if outcome is not None:
        expect(page.locator("#outcome")).to_contain_text(outcome)
        expect(page.locator("#outcome")).to_contain_text("By ada")
        page.wait_for_load_state()


def test_a_form_keeps_what_was_typed_through_its_errors_and_never_echoes_a_secret(shop, page, kind):
    task = shop.run(kind, "book")
    begin(page, task, "Answer")
    type_in(page.get_by_label("Guest"), "Zoë")
    type_in(page.get_by_label("Nights"), "0")
    type_in(page.get_by_label("Arrives"), "01022031")
    choose(page, "double")
    press(page.get_by_label("parking"), "Space")
    type_in(page.get_by_label("Door code"), SECRET)
    with page.expect_response(lambda reply: reply.status == 422) as refusal:
        submit(page)
    assert SECRET not in refusal.value.text()
    expect(page.get_by_text("0 is less than the minimum of 1.")).to_be_visible()
    expect(page.get_by_label("Nights")).to_be_focused()
    expect(page.get_by_label("Door code")).to_have_attribute("type", "password")
    page.keyboard.press("Control+a")
    page.keyboard.type("3")
    submit(page, "took the answer")
    assert result_of(shop, task) == "Zoë 3 2031-01-02 double ['breakfast', 'parking'] True"
    assert causes(shop, task, "answered") == ["ada"]
    assert SECRET not in page.content()


def test_several_questions_are_answered_at_once_or_left_open(shop, page, kind):
    task = shop.run(kind, "several", requests=THREE)
    begin(page, task, "Answer")
    type_in(page.get_by_label("Size", exact=True), "42")
    choose(page.get_by_role("region", name="Is it a gift?"), "No")
    submit(page, "took the answer to 'size', 'gift'.")
    follow(page, "Answer")
    expect(page.get_by_role("link", name="https://example.com/sign")).to_be_visible()
    choose(page, "Decline")
    submit(page, "Decline: Sign the contract")
    assert result_of(shop, task) == "{'size': 42} {'value': False} {'action': 'decline'}"


def test_an_elicitation_is_answered(shop, page):
    task = shop.run("mcp", "deliver")
    begin(page, task, "Answer")
    type_in(page.get_by_label("City"), "Oslo")
    submit(page, "Answer: Where to?")
    assert result_of(shop, task) == "Oslo"


def test_an_agents_call_is_approved_or_refused_and_never_by_default(shop, page, kind):
    for verb, result in ("Approve", "refunded 9"), ("Refuse", "This call was not approved"):
        begin(page, task := shop.run(kind, "agent"), "Answer")
        submit(page)
        expect(page.get_by_text("Choose one.")).to_be_visible()
        choose(page, verb)
        submit(page, f'{verb}: Allow refund(order="9")?')
        assert result_of(shop, task).startswith(result)


def test_a_message_is_sent_once_however_its_form_is_repeated(shop, page, kind):
    task = shop.run(kind, "pack", order=1)
    begin(page, task, "Send a message")
    expect(page.get_by_label("Name", exact=True)).to_have_value("box")
    type_in(page.get_by_label("Value", exact=True), "crate")
    submit(page)
    expect(page.get_by_text("This is not JSON")).to_be_visible()
    choose(page, "Text")
    submit(page, "has the message 'box'")
    for move in page.reload, page.go_back, page.go_forward:
        move()
    expect(page.locator("#concerned .badge")).to_have_text("completed")
    expect(page.locator("#act")).to_have_count(0)
    assert (result_of(shop, task), causes(shop, task, "sent")) == ("crate", ["ada"])


def test_a_task_is_cancelled_and_then_retried(shop, page, kind):
    task = shop.run(kind, "approve", order=2)
    begin(page, task, "Cancel")
    expect(page.locator("#plan")).to_contain_text("its open questions close")
    assert shop.call(shop.board.get, task).status == "input_required"
    submit(page, task[:13])
    assert shop.call(shop.board.wait, task).status == "cancelled"
    begin(page, task, "Retry")
    submit(page, "is retried as")
    retry = page.locator("#concerned a").first.get_attribute("href").rpartition("/")[2]
    assert shop.call(shop.board.get, retry).retry_of == task
    assert causes(shop, task, "cancel_requested") == causes(shop, retry, "created") == ["ada"]


def test_all_failures_of_one_cause_are_retried_and_no_others(shop, page, kind):
    cause = page.viewport_size["width"] % 3  # 0 or 2, so the widths share no failures
    ours = [shop.run(kind, "reserve", order=cause + 3 * n) for n in range(2)]
    other = shop.run(kind, "reserve", order=1)
    page.open()
    group = page.locator(f"#failures a[href*='name={named(kind, 'reserve')}&']")
    with page.expect_navigation():
        press(group.filter(has_text=REFUSALS[cause]))
    follow(page, "Retry all of these")
    submit(page, "Retried 2 of 2.")
    retried = {each.retry_of for each in shop.call(shop.board.list, limit=1000)}
    assert (retried >= {*ours}, other in retried) == (True, False)


def test_a_queue_is_paused_and_resumed(shop, page, kind):
    queue = named(kind, "printer")
    page.open()
    follow(page, "Controls")
    follow(page, f"Pause {queue}")
    submit(page, f"The queue {queue} is paused.")
    task = shop.run(kind, "print_label", order=5)
    follow(page, "All queues and schedules")
    expect(page.locator("#queues")).to_contain_text("Paused by ada")
    assert not causes(shop, task, "started")
    follow(page, "Overview")
    follow(page, f"Resume {queue}")
    submit(page, f"The queue {queue} is running.")
    assert shop.call(shop.board.wait, task).status == "completed"


def test_a_schedule_is_paused_triggered_and_resumed(shop, page):
    for verb, outcome in (
        ("Pause", "is paused"),
        ("Resume", "is running"),
        ("Trigger", "is started"),
    ):
        page.open("controls")
        follow(page, f"{verb} leap")
        submit(page, outcome)
    [task] = shop.call(shop.board.list, name="reconcile", status="working")
    assert causes(shop, task.id, "created") == ["ada"]
    shop.call(shop.board.cancel, task.id, grace=0)


def test_a_form_stays_as_it_is_when_its_task_moves_on_and_answers_no_other_question(shop, page):
    task = shop.run("plain", "twice")
    begin(page, task, "Answer")
    choose(page, "Yes")
    type_in(page.get_by_label("Recorded as"), "grace")
    shop.call(shop.board.answer, task, {"q1": False})
    expect(page.locator("#obstacle")).to_contain_text("No longer open")
    expect(page.get_by_label("Recorded as")).to_have_value("grace")
    expect(page.get_by_label("Recorded as")).to_be_focused()
    expect(page.get_by_label("Yes")).to_be_checked()
    submit(page)
    expect(page.get_by_role("alert")).to_contain_text("Nothing was done.")
    assert list(shop.call(shop.board.wait, task, until="input_required").questions) == ["q2"]


def test_a_double_click_sends_one_message(shop, page):
    task = shop.run("plain", "approve", order=3)
    begin(page, task, "Send a message")
    page.get_by_label("Name", exact=True).fill("note")
    page.get_by_label("Value", exact=True).fill("1")
    page.locator("#act button").dblclick()
    expect(page.locator("#outcome")).to_contain_text("has the message 'note'")
    assert causes(shop, task, "sent") == ["ada"]


def test_an_export_warns_of_secrets_and_masks_them_unless_asked(shop, page, kind, tmp_path):
    task = shop.run(kind, "log_in", password=SECRET)
    page.open(f"tasks/{task}")
    press(page.locator("#export summary"))
    expect(page.get_by_text("may hold secrets")).to_be_in_viewport(ratio=1)
    for name, shown in ("Download, masked", "**********"), ("With secrets", SECRET):
        with page.expect_download() as download:
            press(page.get_by_role("link", name=name))
        download.value.save_as(path := tmp_path / "task.jsonl")
        assert json.loads(path.read_text().splitlines()[0])["event"]["arguments"] == {
            "password": shown
        }
        assert ("were masked" in callboard("verify", path).err) == (shown != SECRET)
