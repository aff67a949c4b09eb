"""Each rule of the checker on a program small enough to judge by eye."""

from dataclasses import replace

import pytest

from cusim import limits
from cusim.checker.findings import Span
from cusim.checker.verdict import check_workload, is_clean
from cusim.checker.waivers import Waiver, commented_waivers, parse_waiver
from cusim.errors import InputError
from cusim.machine.load import load_machine
from tests.check.programs import Program, Step, barrier, fetch, read, signal, spin, wait, write

RAW, WAR, WAW = "read-after-write", "write-after-read", "write-after-write"
USE = "v_mov_b32 v20, v2"


def test_a_finding_names_instructions_waves_and_bytes():
    (finding,) = Program([fetch(1), fetch(2), fetch(2), barrier(), read(1)], waves=4).check().findings
    assert (finding.fault, finding.first.index, finding.second.index) == (RAW, 0, 4)
    assert finding.first.waves == finding.second.waves == (0, 1, 2, 3)
    assert finding.lds == Span(1024, 1024 + 256, 256)
    assert [(edit.text, edit.before, edit.tightens) for edit in finding.edits] == [("s_waitcnt vmcnt(2)", (3,), False)]


def test_a_wait_that_is_too_loose_is_tightened():
    (finding,) = Program([fetch(0), fetch(1), wait("vmcnt(2)"), barrier(), read(0)]).check().findings
    assert [(edit.text, edit.before, edit.tightens) for edit in finding.edits] == [("s_waitcnt vmcnt(1)", (2,), True)]


def test_a_barrier_drains_no_counter():
    assert Program([write(0), barrier(), read(0)]).found() == [(RAW, "s_waitcnt lgkmcnt(0) @2")]


def test_waves_that_write_the_same_bytes_race():
    assert Program([replace(write(0), stride=0)]).found() == [(WAW,)]
    assert Program([write(0)]).found() == []


def test_accesses_that_interleave_without_sharing_a_byte_do_not_race():
    workload = Program([write(0)]).workload()
    lanes = [[[8 * lane + 4 * wave for lane in range(64)]] for wave in range(2)]
    for size, clean in ((4, True), (5, False)):
        accesses = tuple(
            replace(each, lds=each.lds * 0 + lds, size=size) for each, lds in zip(workload.accesses, lanes, strict=True)
        )
        assert is_clean(replace(workload, accesses=accesses), load_machine("mi355x")) == clean


def test_atomics_race_with_reads_but_not_with_each_other():
    add = Step("ds_add_u32 v0, v1", 0, 4)
    assert Program([add]).found() == []
    assert [found[0] for found in Program([add, read(0)]).found()] == [RAW]


def test_own_lds_instructions_keep_their_order_but_own_loads_to_lds_do_not():
    assert Program([write(0), read(0), write(0), wait("lgkmcnt(0)"), fetch(0), fetch(0)], waves=1).found() == []
    assert Program([fetch(0), fetch(1), read(0)], waves=1).found() == [(RAW, "s_waitcnt vmcnt(1) @3")]
    assert Program([read(0), fetch(0)], waves=1).found() == [(WAR, "s_waitcnt lgkmcnt(0) @2")]
    assert Program([write(0), fetch(0)], waves=1).found() == [(WAW, "s_waitcnt lgkmcnt(0) @2")]


def test_a_race_between_trips_is_found_once():
    program = Program([], [write(0), wait("lgkmcnt(0)"), barrier(), read(0), wait("lgkmcnt(0)")], trips=1000)
    assert program.found() == [(WAR, "s_barrier @1")]
    assert replace(program, trips=1).found() == []


def test_a_slow_wait_is_followed_until_it_covers_the_prologue():
    def program(trips):
        return Program([fetch(0)], [fetch(1), wait("vmcnt(40)"), barrier()], [read(0)], trips)

    assert program(40).found() == program(4000).found() == []
    assert [found[0] for found in program(39).found()] == [RAW]


