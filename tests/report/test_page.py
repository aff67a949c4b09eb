"""The interactive page, driven with the pointer and keys in real Chromium."""

import os
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from cusim.report.lanes import MFMA
from cusim.report.plot_file import write_plot
from tests.report import small_runs
from tests.report.small_runs import HOSTILE, pingpong, straight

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
    """Opens runs with the network off. The page may raise no error, and ask for nothing but itself."""
    context = browser.new_context(viewport={"width": 1400, "height": 800}, offline=True)
    context.set_default_timeout(TIMEOUT_MS)
    page, problems, path = context.new_page(), [], tmp_path / "page.html"
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and problems.append(request.url))

    def opened(*runs, **zoom):
        write_plot(runs or [("toy", pingpong())], path, **zoom)
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    context.close()
    assert problems == []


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


def test_the_lanes_show_who_multiplies(show):
    page = show()
    time = executed(page, small_runs.MFMA + 8)[1]
    assert colour_at(page, *point(page, time, wave=0)) == MFMA.colour
    assert colour_at(page, *point(page, time, wave=4)) == "#FFFFFF"


def test_hover_gives_the_instruction_its_source_its_wait_and_its_accesses(show):
    page = show()
    reached, issue = executed(page, small_runs.LDS_WAIT)
    before = drawn(page)
    page.mouse.move(*point(page, (reached + issue) / 2))
    tip = page.locator("#tip")
    expect(tip).to_contain_text("s_waitcnt lgkmcnt(0)line 5 · toy:5")
    expect(tip).to_contain_text(f"issued at cycle {issue:,}{issue - reached} cycles waiting for LDS accesses")
    expect(tip).to_contain_text("Waits for 2 accesses, the last being ds_read_b128 v[8:11]")
    expect(page.locator("#rows .hovered .line")).to_have_text("5")
    assert drawn(page) != before


def test_a_load_is_linked_to_its_wait(show):
    page = show()
    issue, wait = executed(page, small_runs.LOAD)[1], executed(page, small_runs.MEMORY_WAIT)[1]
    page.mouse.move(*point(page, issue + 2))
    expect(page.locator("#tip")).to_contain_text(
        f"Awaited by s_waitcnt vmcnt(0) (line 23), {wait - issue} cycles later"
    )


def test_a_barrier_names_the_waves_that_meet_there_from_either_line(show):
    page = show()
    page.mouse.move(*point(page, sum(executed(page, small_runs.BARRIER)) / 2))
    expect(page.locator("#tip")).to_contain_text("8 waves meet here")
    met = re.findall(r"wave (\d) \(\w+\) at line (\d+)", page.inner_text("#tip"))
    assert {int(wave): int(line) for wave, line in met} == {
        wave: small_runs.BARRIER if wave < 4 else small_runs.LAST_BARRIER for wave in range(8)
    }


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(show):
    page = show()
    left, span = stretch(page)
    x, y = map(round, point(page, left + span / 4))
    page.mouse.move(x, y)
    page.mouse.wheel(0, -300)
    expect(page.locator("#status")).not_to_contain_text(f"Cycles {left:,} to")
    assert stretch(page)[1] < span / 2
    assert point(page, left + span / 4)[0] == pytest.approx(x, abs=2)
    drag(page, (x, y), (x + 120, y))
    assert point(page, left + span / 4)[0] == pytest.approx(x + 120, abs=2)
    page.keyboard.press("f")
    assert stretch(page) == (0, pingpong().cycles)
    page.click("#home")
    assert stretch(page) == (left, span)


def test_a_shift_drag_measures(show):
    page = show()
    left, span = stretch(page)
    page.keyboard.down("Shift")
    drag(page, point(page, left + 100), point(page, left + 100 + span / 3))
    cycles, busy = map(int, re.match(r"(\d+) cycles.*pipes (\d+)% busy", page.inner_text("#status")).groups())
    assert cycles == pytest.approx(span / 3, abs=3)
    assert busy == pytest.approx(100 * 512 / (span / 3), abs=1)
    assert stretch(page) == (left, span)
    page.keyboard.press("Escape")
    expect(page.locator("#status")).to_contain_text("from iteration")


