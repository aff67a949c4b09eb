"""Paths and addresses from assembly, with values that may be unknown."""

import random
from dataclasses import replace

import numpy as np
import pytest

import cusim
from cusim import limits
from cusim.emulator.paths.traced import with_addresses
from cusim.emulator.paths.walk import Walk
from cusim.errors import InputError
from cusim.workload import NO_ACCESS, Segment
from tests.emulator.programs import accesses_of, lines, workload

LANE = np.arange(64)
MFMA = "v_mfma_f32_16x16x16_f16 a[0:3], v[20:21], v[22:23], a[0:3]"
ARGUMENT = "s_load_dword s9, s[0:1], 8 | s_waitcnt lgkmcnt(0)"
DATA = "s_load_dwordx2 s[4:5], s[0:1], 0 | s_waitcnt lgkmcnt(0) | s_load_dword s9, s[4:5], 0 | s_waitcnt lgkmcnt(0)"


def looped(body, trips, *, before="", step=1):
    """A whole kernel, in whose loop s8 counts up to `trips`."""
    return f"""
        v_lshlrev_b32 v1, 2, v0 | s_mov_b32 s8, 0
        {before}
        loop:
        {body}
        s_add_i32 s8, s8, {step} | s_cmp_lt_i32 s8, {trips} | s_cbranch_scc1 loop
        s_endpgm
    """


def trips_of(found, wave=0):
    member = found.groups[0][wave]
    return int((member.expand().steps == member.head).sum())


@pytest.mark.parametrize(("shift", "cycles"), [(4, 16), (5, 32)])
def test_four_waves_of_ds_read_b128_pay_for_conflicts_from_addresses_alone(shift, cycles, tmp_path):
    reads = " | ".join(f"ds_read_b128 v[{4 * n}:{4 * n + 3}], v1" for n in range(1, 33))
    text = looped(f"{reads} | s_waitcnt lgkmcnt(14)", 40, before=f"v_lshlrev_b32 v1, {shift}, v0")
    (tmp_path / "reads.s").write_text("\n".join(lines(text)))
    report = cusim.run(tmp_path / "reads.s", waves=4, memory="l2").to_dict()
    assert report["cycles_per_iteration"] / 32 == pytest.approx(cycles, rel=0.01)
    assert [conflict["degree"] for conflict in report["bank_conflicts"]] == [2] * 32 * (shift == 5)


def test_a_loop_stays_a_loop_with_the_period_of_its_addresses():
    found = workload(looped("ds_read_b32 v2, v1 | v_xor_b32 v1, 0x1000, v1", 1001), waves=2)
    wave = found.groups[0][1]
    assert max(segment.repeats for segment in wave.segments) == 499
    assert sum(len(segment.steps) for segment in wave.segments) < 30
    assert [access.lds[0, 0] for access in accesses_of(found, "ds_read_b32", 1)] == [256, 4352] * 500 + [256]
    assert found.resources.lds_bytes == 4096 + 512


def test_a_late_change_of_address_is_not_extrapolated_away():
    body = "s_cmp_eq_u32 s8, 77 | s_cselect_b32 s10, 64, 0 | v_add_u32 v2, s10, v1 | ds_read_b32 v3, v2"
    firsts = [access.lds[0, 0] for access in accesses_of(workload(looped(body, 100), waves=1), "ds_read_b32")]
    assert firsts == [0] * 77 + [64] + [0] * 22


