"""What advice must not offer, or not without a warning."""

import itertools

import numpy as np
import pytest

import cusim
from cusim.checker.verdict import is_clean
from cusim.isa.decode import decode
from cusim.isa.instruction import Kind
from cusim.machine.load import load_machine
from cusim.optimize.advice.editable import open_editable
from cusim.optimize.advice.edits import Edit, Proposal, Topic
from cusim.optimize.advice.kernel import KernelSubject
from cusim.optimize.advice.packed import unpacked
from cusim.optimize.advice.safety import SafetyCheck
from cusim.optimize.advice.trials import Timing, Trials
from cusim.predict.options import Options
from cusim.workload.launch import Launch
from tests.emulator.programs import execute, workload
from tests.optimize.advice.planted import ALONE, ASSEMBLY, edited, line_of, write


def advice_on(tmp_path, waive=(), **holes):
    path = write(tmp_path / "kernel.s", ASSEMBLY, **holes)
    return path, cusim.advise(path, memory="l2", waive=waive, **ALONE)


def test_a_barrier_that_is_needed_is_not_offered_though_it_costs(tmp_path):
    _, advice = advice_on(tmp_path)
    found = advice.to_dict()
    assert found["free"]["barriers"] < 0.95 * found["cycles"]
    assert "barrier" not in {each["type"] for each in found["changes"] + found["unverified"] + found["no_gain"]}


UNKNOWN_ADDRESS = "global_load_dword v2, v3, s[4:5]\ns_waitcnt vmcnt(0)"


@pytest.mark.parametrize(
    ("holes", "waive", "doubt"),
    [
        ({"set_up": UNKNOWN_ADDRESS}, (), "LDS addresses are unknown"),
        ({"set_up": UNKNOWN_ADDRESS}, "unchecked", "LDS addresses are unknown"),
        ({"after_fetch": "global_store_dword v3, v0, s[4:5]"}, (), "global memory"),
        (
            {"after_fetch": "ds_write_b32 v41, v0 offset:20000", "set_up": "v_mov_b32 v41, 0"},
            "write-after-write",
            "no known fix",
        ),
    ],
    ids=["unchecked", "unchecked-waived", "store", "waived-race"],
)
def test_what_the_checker_cannot_vouch_for_is_set_apart(tmp_path, holes, waive, doubt):
    path, advice = advice_on(tmp_path, waive, after_read="s_barrier", **holes)
    found = advice.to_dict()
    assert not {"wait", "barrier"} & {each["type"] for each in found["changes"] + found["no_gain"]}
    assert [line_of(path, "s_barrier", 1)] in [each["lines"] for each in found["unverified"]]
    assert doubt in " ".join(found["doubts"])
    assert "NOT VERIFIED" in str(advice)


def test_a_waiver_does_not_let_a_new_race_through(tmp_path):
    path, advice = advice_on(tmp_path, ["read-after-write", "write-after-read", "register"])
    found = advice.to_dict()
    assert all(line_of(path, "s_barrier") not in each["lines"] for each in found["changes"] + found["unverified"])


def test_a_kernel_with_a_fault_gets_the_changes_that_add_none_after_it(tmp_path):
    path, advice = advice_on(tmp_path, after_fetch="v_mov_b32 v40, v4", after_read="s_barrier")
    (fault,) = advice.to_dict()["faults"]
    assert (advice.findings, fault["type"]) == (1, "register")
    assert (advice.changes[0]["type"], advice.changes[0]["lines"]) == ("barrier", [line_of(path, "s_barrier", 1)])
    assert str(advice).index("v_mov_b32 v40, v4") < str(advice).index("Best change")
    advice.write(tmp_path / "faster.s")
    assert [each["type"] for each in cusim.check(tmp_path / "faster.s", **ALONE).findings] == ["register"]


def test_a_wait_that_only_another_launch_needs_is_kept(tmp_path):
    use = "s_cmp_eq_u32 s9, 77\ns_cbranch_scc0 past\nv_mov_b32 v40, v4\npast:"
    holes = {"set_up": "s_load_dword s9, s[0:1], 8\ns_waitcnt lgkmcnt(0)", "after_fetch": f"s_waitcnt vmcnt(0)\n{use}"}
    path = write(tmp_path / "kernel.s", ASSEMBLY, **holes)
    assert line_of(path, "v_mov_b32 v40") not in {each["line"] for each in cusim.run(path, **ALONE).to_dict()["lines"]}
    advice = cusim.advise(path, memory=900, **ALONE).to_dict()
    assert all(cusim.check(edited(path, change), **ALONE).clean for change in advice["changes"] + advice["no_gain"])