def test_a_step_moves_each_run_on_by_its_own_iteration(show):
    runs = [("staggered", pingpong()), ("in step", pingpong(stagger=False))]
    page = show(*runs)
    starts = [stretch(page, run)[0] for run in range(2)]
    page.click("#next")
    for run, (_, timeline) in enumerate(runs):
        heads = timeline.waves[0].issue[timeline.waves[0].code == 1].tolist()
        assert stretch(page, run)[0] == heads[heads.index(starts[run]) + 1]
    page.keyboard.press("p")
    assert [stretch(page, run)[0] for run in range(2)] == starts


def test_the_listing_and_the_lanes_lead_to_each_other(show):
    page = show(window=(2000, 2100))
    row = page.locator("#rows .row", has_text="s_endpgm")
    expect(row.locator(".number").nth(1)).to_have_text("8")
    expect(page.locator("#rows .row", has_text="toy:10").locator(".cycles")).to_have_text("16.0")
    row.click()
    left, span = stretch(page)
    assert left < min(wave.issue[-1] for wave in pingpong().waves) < left + span
    page.keyboard.press("f")
    page.mouse.click(*point(page, sum(executed(page, small_runs.BARRIER)) / 2))
    expect(page.locator("#rows .selected .line")).to_have_text(str(small_runs.BARRIER))


def test_a_replay_lists_measured_beside_simulated_cycles(show):
    page = show(("toy", replace(pingpong(), measured=True)), ("toy", pingpong()))
    expect(page.locator("#columns .cycles")).to_have_text(["meas.", "sim."])
    expect(page.locator("#choice option")).to_have_text(["toy (measured)", "toy (simulated)"])


def test_hostile_names_stay_text(show):
    timeline = pingpong(name=HOSTILE)
    page = show((HOSTILE, timeline), ("$script", pingpong()))
    page.mouse.click(*point(page, sum(executed(page, small_runs.BARRIER, timeline)) / 2))
    for place in ("#tip", "#status", "#rows", "#choice"):
        expect(page.locator(place)).to_contain_text("</script><img src=x")
    assert page.locator("img").count() == 0
    assert page.title().startswith("</script><img")


def test_a_run_with_no_loop_and_632_waves(show):
    timeline = straight(["global_load_dword v1, v[2:3], off", "s_waitcnt vmcnt(0)"], waves=4, groups=158)
    page = show(("add", timeline))
    expect(page.locator("#next")).to_be_disabled()
    wave = timeline.waves[400]
    page.mouse.move(*point(page, (wave.done[0] + wave.issue[1]) / 2, wave=400))
    expect(page.locator("#tip")).to_contain_text("workgroup 100 wave 0")


def test_a_frame_of_250_000_instructions_draws_no_more_than_one_of_a_few(show):
    count_calls = """() => {
        let calls = 0;
        const { context } = timeline.painter;
        for (const name of ["fillRect", "drawImage", "stroke", "fillText"]) {
            const draw = context[name];
            context[name] = (...values) => (calls++, draw.apply(context, values));
        }
        timeline.paint();
        return calls;
    }"""
    few = show(window="all").evaluate(count_calls)
    timeline = pingpong(1400, skip=True)
    page = show(("long", timeline), window="all")
    assert page.evaluate("timeline.data.runs[0].waves.reduce((sum, wave) => sum + wave.code.length, 0)") > 250_000
    assert page.evaluate(count_calls) < 1.2 * few
    assert page.locator("#rows .row").count() < 60


def test_a_rerun_gives_the_same_page(tmp_path):
    for name in ("first.html", "second.html"):
        write_plot([("toy", pingpong())], tmp_path / name)
    assert (tmp_path / "first.html").read_bytes() == (tmp_path / "second.html").read_bytes()