@pytest.mark.parametrize("seed", range(12))
def test_replaying_legs_gives_what_walking_them_does(seed, monkeypatch):
    choose = random.Random(seed)
    pieces = [
        "v_xor_b32 v1, 0x400, v1",
        "s_and_b32 s10, s8, 3 | v_lshl_add_u32 v2, s10, 8, v1",
        "s_lshr_b32 s10, s8, 4 | v_lshl_add_u32 v2, s10, 2, v1",
        "ds_read_b32 v2, v1",
        "ds_write_b32 v2, v0 | v_mov_b32 v2, v1",
        "s_bitcmp1_b32 s8, 1 | s_cbranch_scc1 skip{0} | ds_write_b32 v1, v0 | v_mov_b32 v2, v1 | skip{0}:",
        "s_and_b32 s10, s8, 8 | v_cmp_le_u32 vcc, s10, v0 | s_and_saveexec_b64 s[12:13], vcc | v_mov_b32 v2, 8"
        " | ds_read_b32 v3, v2 | s_or_b64 exec, exec, s[12:13]",
        "s_mov_b32 s11, 3 | inner{0}: | ds_read_b32 v3, v2 | s_sub_u32 s11, s11, 1 | s_cbranch_scc0 inner{0}",
        "scratch_store_dword off, v1, off | v_mov_b32 v1, 0 | scratch_load_dword v1, off, off",
    ]
    text = looped("\n".join(choose.choice(pieces).format(n) for n in range(8)), 40)

    def written_out():
        found = workload(text, waves=1)
        path = found.groups[0][0].expand()
        touched = [found.accesses[number].lds if number >= 0 else None for number in path.accesses]
        return path.steps.tolist(), [None if lds is None else lds.tolist() for lds in touched]

    replayed = written_out()
    monkeypatch.setattr(Walk, "replay", lambda *_: None)
    assert replayed == written_out()


@pytest.mark.parametrize(
    ("before", "step", "trips", "said"),
    [
        (ARGUMENT, 32, 128, "the argument at byte 8 is 4096 (--arg @8=N). The hot loop then runs 128 times"),
        (ARGUMENT, 1, 64, "the argument at byte 8 is 64"),
        (DATA, 1, 64, "runs 64 times"),
    ],
)
def test_an_unknown_trip_count_is_assumed_and_said(before, step, trips, said):
    found = workload(looped(MFMA, "s9", before=before, step=step), waves=1)
    assert trips_of(found) == trips
    assert said in " ".join(found.assumptions)


def test_a_given_argument_needs_no_assumption():
    found = workload(looped(MFMA, "s9", before=ARGUMENT), waves=1, args={"@8": 5})
    assert trips_of(found) == 5
    assert "--arg" not in " ".join(found.assumptions)


def test_an_unknown_branch_goes_where_the_work_is():
    found = workload(looped(MFMA, 10, before=f"{DATA} | s_cmp_eq_u32 s9, 0 | s_cbranch_scc1 loop | s_endpgm"), waves=1)
    assert trips_of(found) == 10
    assert "is taken" in " ".join(found.assumptions)


def test_addresses_from_data_are_unknown_and_those_from_arguments_inexact():
    text = "{} | v_lshl_add_u32 v1, v0, 2, s9 | ds_read_b32 v2, v1 | s_endpgm"
    assert accesses_of(workload(text.format(DATA), waves=1), "ds_read_b32") == [None]
    (guessed,) = accesses_of(workload(text.format(ARGUMENT), waves=1), "ds_read_b32")
    (given,) = accesses_of(workload(text.format(ARGUMENT), waves=1, args={"@8": 16}), "ds_read_b32")
    assert (guessed.exact, given.exact) == (False, True)
    np.testing.assert_array_equal(np.diff(guessed.lds[0]), 4)
    np.testing.assert_array_equal(given.lds[0], 16 + 4 * LANE)


@pytest.mark.parametrize("before", [DATA, ARGUMENT])
def test_what_a_register_lacks_is_kept_by_lane(before):
    text = f"""
        {before} | v_mov_b32 v1, s9 | s_mov_b64 exec, 3 | v_lshlrev_b32 v1, 2, v0 | ds_write_b32 v1, v0
        s_mov_b64 exec, 7 | ds_write_b32 v1, v0 | s_endpgm
    """
    inside, beyond = accesses_of(workload(text, waves=1), "ds_write_b32")
    assert inside.exact
    assert inside.lds[0].tolist() == [0, 4] + [-1] * 62
    assert beyond is None or not beyond.exact


def test_spilled_addresses_are_followed():
    text = f"""
        {ARGUMENT} | v_writelane_b32 v5, s9, 0 | v_writelane_b32 v5, 48, 1 | v_readlane_b32 s10, v5, 1
        v_lshl_add_u32 v1, v0, 2, s10 | scratch_store_dword off, v1, off offset:8
        scratch_load_dword v2, off, off offset:8 | ds_read_b32 v3, v2 | s_endpgm
    """
    (access,) = accesses_of(workload(text, waves=1), "ds_read_b32")
    assert access.exact
    np.testing.assert_array_equal(access.lds[0], 48 + 4 * LANE)