def subject_of(found):
    return KernelSubject(found, Launch.without_grid(found, ()))


@pytest.mark.parametrize("between", ["", "s_nop 0 |"])
def test_a_wait_that_is_already_too_loose_is_not_dropped_for_that(between):
    # The wait lets the last load stay in flight. Without it all would, which is the same finding and a worse fault.
    found = workload(
        f"""
        s_mov_b32 s8, 9 | loop: | global_load_dword v4, v[2:3], off | s_waitcnt vmcnt(1) | {between} v_mov_b32 v5, v4
        s_sub_u32 s8, s8, 1 | s_cmp_lg_u32 s8, 0 | s_cbranch_scc1 loop | s_endpgm
        """
    )
    subject = subject_of(found)
    (wait,) = (spot for spot in subject.original.origins if spot.kind == Kind.WAIT)
    safety, dropped = SafetyCheck(subject.original, load_machine("mi355x")), subject.apply((Edit("delete", wait),))
    assert safety.missing_waits(dropped) == []
    assert not safety.accepts(dropped)


def test_a_change_that_swaps_a_write_and_a_read_is_refused_though_it_is_no_race():
    found = workload(
        """
        v_readfirstlane_b32 s0, v0 | v_mov_b32 v1, 0 | s_cmp_eq_u32 s0, 0 | s_cbranch_scc0 reader
        s_barrier | ds_write_b32 v1, v1 | s_waitcnt lgkmcnt(0) | s_barrier | s_barrier | s_endpgm
        reader:
        s_barrier | s_barrier | ds_read_b32 v2, v1 | s_waitcnt lgkmcnt(0) | s_barrier | s_endpgm
        """,
        waves=2,
    )
    subject, machine = subject_of(found), load_machine("mi355x")
    barriers = [spot for spot in subject.original.origins if spot.kind == Kind.BARRIER]
    safety = SafetyCheck(subject.original, machine)

    def without(*numbers):
        return subject.apply(tuple(Edit("delete", barriers[number]) for number in numbers))

    assert is_clean(without(1, 2, 3, 4).workload, machine)
    assert not safety.accepts(without(1, 2, 3, 4))
    assert safety.accepts(without(0, 3))


def test_an_instruction_that_serves_as_a_wait_state_is_not_deleted():
    code = "v_exp_f32 v1, v0 | s_barrier | v_add_f32 v1, v1, v1 | s_barrier | v_add_f32 v1, v1, v1 | s_endpgm"
    subject = subject_of(workload(code))
    near, far = (spot for spot in subject.original.origins if spot.kind == Kind.BARRIER)
    assert [edit.action for edit in subject.removals(near)] == ["replace"]
    assert subject.removals(far)[0].action == "delete"


@pytest.mark.parametrize(
    ("savings", "whole", "real"),
    [
        ([100, 104, 97], 0.1, True),
        ([30, 14, 22, 35, 18, 25, 20, 28], 0.02, True),
        ([40, -25, 31, -10, 22, 35, -18, 12], 0.01, False),  # lucky with the first seed
        ([3, 3, 3], 0.003, False),
        ([100, 104, 97], 0.0, False),  # one workgroup gains what another loses
    ],
)
def test_a_gain_has_to_stand_out_from_the_noise(tmp_path, monkeypatch, savings, whole, real):
    opened = open_editable(write(tmp_path / "kernel.s", ASSEMBLY), Options(**ALONE))
    trials = Trials(opened.subject, opened.machine, opened.options)

    def timing(change, seed):
        return Timing(1000 - savings[seed], round(50_000 * (1 - whole))) if change.edits else Timing(1000, 50_000)

    monkeypatch.setattr(trials, "_unit_timings", timing)
    gain = trials.gain([Proposal(Topic.WAIT, "drop", (), (Edit("delete", opened.subject.original.origins[0]),))])
    assert (gain.real, gain.saved) == (real, savings[0])


