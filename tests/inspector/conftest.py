import contextlib
import shutil

import anyio
import pytest
from starlette.testclient import TestClient

from callboard._debug.inspector.access import Access
from callboard._debug.inspector.server import application
from callboard._debug.sources import open_source
from tests.inspector.chromium import OFF_THE_NETWORK
from tests.inspector.extremes import write_crowd, write_hostile
from tests.inspector.mess import write_mess
from tests.inspector.night import write_night
from tests.inspector.serving import serving


def written(write, tmp_path_factory):
    path = tmp_path_factory.mktemp("inspector") / "tasks.db"
    return path, anyio.run(write, path)


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """A realistic log, and its tasks' ids by a word for each. No test may change it."""
    return written(write_night, tmp_path_factory)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    return written(write_hostile, tmp_path_factory)


@pytest.fixture(scope="session")
def crowd(tmp_path_factory):
    return written(write_crowd, tmp_path_factory)


@pytest.fixture(scope="session")
def mess(tmp_path_factory):
    return written(write_mess, tmp_path_factory)


@pytest.fixture
def client_of():
    """Makes a client of the inspector on a log. Its relative URLs have the token."""
    with contextlib.ExitStack() as stack:

        def client_of(path, host="127.0.0.1"):
            access = Access(host)
            app = application(stack.enter_context(open_source(path)), access)
            return TestClient(app, base_url=f"http://127.0.0.1:8000/{access.token}/")

        yield client_of


@pytest.fixture(scope="module")
def browser(
    night, hostile, crowd, mess
):  # the logs come first: Playwright takes this thread's loop
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    path = next(found, None) or pytest.fail("These tests need Chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFF_THE_NETWORK)


@pytest.fixture
def visit(browser):
    """Opens the inspector on a log. The page must make no foreign request, and log no error."""
    with contextlib.ExitStack() as stack:

        def visit(log, task=None, *, path="", **options):
            _, url = stack.enter_context(serving(log, *([task] if task else [])))
            page = stack.enter_context(browser.new_context(**options)).new_page()
            root = url.partition("tasks/")[0]
            page.on("request", lambda r: r.url.startswith(root) or faults.append(r.url))
            page.on("console", lambda message: faults.append(message.text))
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.goto(url + path)
            return page

        faults = []
        yield visit
        assert faults == []
