"""Redraw the pictures of docs/timelines.md from the present model: python -m benchmarks.pictures"""

import cusim
from benchmarks.browser import opened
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
    with opened(cusim.run("pingpong", memory="l2"), 1500, 720, iterations=2) as (page, _, _):
        page.mouse.move(*page.evaluate(MEMORY_WAIT))
        page.wait_for_selector("#tip")
        page.screenshot(path=IMAGES / "page.png")


if __name__ == "__main__":
    main()