@pytest.mark.parametrize("pasted", [f"loop: | ds_read_b64 v[20:21], v0 | {MFMA} | s_cbranch_scc1 loop", MFMA])
def test_a_pasted_loop_runs_with_nothing_known(pasted):
    found = workload(pasted)
    assert trips_of(found) == 64
    assert not found.accesses


def test_the_stagger_gives_roles_and_the_size_of_the_workgroup():
    stagger = "v_readfirstlane_b32 s9, v0 | s_cmpk_lt_u32 s9, 0x100 | s_cbranch_scc1 loop | s_barrier"
    found = workload(looped(f"{MFMA} | s_barrier", 10, before=stagger))
    assert [wave.role for wave in found.waves()] == ["leader"] * 4 + ["follower"] * 4


@pytest.mark.parametrize(
    ("test", "until", "first"),
    [
        ("v_cmp_gt_i32 vcc, s8, v3 | s_cbranch_vccnz spin", ">=", 0),
        ("v_cmp_gt_u32 vcc, s8, v3 | s_cbranch_vccnz spin", ">=", 0),
        ("v_readfirstlane_b32 s10, v3 | s_add_i32 s11, s8, 5 | s_cmp_le_i32 s10, s11 | s_cbranch_scc1 spin", ">=", 6),
        ("v_cmp_eq_u32 vcc, s8, v3 | s_cbranch_vccz spin", "==", 0),
        ("v_cmp_eq_u32 vcc, s8, v3 | s_cbranch_vccnz spin", "!=", 0),
    ],
)
def test_a_spin_becomes_one_poll_whose_value_strides(test, until, first):
    body = f"ds_add_u32 v2, v0 | ds_write_b32 v2, v2 offset:4 | spin: | ds_read_b32 v3, v2 | s_waitcnt 0 | {test}"
    found = workload(looped(body, 60, before="v_mov_b32 v2, 32", step=2), waves=1)
    polls = [access.poll for access in accesses_of(found, "ds_read_b32")]
    assert len(polls) == 30
    assert (polls[0].address, polls[0].until, polls[0].value) == (32, until, first)
    assert (polls[15].stride, found.code[polls[15].retry[-1]].opcode[:9]) == (2, "s_cbranch")
    assert polls[-1].value == first + 58
    assert {access.signal.value for access in accesses_of(found, "ds_add_u32")} == {sum(range(64))}
    assert not any(access.signal for access in accesses_of(found, "ds_write_b32"))


def test_an_endless_loop_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "EMULATED_TRIPS", 2000)
    with pytest.raises(InputError, match=r"test\.s:2: .*limit of 2,000 trips"):
        workload("again: | s_nop 0 | s_branch again | s_endpgm")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"waves": 17}, "1 to 16 waves"),
        ({"lds": -1}, "cannot be -1 bytes"),
        ({"args": {"k": 1}}, "no argument 'k'"),
        ({"args": {"@4096": 1}}, "past the end"),
        ({"args": {"@0": 1 << 32}}, "does not fit"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        workload("s_endpgm", **options)


def test_a_recorded_path_gets_the_same_addresses_whatever_order_its_waves_came_in():
    found = workload(looped("ds_read_b32 v2, v1 | v_xor_b32 v1, 0x1000, v1", 50), waves=4)
    steps = found.groups[0][0].expand().steps
    bare = (Segment(steps, np.full_like(steps, NO_ACCESS)),)
    group = tuple(replace(found.groups[0][0], segments=bare, place=(simd, 0)) for simd in range(4))
    traced = with_addresses(replace(found, groups=(group, group), accesses=())).workload_of(0)
    for position, number in enumerate((0, 2, 1, 3)):
        ours, theirs = accesses_of(traced, "ds_read_b32", position), accesses_of(found, "ds_read_b32", number)
        np.testing.assert_array_equal([access.lds for access in ours], [access.lds for access in theirs])
        assert traced.groups[0][position].segments is traced.groups[1][position].segments
