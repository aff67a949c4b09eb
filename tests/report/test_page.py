"""The interactive page, driven with the pointer and keys in real Chromium."""

import re
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

import cusim
from cusim.engine.simulate import simulate
from cusim.report.lanes import MFMA
from cusim.report.plot_file import write_plot
from cusim.timeline import Fold
from cusim.workload import Resources
from tests.report import small_runs
from tests.report.on_screen import colour_at, drag, drawn, executed, pipe_point, point, stretch
from tests.report.small_runs import HOSTILE, pingpong, straight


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
    assert cycles == pytest.approx(span / 3, abs=5)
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
    rows = {line: page.locator("#rows .row", has=page.locator(f".line:text-is('{line}')")) for line in (10, 25)}
    expect(rows[10].locator(".cycles")).to_have_text("16.0")
    box = rows[25].bounding_box()
    page.keyboard.down("Shift")
    page.mouse.click(box["x"] + 20, box["y"] + 5)
    page.keyboard.up("Shift")
    expect(page.locator("#tip")).to_contain_text("s_endpgmline 25 · toy:25All waves together run it 8 times")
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
    timeline = pingpong(name=HOSTILE, stagger=False)
    page = show((HOSTILE, timeline), ("$script", pingpong()))
    page.mouse.click(*point(page, sum(executed(page, small_runs.BARRIER, timeline)) / 2))
    for place in ("#tip", "#details", "#text", "#choice", "#verdicts", "#table"):
        expect(page.locator(place)).to_contain_text("<!--" if place == "#text" else "</script><img src=x")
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


def test_a_pinned_barrier_or_load_keeps_all_that_hovering_showed(show):
    page = show(iterations=2)
    barrier, load = sum(executed(page, small_runs.BARRIER)) / 2, executed(page, small_runs.LOAD)[1] + 2
    for time, words in ((barrier, "8 waves meet here"), (load, "Awaited by")):
        page.mouse.click(*point(page, time))
        told = page.text_content("#tip")
        page.mouse.move(5, 5)
        expect(page.locator("#tip")).to_be_hidden()
        assert words in told
        assert page.text_content("#details") == told
    page.keyboard.press("Escape")
    expect(page.locator("#details")).to_be_hidden()


def test_next_goes_on_after_the_first_of_two_workgroups_has_ended(show):
    workload = pingpong(20, stagger=False).workload
    half = workload.groups[0][:4]
    delay = replace(pingpong().waves[4].wave.segments[0], repeats=200)  # of barriers
    late = tuple(replace(wave, segments=(delay, *wave.segments)) for wave in half)
    timeline = simulate(
        replace(workload, groups=(half, late), resources=Resources(4, 64)), pingpong().machine, 150, skip=False
    )
    first, second = (timeline.waves[number].issue[timeline.waves[number].heads] for number in (0, 4))
    assert first[-1] < second[-4]
    page = show(("two", timeline), window=(0, 600))
    visited = []
    for _ in range(40):
        page.keyboard.press("n")
        visited.append(stretch(page)[0])
    assert visited[-1] >= second[-1]
    assert np.diff(visited).max() < 2 * np.diff(first).max()
    expect(page.locator("#status")).to_contain_text("from iteration 20 of 20 in workgroup 1")


def test_the_whole_run_counts_the_cycles_that_were_skipped(show):
    sampled = replace(pingpong(), folds=(Fold(1000, 2000, 20.5, exact=False),))
    page = show(("sampled", sampled), ("whole", pingpong(40)))
    page.click("#whole")
    assert pingpong(40).cycles < sampled.cycles == stretch(page)[1]
    assert point(page, sampled.stored_cycles, run=0)[0] > point(page, pingpong(40).cycles, run=1)[0] + 100
    page.mouse.move(*pipe_point(page, 20_000))
    expect(page.locator("#tip")).to_contain_text("41,000 cycles of the loop are not drawn")


def test_a_measurement_stops_at_the_ends_of_the_run_and_agrees_with_the_report(show):
    result = cusim.run("pingpong")
    assert result._runs()[0][1].folds
    page = show(result, window="all")
    page.keyboard.press("s")
    page.click("#measure")
    drag(page, pipe_point(page, -result.cycles / 6), pipe_point(page, 1.15 * result.cycles))
    busy = result.to_dict()["overall_mfma_utilization"]
    expect(page.locator("#status")).to_contain_text(f"from 0 to {result.cycles:,} · matrix pipes {busy:.0%} busy")


def test_the_page_follows_the_systems_dark_mode_while_it_is_open(show):
    page = show()
    time = executed(page, small_runs.MFMA + 8)[1]
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(22, 24, 28)")
    expect(page.locator("#legend i").first).to_have_css("background-color", "rgb(46, 143, 224)")
    assert [colour_at(page, *point(page, time, wave=wave)) for wave in (0, 4)] == [MFMA.dark_colour, "#16181C"]
