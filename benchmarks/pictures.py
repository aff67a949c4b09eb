"""Redraw the pictures of docs/timelines.md from the present model: python -m benchmarks.pictures"""

import cusim
from benchmarks.browser import opened
from benchmarks.pages import DOCS

IMAGES = DOCS / "images"


def main() -> None:
    cusim.compare("pingpong", "lockstep", memory="l2").plot(IMAGES / "timeline.png", iterations=1)
    with opened(cusim.run("lockstep", memory="l2"), 1400, 760, iterations=2) as (page, _, _):
        page.click("#table tbody tr")
        page.wait_for_selector("#details")
        page.screenshot(path=IMAGES / "page.png")


if __name__ == "__main__":
    main()
