"""Time the interactive page in headless Chromium, for docs/performance.md: python -m benchmarks.page"""

import cusim
from benchmarks.browser import opened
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
    with opened(result, 1600, 900, window="all") as (page, opening, megabytes):
        count = page.evaluate("timeline.data.runs[0].waves.reduce((sum, wave) => sum + wave.code.length, 0)")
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
