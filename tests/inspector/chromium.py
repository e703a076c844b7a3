"""Headless Chromium, on pages that the real command serves."""

import contextlib
import re

OFF_THE_NETWORK = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


def expect(actual):
    import playwright.sync_api  # `make test` collects this file too, and should not pay for it

    playwright.sync_api.expect.set_options(timeout=30_000)
    return playwright.sync_api.expect(actual)


def go(page, path):
    """Open another address of the same inspector."""
    page.goto("/".join([*page.url.split("/")[:4], path]))


@contextlib.contextmanager
def faultless(page, root):
    """The page must make no foreign request, and log no error."""
    faults = []
    listeners = {
        "request": lambda request: request.url.startswith(root) or faults.append(request.url),
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(error),
        "dialog": lambda dialog: faults.append(dialog),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    try:
        yield
    finally:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    refused_form = re.compile("status of (409|422)")
    faults = [each for each in faults if not refused_form.search(str(each))]
    assert faults == [], faults


def tab_to(locator):
    """Move the focus there with the Tab key alone."""
    expect(locator).to_be_visible()
    target, keyboard = locator.element_handle(), locator.page.keyboard
    for _ in range(400):
        where = target.evaluate(
            "it => it === document.activeElement ? null"
            " : document.activeElement.compareDocumentPosition(it) & 2 ? 'Shift+Tab' : 'Tab'"
        )
        if where is None:
            return
        keyboard.press(where)
    raise AssertionError(f"The keyboard does not reach {locator}.")


def press(locator, key="Enter"):
    """Follow a link or press a button by keyboard alone."""
    tab_to(locator)
    locator.page.keyboard.press(key)


def type_in(locator, text):
    tab_to(locator)
    locator.page.keyboard.type(text)
