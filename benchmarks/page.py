"""How fast the interactive page draws 250,000 instructions in headless Chromium: python -m benchmarks.page"""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import cusim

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
        print(f"{count:,} instructions, {path.stat().st_size / 1e6:.2f} MB, open in {opening:.2f} s")
        for _ in range(5):
            print(f"{page.evaluate('timeline.view.span'):>9,.0f} cycles on screen: ", end="")
            print(f"{page.evaluate(MEDIAN_FRAME_MS):.1f} ms a frame")
            page.evaluate("timeline.view.zoom(1 / 8)")


if __name__ == "__main__":
    main()
