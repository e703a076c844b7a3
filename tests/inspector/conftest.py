import contextlib
import shutil
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from starlette.testclient import TestClient

from callboard._debug.inspector.access import Access
from callboard._debug.inspector.server import application
from callboard._debug.sources import open_source
from tests.inspector.chromium import OFF_THE_NETWORK, faultless
from tests.inspector.extremes import write_crowd, write_hostile
from tests.inspector.mess import write_mess
from tests.inspector.night import write_night
from tests.inspector.serving import serving


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Acting by keyboard is slow, so CI takes the half of its cases that mixes them best."""
    for item in items:
        if item.path.name == "test_browser_acting.py":
            others = sum(
                each in ("postgres", 1280, "mcp") for each in item.callspec.params.values()
            )
            item.add_marker("soak" if others % 2 else "interop")


def written(write, tmp_path_factory):
    path = tmp_path_factory.mktemp("inspector") / "tasks.db"
    with ThreadPoolExecutor() as thread:  # Playwright may have taken this thread's loop
        return path, thread.submit(anyio.run, write, path).result()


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


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def place(request, tmp_path_factory):
    """The path or URL of a log that does not exist yet, for a whole module."""
    folder = tmp_path_factory.mktemp("shop")
    if request.param == "sqlite":
        return folder / "tasks.db"
    return request.getfixturevalue("postgres").url(schema=folder.name)


@pytest.fixture(scope="module")
def shop(place):
    """An open server with plain and MCP tasks in every state, on each store."""
    from tests.inspector.shop import open_shop, seed

    with open_shop(place) as shop:
        seed(shop)
        yield shop


@pytest.fixture(scope="module")
def shop_url(shop):
    """Of `callboard ui`. A module overrides this to pass other flags."""
    with serving(shop.log) as (_, url):
        yield url


@pytest.fixture(params=["plain", "mcp"])
def kind(request):
    return request.param


@pytest.fixture(params=[390, 1280])
def width(request):
    return request.param


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context() as context:
        yield context.new_page()


@pytest.fixture
def page(shop_url, width, tab):
    """A blank tab, for each store and width. `page.open(path)` goes to the inspector."""
    tab.set_viewport_size({"width": width, "height": 900})
    tab.open = lambda path="": tab.goto(shop_url + path)
    with faultless(tab, shop_url):
        yield tab
        tab.evaluate("location.host && sessionStorage.clear()")
        tab.mouse.move(0, 0)
        tab.goto("about:blank")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    path = next(found, None) or pytest.fail("These tests need Chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFF_THE_NETWORK)


@pytest.fixture
def visit(browser):
    """Opens a new inspector on a log."""
    with contextlib.ExitStack() as stack:

        def visit(log, task=None, *, path="", **options):
            _, url = stack.enter_context(serving(log, *([task] if task else [])))
            page = stack.enter_context(browser.new_context(**options)).new_page()
            stack.enter_context(faultless(page, url.partition("tasks/")[0]))
            page.goto(url + path)
            return page

        yield visit
