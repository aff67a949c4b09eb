from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from cusim.analysis.covering_waits import NO_WAIT, covering_waits
from cusim.machine.load import with_values
from cusim.report import lanes
from cusim.report.lanes import ACTIVITIES, STATES, timeline_lanes
from cusim.timeline import State
from tests.report.small_runs import pingpong, straight

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}


def lab(colour, vision):
    rgb = np.array(list(bytes.fromhex(colour[1:]))) / 255
    linear = np.clip(vision @ np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92), 0, 1)
    xyz = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]] @ linear / [0.9505, 1, 1.089]
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def covered(lane, length, activity=None):
    cycles = np.zeros(length, bool)
    for layer in lane.layers:
        if activity in (None, layer.activity):
            for start, end in zip(layer.start, layer.end, strict=True):
                cycles[start:end] = True
    return cycles


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize(("paper", "theme"), [("#FFFFFF", "colour"), ("#16181C", "dark_colour")])
def test_colours_stay_apart_from_each_other_and_the_paper(vision, paper, theme):
    seen = [lab(colour, np.array(VISION[vision])) for colour in (paper, *(getattr(key, theme) for key in ACTIVITIES))]
    assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 15


def test_every_state_has_a_colour_and_words():
    assert set(STATES) == set(State)


def test_lanes_come_by_simd_then_lds_then_memory():
    drawn = timeline_lanes(pingpong())
    assert [(lane.group, lane.kind) for lane in drawn[:12]] == [
        (f"SIMD {simd}", kind) for simd in range(4) for kind in ("wave", "wave", "matrix")
    ]
    assert [lane.group for lane in drawn[12:]] == ["LDS"] * 3 + ["memory"] * 2


def test_a_wave_is_coloured_for_exactly_its_life():
    timeline = pingpong()
    for lane in timeline_lanes(timeline):
        if lane.kind == "wave":
            wave = timeline.waves[lane.waves[0]]
            assert np.flatnonzero(covered(lane, timeline.cycles)).tolist() == list(range(wave.begin, wave.end))


def test_the_two_waves_of_a_simd_share_out_its_matrix_pipe():
    timeline = pingpong()
    first, second, pipe = (covered(lane, timeline.cycles, lanes.MFMA) for lane in timeline_lanes(timeline)[:3])
    assert first.sum() == second.sum() == 12 * 256
    assert not (first & second).any()
    assert ((first | second) == pipe).all()


def test_a_window_cuts_the_spans():
    timeline = pingpong()
    whole, cut = timeline_lanes(timeline)[0], timeline_lanes(timeline, (1000, 1500))[0]
    expected = covered(whole, 1500, lanes.MFMA)
    expected[:1000] = False
    assert (covered(cut, 1500, lanes.MFMA) == expected).all()
    assert max(layer.end.max() for layer in cut.layers) == 1500


def test_waves_that_follow_each_other_in_a_slot_share_its_lane():
    drawn = timeline_lanes(straight(["s_nop 15"] * 8, waves=4, groups=158))
    slots = [lane for lane in drawn if lane.kind == "wave"]
    assert len(slots) <= 32
    assert sorted(wave for lane in slots for wave in lane.waves) == list(range(632))


def test_a_trace_shows_when_accesses_issue_in_place_of_the_units_it_lacks():
    timeline = pingpong()
    pipes = {name: busy for name, busy in timeline.units.items() if name.startswith("matrix")}
    lds, memory = timeline_lanes(replace(timeline, units=pipes, measured=True))[-2:]
    assert (lds.group, memory.group) == ("LDS", "memory")
    assert covered(lds, timeline.cycles)[timeline.waves[0].issue[1]]
    assert not covered(memory, timeline.cycles)[timeline.waves[0].issue[10]]


def test_a_counted_wait_covers_all_but_the_youngest():
    load, read = "global_load_dword v1, v[2:3], off", "ds_read_b32 v4, v0"
    lines = [load, load, read, "s_load_dword s4, s[0:1], 0", read, "s_waitcnt vmcnt(1) lgkmcnt(1)"]
    lines += ["s_waitcnt vmcnt(3)", load, "s_waitcnt lgkmcnt(0)", "s_waitcnt vmcnt(1)"]
    (waits,) = covering_waits(straight(lines))
    assert {row: wait for row, wait in enumerate(waits.tolist()) if wait != NO_WAIT} == {0: 5, 1: 9, 2: 5, 3: 8, 4: 8}


def test_with_a_scoreboard_a_read_is_linked_to_its_first_use():
    timeline = straight(["ds_read_b32 v4, v0", "v_mov_b32 v5, v6", "v_mov_b32 v7, v4", "v_mov_b32 v8, v4"])
    machine = with_values(timeline.machine, {"issue.scoreboard": True})
    assert covering_waits(replace(timeline, machine=machine))[0].tolist() == [2, *[NO_WAIT] * 4]
