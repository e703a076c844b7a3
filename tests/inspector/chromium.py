"""Headless Chromium, on pages that the real command serves."""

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
