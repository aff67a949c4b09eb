"""Finding things on the interactive page."""

import numpy as np

from tests.report.small_runs import pingpong


def stretch(page, run=0):
    return tuple(page.evaluate("n => [timeline.view.runs[n].left, timeline.view.span]", run))


def point(page, time, wave=0, run=0):
    """Where on the screen a wave is at a time."""
    script = """([time, wave, n]) => {
        const run = timeline.view.runs[n], box = timeline.canvas.getBoundingClientRect();
        return [box.left + timeline.view.x(run, time), box.top + run.waves[wave].lane.y + 3];
    }"""
    return page.evaluate(script, [float(time), wave, run])


def executed(page, line, timeline=None):
    """When wave 0 gets to a line in the second iteration on screen, and when it issues it."""
    wave = (timeline or pingpong()).waves[0]
    row = np.flatnonzero((wave.code == line - 1) & (wave.issue >= stretch(page)[0]))[1]
    return int(wave.done[row - 1]), int(wave.issue[row])


def drawn(page):
    """The canvas, once the next frame is painted."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("timeline.canvas.toDataURL()")


def colour_at(page, x, y):
    drawn(page)
    script = """([x, y]) => {
        const box = timeline.canvas.getBoundingClientRect();
        return [...timeline.painter.context.getImageData(x - box.left, y - box.top, 1, 1).data];
    }"""
    return "#{:02X}{:02X}{:02X}".format(*page.evaluate(script, [x, y]))


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def pipe_point(page, cycle, run=0):
    """Where on the screen the first matrix pipe is at a cycle."""
    script = """([cycle, n]) => {
        const run = timeline.view.runs[n], box = timeline.canvas.getBoundingClientRect();
        return [box.left + timeline.view.xOfCycle(run, cycle), box.top + run.lanes.find((lane) => lane.idle).y + 3];
    }"""
    return page.evaluate(script, [float(cycle), run])


def listed(page, mark):
    """The line number and the text of the listing's row that has a class."""
    row = page.locator(f"#rows .row.{mark}")
    number = round(float(row.evaluate("row => row.offsetTop / row.offsetHeight")))
    texts = "\n".join(page.locator("#text pre:last-child").all_text_contents()).split("\n")
    return row.inner_text().split()[:1], texts[number].strip()


def scrolled(page):
    return page.evaluate("document.getElementById('listing').scrollTop")