@pytest.mark.parametrize(
    ("steps", "fix"),
    [
        (["global_load_dword v2, v0, s[0:1]", "global_store_dword v0, v1, s[0:1]", USE], "vmcnt(1) @3"),
        ([read(0), read(0, into=3), "s_waitcnt lgkmcnt(2)", USE], "lgkmcnt(1) @3"),
        ([read(0), "s_load_dword s4, s[0:1], 0", "s_waitcnt lgkmcnt(1)", USE], "lgkmcnt(0) @3"),
        (["s_load_dword s4, s[0:1], 0", read(0), "s_waitcnt lgkmcnt(1)", "s_mov_b32 s5, s4"], "lgkmcnt(0) @3"),
        (["flat_load_dword v2, v[0:1]", "s_waitcnt vmcnt(0)", USE], "vmcnt(0) lgkmcnt(0) @2"),
        ([read(0), "v_mov_b32 v2, 0"], "lgkmcnt(0) @2"),
        ([read(0), "global_load_dword v2, v0, s[0:1]"], "lgkmcnt(0) @2"),
        ([read(0), read(0, into=3), USE, "v_mov_b32 v21, v3"], "lgkmcnt(0) @3"),
        ([read(0), *[read(0, into=3)] * 14, USE], "lgkmcnt(14) @16"),
    ],
)
def test_a_register_used_before_its_wait(steps, fix):
    program = Program(steps)
    assert program.found() == [("register", f"s_waitcnt {fix}")]
    assert program.edited(program.check().findings[0].edits).check().clean


def test_loads_of_one_queue_may_share_a_register():
    halves = ["global_load_short_d16 v2, v0, s[0:1]", "global_load_short_d16_hi v2, v1, s[0:1]"]
    assert Program([read(0), read(0), wait("lgkmcnt(0)"), *halves, wait("vmcnt(0)"), USE]).check().clean


def test_a_scoreboard_needs_waits_only_for_copies():
    assert Program([write(0), barrier(), read(0), USE, barrier(), fetch(0)], gpu="h100").check().clean
    assert Program([fetch(0), barrier(), read(0)], gpu="h100").found() == [(RAW, "s_waitcnt vmcnt(0) @2")]


def test_waves_must_agree_on_the_number_of_barriers():
    (finding,) = Program([barrier(only=[1])], [barrier()], trips=500).check().findings
    assert finding.fault == "barrier-count"
    assert "501 in wave 1; 500 in wave 0" in finding.cause
    assert "Give wave 0 1 more barrier" in finding.advice
    assert Program([barrier(only=[1])], [barrier()], [barrier(only=[0])], trips=500).check().clean


def test_a_flag_orders_only_what_its_wave_has_waited_for():
    def program(*waits):
        return Program([write(0, only=[0]), *waits, signal(0, only=[0]), spin(0, 1, only=[1]), read(0, only=[1])])

    assert program().found() == [(RAW, "s_waitcnt lgkmcnt(0) @2")]
    assert program(wait("lgkmcnt(0)")).check().clean


def test_a_counter_orders_a_wave_only_if_it_cannot_be_reached_without_it():
    def program(count):
        producers = [fetch(0, only=[0, 1]), wait("vmcnt(0)"), signal(0, only=[0, 1])]
        return Program([*producers, spin(0, count, only=[2]), read(0, only=[2])], waves=3)

    assert program(2).check().clean
    assert [found[0] for found in program(1).found()] == [RAW]
    assert program(3).found() == [("deadlock",)]


def test_flags_that_are_set_and_reset_order_both_ways():
    producer = [spin(0, 0, until="=="), fetch(0), wait("vmcnt(0)"), signal(0, "set", 1)]
    consumer = [spin(0, 1, until="=="), read(0), wait("lgkmcnt(0)"), signal(0, "set", 0)]
    loop = [replace(step, only=[0]) for step in producer] + [replace(step, only=[1]) for step in consumer]
    assert Program([], loop, trips=1000).check().clean
    assert WAR in [found[0] for found in Program([], loop[1:], trips=1000).found()]


