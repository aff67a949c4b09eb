"""Time the interactive page in headless Chromium, for docs/performance.md: python -m benchmarks.page"""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import cusim
from benchmarks.pages import DOCS, markdown_table, replace_section

# Reading a pixel back makes the browser finish the frame.
MEDIAN_FRAME_MS = """() => {
    const times = Array.from({ length: 41 }, () => {
        const start = performance.now();
        timeline.view.pan(timeline.view.span / 500);
        timeline.paint();
        timeline.painter.context.getImageData(0, 0, 1, 1);
        return performance.now() - start;
    });
    return times.sort((a, b) => a - b)[20];
}"""


def main() -> None:
    result = cusim.run("pingpong", memory="l2", settings={"k": 16384})
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder) / "page.html"
        result.plot(path, window="all")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1600, "height": 900})
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        opening = time.perf_counter() - start
        count = page.evaluate("timeline.data.runs[0].waves.reduce((sum, wave) => sum + wave.code.length, 0)")
        megabytes = path.stat().st_size / 1e6
        text = f"{count:,} instructions make a page of {megabytes:.1f} MB, which opens in {opening:.1f} s."
        rows = []
        for _ in range(5):
            rows.append((f"{page.evaluate('timeline.view.span'):,.0f}", f"{page.evaluate(MEDIAN_FRAME_MS):.1f}"))
            page.evaluate("timeline.view.zoom(1 / 8)")
    section = f"\n{text}\n\n{markdown_table(('Cycles on screen', 'Median frame, ms'), rows, 0)}\n"
    replace_section(DOCS / "performance.md", "page", section)
    print(section)


if __name__ == "__main__":
    main()