def test_unpacked_instructions_compute_the_same():
    values = np.random.default_rng(0).normal(size=(6, 64)).astype(np.float32).view(np.uint32)
    registers = {f"v{2 + n}": row for n, row in enumerate(values)} | {"s2": values[0, 0], "s3": values[1, 1]}
    forms = ["v_pk_add_f32 {}, {}, v[4:5]", "v_pk_mul_f32 {}, v[4:5], {}", "v_pk_fma_f32 {}, {}, v[4:5], v[6:7]"]
    refused = done = 0
    for form, to, source, low, high, more in itertools.product(
        [*forms, "v_pk_mov_b32 {}, {}, v[4:5]"],
        ["v[2:3]", "v[4:5]"],
        ["v[2:3]", "s[2:3]", "2.0", "0"],
        ["0,0", "1,0", "0,1"],
        ["1,1", "0,1", "1,0"],
        ["", "neg_lo:[1,0{0}] neg_hi:[0,1{0}]"],
    ):
        third = ",0" * ("fma" in form)
        text = f"{form.format(to, source)} op_sel:[{low}{third}] op_sel_hi:[{high}{third}] "
        text += more.format(third) * ("mov" not in form)
        if plain := unpacked(decode(text, "gfx950")):
            assert np.array_equal(execute(text, **registers).v[:8], execute("\n".join(plain), **registers).v[:8]), text
        refused, done = refused + (not plain), done + bool(plain)
    assert done > 2 * refused > 0
    assert unpacked(decode("v_pk_mul_f32 v[2:3], v[2:3], v[4:5] op_sel:[1,0] op_sel_hi:[0,1]", "gfx950")) == ()


# The long path has a wait of its own before the use, and the short one relies on the first.
TWO_PATHS = """.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
    s_load_dwordx4 s[4:7], s[0:1], 0
    s_mov_b32 s8, 12
    s_waitcnt lgkmcnt(0)
loop:
    global_load_dword v4, v0, s[4:5]
    s_waitcnt vmcnt(0)
    s_cmp_eq_u32 s6, 77
    s_cbranch_scc1 use
.rept 60
    v_add_f32 v6, v6, v7
.endr
    s_waitcnt vmcnt(0)
use:
    v_add_f32 v5, v5, v4
    s_sub_u32 s8, s8, 1
    s_cmp_lg_u32 s8, 0
    s_cbranch_scc1 loop
    s_endpgm
"""


def test_a_change_that_only_a_short_path_forbids_gives_way_to_one_that_is_safe_on_all(tmp_path):
    path = write(tmp_path / "kernel.s", TWO_PATHS)
    editable = open_editable(path, Options(memory="l2", **ALONE))
    trials = Trials(editable.subject, editable.machine, editable.options)
    wait = next(spot for spot in editable.subject.original.origins if spot.text == "s_waitcnt vmcnt(0)")
    drop = (Edit("delete", wait),)
    assert (trials.seems_safe(drop), trials.is_safe(drop), trials.seems_safe(drop)) == (True, False, False)
    assert not trials.seems_safe((Edit("replace", wait, ("s_nop 0",)),))
    found = cusim.advise(path, memory="l2", **ALONE).to_dict()
    assert [each["change"].split()[0] for each in found["changes"] if each["type"] == "wait"] == ["move"]
    assert all(cusim.check(edited(path, each), **ALONE).clean for each in found["changes"] + found["no_gain"])


def test_a_barrier_that_only_an_unwalked_route_needs_stays(tmp_path):
    # Each `if` is walked both ways. The race needs the first taken and the second not.
    text = """.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
        s_load_dwordx2 s[6:7], s[0:1], 0 | v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 256, v1 | s_waitcnt lgkmcnt(0)
        s_cmp_eq_u32 s6, 77 | s_cbranch_scc0 one | ds_write_b32 v1, v0 | s_waitcnt lgkmcnt(0) | one: | s_barrier
        s_cmp_eq_u32 s7, 55 | s_cbranch_scc1 two | s_barrier | two: | ds_read_b32 v3, v2 | s_waitcnt lgkmcnt(0)
        global_store_dword v1, v3, s[0:1] | s_endpgm"""
    editable = open_editable(write(tmp_path / "kernel.s", text.replace("|", "\n")), Options(memory="l2", **ALONE))
    trials = Trials(editable.subject, editable.machine, editable.options)
    barriers = (spot for spot in editable.subject.original.origins if spot.kind == Kind.BARRIER)
    assert [trials.is_safe((Edit("delete", spot),)) for spot in barriers] == [False, True]
