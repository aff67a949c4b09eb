"""An interactive page, open in headless Chromium."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Page, sync_playwright

import cusim


class Opened(NamedTuple):
    page: Page
    seconds: float  # that it took to open
    megabytes: float


@contextmanager
def opened(result: cusim.Result, width: int, height: int, **zoom: object) -> Iterator[Opened]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "page.html"
        result.plot(path, **zoom)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": width, "height": height})
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        yield Opened(page, time.perf_counter() - start, path.stat().st_size / 1e6)
