"""Pages in the system's headless Chromium."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def open_page(path, *, scheme="light", width=1280, height=900):
    """A Playwright page showing a file, offline. Fails if the page logs an error, opens a dialog or loads anything."""
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not chromium:
        pytest.skip("Chromium is not installed")
    address = path.resolve().as_uri()
    problems = []

    def requested(request):
        if not request.url.startswith((address, "data:", "blob:")):
            problems.append(f"request for {request.url}")

    def dialog_opened(dialog):
        problems.append(f"dialog {dialog.message}")
        dialog.dismiss()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": height}, offline=True)
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", requested)
        page.on("dialog", dialog_opened)
        page.goto(address)
        yield page
        browser.close()
    assert not problems, problems
