"""Finding where cycles are lost on the interactive page: its table, its gaps and its listing."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import cusim
from tests.report.on_screen import drag, drawn, listed, pipe_point, point, scrolled, stretch
from tests.report.small_runs import straight

TRITON = Path(__file__).parents[1] / "emulator" / "fixtures" / "pingpong-gfx950.amdgcn"


@cache
def lockstep():
    return cusim.run("lockstep", memory="l2", settings={"k": 512})


@cache
def triton():
    return cusim.run(TRITON, memory="l2", args={5: 512})


def table(page):
    return page.eval_on_selector_all(
        "#table tbody tr", "rows => rows.map(row => [...row.cells].map(c => c.textContent))"
    )


def test_the_page_gives_the_reports_verdict_and_its_worst_lines(show):
    page, report = show(lockstep()), str(lockstep())
    expect(page.locator("#verdicts")).to_contain_text(lockstep().to_dict()["limit"])
    reported = report[report.index("Idle matrix cycles by line") :].splitlines()[3:6]
    for (line, code, cycles, share, _, why), text in zip(table(page), reported, strict=False):
        told = re.split(r" {2,}", text.strip())
        assert [line, code, f"{float(cycles):.0f}", share, why.partition(" (")[0]] == told
    page.select_option("#table-choice", "Idle matrix cycles in the whole run")
    idle = lockstep().cycles * (1 - lockstep().to_dict()["overall_mfma_utilization"])
    assert sum(float(row[2].replace(",", "")) for row in table(page)) == pytest.approx(idle, rel=0.02)


def test_the_listings_bars_are_idle_cycles_and_not_time_at_barriers(show):
    page = show(lockstep())
    script = """rows => rows.filter(row => row.querySelector(".bar")).map(row => ({
        top: row.getBoundingClientRect().top,
        cycles: Number(row.querySelector(".cycles").textContent),
        bar: [...row.querySelectorAll(".bar i")].reduce((sum, part) => sum + part.offsetWidth, 0),
    }))"""
    rows = page.eval_on_selector_all("#rows .row", script)
    longest, widest = (max(rows, key=lambda row, key=key: row[key]) for key in ("cycles", "bar"))
    assert longest["bar"] < widest["bar"] / 2
    page.mouse.move(1000, widest["top"] + 5)
    expect(page.locator("#tip")).to_contain_text(
        re.compile("ds_read_b128.*Idle matrix cycles per iteration.*LDS queue")
    )


def test_a_click_on_a_line_goes_to_its_worst_execution(show, tmp_path):
    path = tmp_path / "slow-trip.s"
    mfma = "v_mfma_f32_16x16x32_bf16 a[0:3], v[4:7], v[8:11], a[0:3]"
    path.write_text(
        f"s_mov_b32 s8, 60\nloop:\nglobal_load_dword v1, v[2:3], off\ns_waitcnt vmcnt(0)\n{mfma}\n"
        "s_sub_u32 s8, s8, 1\ns_cmp_lg_u32 s8, 0\ns_cbranch_scc1 loop\ns_endpgm\n"
    )
    result = cusim.run(path, waves=4, skip=False)
    waits = [  # of the steady iterations
        (wave.done[row] - wave.since[row], wave.issue[row])
        for wave in result._runs()[0][1].waves
        for row in np.flatnonzero(wave.code == 2)[1:-1]
    ]
    cycles = max(waits)[0]
    worst = [issue for length, issue in waits if length == cycles]
    assert len(worst) < len(waits) / 10
    page = show(result)
    box = page.locator("#rows .row", has=page.locator(".line:text-is('4')")).bounding_box()
    for click in (page.locator("#table tbody tr").first.click, lambda: page.mouse.click(1000, box["y"] + 5)):
        page.keyboard.press("Escape")
        page.keyboard.press("f")
        click()
        issue = int(re.search(r"issued at cycle ([\d,]+)", page.inner_text("#details"))[1].replace(",", ""))
        assert issue in worst
        expect(page.locator("#details")).to_contain_text(f"idle for {cycles:,} cycles: waiting for memory")
        left, span = stretch(page)
        assert left < issue - cycles < issue < left + span < left + result.cycles / 5
        assert listed(page, "selected") == (["4"], "s_waitcnt vmcnt(0)")


def test_a_gap_in_the_pipe_says_its_causes(show):
    page = show(lockstep(), iterations=1)
    pipe, (left, span) = lockstep()._runs()[0][1].units["matrix0"], stretch(page)
    gaps = np.where((pipe.end[:-1] > left) & (pipe.start[1:] < left + span), pipe.start[1:] - pipe.end[:-1], 0)
    page.mouse.click(*pipe_point(page, pipe.end[gaps.argmax()] + gaps.max() / 2))
    told = page.inner_text("#details")
    assert f"SIMD 0 is idle for {gaps.max()} cycles" in told
    causes = re.findall(r"· (\d+) cycles: (.*)", told)
    assert sum(int(cycles) for cycles, _ in causes) == gaps.max()
    assert causes[0][1].startswith("a full LDS queue, most at line")
    assert listed(page, "selected")[1].startswith("ds_read_b128")


def test_a_kernel_without_mfmas_lists_where_its_waves_spend_their_cycles(show):
    page = show(("add", straight(["v_mov_b32 v1, 0", "global_load_dword v1, v[2:3], off", "s_waitcnt vmcnt(0)"])))
    expect(page.locator("#table-choice option")).to_have_text(["A wave's cycles in the whole run"])
    assert (table(page)[0][0], table(page)[0][5].partition(" (")[0]) == ("3", "waiting for memory")
    expect(page.locator("#hot-loop")).to_be_disabled()


def test_a_replay_lists_the_differences_of_its_report(show, tmp_path):
    lockstep().write_trace(tmp_path / "trace")
    replay = cusim.replay(tmp_path / "trace", memory=9000)
    page = show(replay)
    line, code, traced, predicted, difference = table(page)[0]
    code = code.partition("  [")[0]
    reported = re.search(
        rf"(?m)^ +{line} +{re.escape(code)} +(\S+) +(\S+) +(\+\S+)$", str(replay).replace(",", "")
    ).groups()
    assert [float(each.replace(",", "")) for each in (traced, predicted, difference)] == pytest.approx(
        list(map(float, reported)), abs=0.5
    )
    page.click("#table tbody tr")
    expect(page.locator("#details")).to_contain_text(f"{code}line {line}")
    expect(page.locator("#choice")).to_have_js_property("selectedIndex", 1)
    expect(page.locator("#table .selected")).to_contain_text(code)


def test_the_listing_is_searched_and_leads_to_a_line(show):
    page, lines = show(triton()), TRITON.read_text().split("\n")
    barriers = [str(number) for number, line in enumerate(lines, 1) if line.split()[:1] == ["s_barrier"]]
    before = stretch(page)
    page.keyboard.press("/")
    page.keyboard.type("S_barrier")  # S and A would zoom and pan
    first = int(page.inner_text("#found").removesuffix(f" of {len(barriers)}")) - 1
    for key, step in (("Enter", 1), ("Shift+Enter", 0), ("Shift+Enter", -1)):
        page.keyboard.press(key)
        assert listed(page, "current") == ([barriers[(first + step) % len(barriers)]], "s_barrier")
    assert stretch(page) == before
    page.fill("#search", "no such (text")
    expect(page.locator("#found")).to_have_text("Not found")
    for line, found in (
        (barriers[-1], ""),
        ("99,999", "The last line is"),
        ("x", "Give a line"),
        ("1", "The next code"),
    ):
        page.fill("#go-to", "")
        page.keyboard.type(line)
        page.keyboard.press("Enter")
        assert found in page.inner_text("#found")
        if not found:
            assert listed(page, "current") == ([line], "s_barrier")
    assert page.evaluate("window.find('s_endpgm')")  # the browser's own search sees rows far off the screen


def test_the_listing_keeps_labels_marks_the_loop_and_holds_still(show):
    page, loop = show(triton()), [each["line"] for each in triton().to_dict()["lines"]]
    code = TRITON.read_text().partition("s_endpgm")[0]
    assert set(re.findall(r"(?m)^\.LBB\w+:", code)) <= set(page.text_content("#text").split())
    expect(page.locator("#rows .hot .line").first).to_have_text(str(min(loop)))
    top, (left, span) = scrolled(page), stretch(page)
    page.mouse.move(*point(page, left + 10))
    page.mouse.move(*point(page, left + span - 10), steps=12)
    assert scrolled(page) == top > 0
    page.evaluate("document.getElementById('listing').scrollTop = 0")
    expect(page.locator("#rows .hot")).to_have_count(0)
    page.click("#hot-loop")
    assert scrolled(page) == top


def test_the_panes_fit_a_small_screen_and_can_be_resized(show):
    page = show(triton())
    listing, text = page.locator("#listing").bounding_box(), page.locator("#text pre:last-child").first.bounding_box()
    assert (listing["x"] + listing["width"] - text["x"]) / 6.7 > 50  # letters of an instruction
    assert page.evaluate("timeline.view.height <= timeline.scroller.clientHeight")
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    for divider, pane, size, (right, down) in (
        ("beside-listing", "code", "width", (-200, 0)),
        ("above-table", "losses", "height", (0, -200)),
    ):
        box, before = page.locator(f"#{divider}").bounding_box(), page.locator(f"#{pane}").bounding_box()[size]
        drag(page, (box["x"] + 3, box["y"] + 3), (box["x"] + 3 + right, box["y"] + 3 + down))
        assert page.locator(f"#{pane}").bounding_box()[size] == pytest.approx(before + 200, abs=2)
    drawn(page)
    assert page.locator("#canvas").bounding_box()["width"] == pytest.approx(listing["x"] - 205, abs=20)