def test_flags_must_be_cleared_before_a_barrier():
    clear = Step("ds_write_b32 v0, v1", signal(0).start, 8, only=[0])
    rest = [signal(0), spin(0, 2)]
    assert Program([clear, wait("lgkmcnt(0)"), barrier(), *rest]).check().clean
    assert not Program([clear, wait("lgkmcnt(0)"), *rest]).check().clean


@pytest.mark.parametrize(
    "steps",
    [["ds_read_b32 v2, v0"], ["s_mov_b64 s[0:1], src_shared_base", "flat_store_dword v[0:1], v2"]],
)
def test_an_unknown_address_never_passes_as_clean(steps):
    assert Program(steps).found() == [("unchecked",)]
    assert not is_clean(Program(steps).workload(), load_machine("mi355x"))
    waived = Program(steps).check(waive=[parse_waiver("unchecked")])
    assert not waived.findings
    assert not waived.clean


def test_stand_in_addresses_count_as_unknown():
    workload = Program([read(0)]).workload()
    workload = replace(workload, accesses=tuple(replace(each, exact=False) for each in workload.accesses))
    assert [each.fault for each in check_workload(workload, load_machine("mi355x")).findings] == ["unchecked"]


def test_a_search_that_stops_early_says_so(monkeypatch):
    monkeypatch.setattr(limits, "CHECKED_PAIRS", 1)
    assert Program([write(0), write(1), write(2)]).found() == [("unchecked",)]


def test_a_waiver_for_one_line_hides_nothing_on_another():
    program = Program([fetch(0), fetch(1), barrier(), read(0), read(1)])
    assert program.found() == [(RAW, "s_waitcnt vmcnt(0) @3")]
    assert program.found(waive=[parse_waiver("5")]) == [(RAW, "s_waitcnt vmcnt(1) @3")]
    assert program.found(waive=[parse_waiver(RAW)]) == []
    verdict = program.check(waive=[parse_waiver(f"{WAR}:5")])
    assert len(verdict.findings) == 1
    assert "write-after-read:5" in verdict.notes[0]


def test_waivers_in_comments():
    text = (
        "ds_read_b32 v0, v0 ; cusim: waive read-after-write, register: the tile is constant\n"
        "// cusim: waive\n\n.loc 1 2 3\n.LBB0_1:\ns_barrier\n"
        '"barrier",  # cusim: waive barrier-count (as published)\n'
    )
    expected = [Waiver(RAW, 1), Waiver("register", 1), Waiver(None, 6), Waiver("barrier-count", 7)]
    assert list(commented_waivers(text, "k.s")) == expected


@pytest.mark.parametrize("text", ["", "raw", "register:", "register:x", "0", "read-after-wirte"])
def test_a_bad_waiver_is_an_error(text):
    with pytest.raises(InputError, match="waive"):
        parse_waiver(text)


@pytest.mark.parametrize(("load", "most"), [("ds_swizzle_b32 v{}, v0", 15), ("global_load_dword v{}, v0, s[0:1]", 63)])
def test_a_full_counter_retires_its_oldest_access(load, most):
    def program(younger):
        return Program([load.format(2), *[load.format(3)] * younger, USE])

    assert program(most).check().clean
    assert [found[0] for found in program(most - 1).found()] == ["register"]


def test_one_missing_wait_is_one_finding():
    program = Program([fetch(0), fetch(1), fetch(2), barrier(), read(0), barrier(), read(1)])
    assert program.found() == [(RAW, "s_waitcnt vmcnt(1) @4")]


def test_a_tightened_wait_keeps_its_other_count():
    program = Program([fetch(0), wait("vmcnt(1) lgkmcnt(3)"), barrier(), read(0)])
    assert program.found() == [(RAW, "s_waitcnt vmcnt(0) lgkmcnt(3) @2")]


def test_a_barrier_that_one_role_lacks_is_put_where_it_orders_the_race():
    program = Program([write(0, only=[0]), wait("lgkmcnt(0)"), barrier(only=[0]), read(0, only=[1])])
    assert program.found() == [("barrier-count",), (RAW, "s_barrier @4")]
