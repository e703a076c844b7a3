"""What an operator looks for: on both stores, for both kinds of task, at both widths, by keys."""

import pytest

from tests.inspector.chromium import expect, press
from tests.inspector.shop import named

pytestmark = pytest.mark.interop


def test_an_open_question_leads_to_its_task(shop, page, kind):
    page.open()
    press(page.locator(f"#questions a[href$='{shop.ids[kind]['asking']}']"))
    expect(page.locator("h1")).to_have_text(named(kind, "approve"))
    expect(page.locator("#notice")).to_contain_text("Refund order 7?")
