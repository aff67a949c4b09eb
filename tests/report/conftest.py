"""Real Chromium, for the tests of the interactive page."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cusim.report.plot_file import write_plot
from tests.report.small_runs import pingpong

TIMEOUT_MS = 60_000  # only ever reached by a failure


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result, or labelled runs, offline. The page may raise no error, and ask for nothing but itself."""
    context = browser.new_context(viewport={"width": 1280, "height": 720}, offline=True)
    context.set_default_timeout(TIMEOUT_MS)
    page, problems, path = context.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and problems.append(request.url))

    def opened(*runs, **zoom):
        if runs and not isinstance(runs[0], tuple):
            runs[0].plot(path, **zoom)
        else:
            write_plot(runs or [("toy", pingpong())], path, **zoom)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    context.close()
    assert problems == []
