"""Issue on one SIMD. Every count is derived by hand from the machine files."""

from dataclasses import replace

import numpy as np
import pytest

from cusim.engine.simulate import simulate
from cusim.errors import InputError
from cusim.machine.load import load_machine
from cusim.timeline import State
from cusim.workload import Segment, Wave
from tests.engine.programs import (
    ADD,
    LOAD,
    MFMA,
    PLAIN,
    READ,
    SALU,
    WIDE_MFMA,
    Loop,
    issues,
    run,
    sharing_a_simd,
    workload,
)

PACKED = "v_pk_mul_f32 v[20:21], v[22:23], v[24:25]"
EXP = "v_exp_f32_e32 v20, v21"
SCALED = "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:11], v[12:19], v[0:3], v20, v21 op_sel_hi:[0,0,0]"
LONG_ADD = "v_add3_u32 v20, v21, v22, v23"


@pytest.mark.parametrize(
    ("gpu", "lines", "expected"),
    [
        ("mi300x", [SALU, ADD, "s_waitcnt vmcnt(0)", "s_setprio 1", ADD], [0, 4, 8, 12, 16]),
        ("mi300x", [MFMA] * 3, [0, 16, 32]),
        ("mi300x", [MFMA, ADD, ADD, ADD, MFMA], [0, 4, 8, 12, 16]),
        ("mi300x", [MFMA, ADD, ADD, ADD, ADD, MFMA], [0, 4, 8, 12, 16, 20]),
        ("mi300x", [MFMA, PACKED, MFMA], [0, 24, 28]),
        ("mi300x", [EXP, ADD, EXP], [0, 16, 20]),
        ("mi300x", [MFMA, EXP, MFMA], [0, 4, 20]),
        ("mi300x", ["s_nop 3", ADD], [12, 16]),
        ("mi300x", ["s_sleep 2", ADD], [128, 132]),
        ("mi355x", [EXP, ADD], [0, 8]),
        ("mi355x", [WIDE_MFMA, ADD, ADD, WIDE_MFMA], [0, 8, 12, 16]),
        ("mi355x", [WIDE_MFMA, SALU, WIDE_MFMA, READ], [0, 4, 16, 24]),
        # The first loads its scales before it starts at 4; the second does so while it waits.
        ("mi355x", [SCALED, SCALED, SCALED], [0, 36, 68]),
    ],
)
def test_one_wave(gpu, lines, expected):
    assert issues(lines, gpu=gpu) == expected


@pytest.mark.parametrize(
    ("first", "second", "distance"),
    [
        (ADD, READ, 12),
        (ADD, LOAD, 12),
        (SALU, READ, 4),
        (SALU, LOAD, 8),
        ("s_cmp_eq_u32 s0, 0", "s_cbranch_scc1 4", 8),
        ("v_readfirstlane_b32 s0, v0", SALU, 20),
        ("v_cmp_eq_u32_e32 vcc, v0, v1", "s_cbranch_vccz 4", 20),
        (ADD, SALU, 4),
    ],
)
def test_interlocks(first, second, distance):
    wave = run([first, second]).waves[0]
    assert wave.issue.tolist() == [0, distance]
    assert wave.gap[1] == (State.INTERLOCK if distance > 4 else State.ISSUE)


def test_a_taken_branch_refetches():
    wave = run([Loop(2, ADD, "s_cbranch_scc0 65534")], values={}).waves[0]
    assert wave.issue.tolist() == [0, 4, 24, 28]
    assert wave.gap[2] == State.FETCH


def test_a_branch_target_that_straddles_a_fetch_block_waits_for_both():
    plain = workload([SALU] * 7 + [LONG_ADD, "s_branch 65533"])
    path = Segment(np.array([8, 7], np.int32), np.full(2, -1, np.int32))
    timeline = simulate(replace(plain, groups=((Wave((path,)),),)), load_machine("mi300x"))
    assert timeline.waves[0].issue.tolist() == [0, 36]


def test_a_branch_not_taken_drops_the_block_fetched_ahead():
    assert issues([ADD] * 6 + ["s_cbranch_scc1 9", ADD, ADD], values={})[-3:] == [24, 28, 44]


@pytest.mark.parametrize(("padding", "cycles"), [(0, 4), (1, 5)])
def test_misaligned_long_instructions_starve_the_buffer(padding, cycles):
    times = issues([SALU] * padding + [LONG_ADD] * 60, values={})
    assert times[-1] - times[-41] == 40 * cycles


def test_the_older_wave_wins():
    timeline = run(*sharing_a_simd([MFMA] * 2, [MFMA] * 2))
    assert timeline.waves[0].issue.tolist() == [20, 24, 40]
    assert timeline.waves[4].issue.tolist() == [20, 56, 72]
    assert timeline.waves[4].stall[1] == State.MATRIX_BUSY


def test_priority_beats_age():
    timeline = run(*sharing_a_simd(["s_setprio 0", ADD, ADD], ["s_setprio 1", ADD, ADD]))
    assert timeline.waves[4].issue.tolist()[2:] == [28, 32]
    assert timeline.waves[0].issue.tolist()[2:] == [36, 40]


def test_an_mfma_beats_an_older_valu_instruction():
    timeline = run(*sharing_a_simd([ADD], [MFMA]))
    assert (timeline.waves[4].issue[1], timeline.waves[0].issue[1]) == (24, 28)


def test_categories_issue_side_by_side_unless_the_machine_is_single_issue():
    waves = sharing_a_simd([ADD], [SALU])
    assert issues(*waves, wave=4)[1] == 24
    assert issues(*waves, wave=4, values=PLAIN | {"issue.single": True})[1] == 28


def test_a_scoreboard_waits_for_a_loaded_register_by_itself():
    lines = [READ, "v_add_f32_e32 v0, v1, v2", "v_add_f32_e32 v0, v30, v2"]
    assert issues(lines) == [0, 4, 8]
    wave = run(lines, values=PLAIN | {"issue.scoreboard": True}).waves[0]
    assert wave.issue.tolist() == [0, 4, 52]
    assert wave.gap[2] == State.WAIT_LDS


def test_an_mfma_that_the_gpu_lacks_is_refused():
    with pytest.raises(InputError, match="mi300x has no v_mfma_f32_16x16x32_bf16"):
        simulate(workload([WIDE_MFMA], target="gfx950"), load_machine("mi300x"))
