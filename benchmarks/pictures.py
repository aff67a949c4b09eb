"""Redraw the pictures of docs/timelines.md from the present model: python -m benchmarks.pictures"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import cusim
from benchmarks.pages import DOCS

IMAGES = DOCS / "images"

# Where on the screen the last wave is at its first wait on vmcnt from the middle of the screen on.
MEMORY_WAIT = """() => {
    const { view } = timeline, [run] = view.runs, wave = run.waves.at(-1);
    let row = rowAt(wave, run.left + view.span / 2);
    while (!run.listing.text[wave.code[row]].includes("vmcnt")) row++;
    const box = timeline.canvas.getBoundingClientRect();
    return [box.left + view.x(run, issueAt(wave, row) + 2), box.top + wave.lane.y + wave.lane.height - 4];
}"""


def main() -> None:
    cusim.compare("pingpong", "lockstep", memory="l2").plot(IMAGES / "timeline.png", iterations=1)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "page.html"
        cusim.run("pingpong", memory="l2").plot(path, iterations=2)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1500, "height": 720})
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        page.mouse.move(*page.evaluate(MEMORY_WAIT))
        page.wait_for_selector("#tip")
        page.screenshot(path=IMAGES / "page.png")


if __name__ == "__main__":
    main()
