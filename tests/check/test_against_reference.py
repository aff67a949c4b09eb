"""The checker against a search of every interleaving, against itself with loops written out, and against its fixes."""

import re
from dataclasses import replace

import pytest

from cusim.checker.counters import counter_table
from cusim.checker.findings import Fault
from cusim.checker.lds_bytes import LdsBytes
from cusim.checker.lds_races import find_races
from cusim.checker.unroll import kept_length, shorten, write_out
from cusim.checker.verdict import is_clean
from cusim.checker.workgroup import order_workgroup
from cusim.machine.load import load_machine
from tests.check.programs import racing_lines, random_with_barriers, random_with_flags

MACHINE = load_machine("mi355x")


def checked_lines(program, *, whole=False):
    workload = program.workload()
    counted = counter_table(workload.code, MACHINE)
    waves = shorten(workload.groups[0], workload.accesses, counted)
    for stretch in (stretch for wave in waves for stretch in wave if whole):
        stretch.repeats, stretch.dropped_gain = stretch.segment.repeats, {}
    group = order_workgroup([write_out(wave) for wave in waves], counted)
    if any(order.stuck is not None for order in group.orders):
        return None, kept_length(waves)
    races = find_races(group, workload.accesses, LdsBytes(workload.accesses, MACHINE.lds.size), most=10**6).found
    pairs = {frozenset(group.steps[wave][at] + 1 for wave, at in (race.first, race.second)) for race in races}
    return pairs, kept_length(waves)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: random_with_barriers(seed, 3),
        lambda seed: random_with_flags(seed, 3),
        lambda seed: random_with_flags(seed, 2, consumers=2),
    ],
    ids=["barriers", "flags", "flags-two-consumers"],
)
def test_finds_exactly_the_races_that_some_timing_shows(make):
    expected = [racing_lines(make(seed)) for seed in range(80)]
    assert [checked_lines(make(seed))[0] for seed in range(80)] == expected
    assert set() in expected
    assert any(expected)


@pytest.mark.parametrize(
    "make",
    [random_with_barriers, random_with_flags, lambda seed, trips: random_with_flags(seed, trips, consumers=2)],
    ids=["barriers", "flags", "flags-two-consumers"],
)
def test_shortened_loops_lose_no_race_and_add_none(make):
    shortened = 0
    for seed in range(60):
        short, length = checked_lines(make(seed, 30))
        whole, full_length = checked_lines(make(seed, 30), whole=True)
        assert short == whole, seed
        shortened += length < full_length / 2
    assert shortened > 30


@pytest.mark.parametrize("make", [random_with_barriers, random_with_flags])
def test_work_does_not_grow_with_the_trips(make):
    for seed in range(10):
        assert checked_lines(make(seed, 10_000_000)) == checked_lines(make(seed, 1000))


def test_each_fix_cures_its_pair_and_no_looser_wait_would():
    tried = loosened = 0
    for seed in range(100):
        program = random_with_barriers(seed, 3)
        verdict = program.check()
        assert is_clean(program.workload(), MACHINE) == verdict.clean == (not racing_lines(program))
        for finding in (each for each in verdict.findings if each.edits):
            left = races_after(program, finding, finding.edits)
            assert left < races_after(program, finding, []), seed
            tried += 1
            if len(finding.edits) == 1 and (count := re.fullmatch(r"s_waitcnt \w+\((\d)\)", finding.edits[0].text)):
                looser = replace(
                    finding.edits[0], text=finding.edits[0].text.replace(f"({count[1]})", f"({int(count[1]) + 1})")
                )
                assert races_after(program, finding, [looser]) > left, seed
                loosened += 1
    assert tried > 100
    assert loosened > 50


def races_after(program, finding, edits):
    """How often the finding's instructions race with each other once the edits are made."""
    moved = {index + sum(edit.before[0] <= index for edit in edits) for index in finding.involved}
    workload = program.edited(edits).workload()
    counted = counter_table(workload.code, MACHINE)
    group = order_workgroup(
        [write_out(wave) for wave in shorten(workload.groups[0], workload.accesses, counted)], counted
    )
    races = find_races(group, workload.accesses, LdsBytes(workload.accesses, MACHINE.lds.size), most=10**6).found
    return sum({group.steps[wave][at] for wave, at in (race.first, race.second)} <= moved for race in races)


def test_applying_fixes_leads_to_a_program_that_no_timing_breaks():
    cured = 0
    for seed in range(60):
        program = random_with_barriers(seed, 2)
        for _ in range(12):
            if not (fixable := [each for each in program.check().findings if each.edits]):
                break
            program = program.edited(fixable[0].edits)
        findings = program.check().findings
        assert all(not each.edits and each.fault != Fault.BARRIER_COUNT for each in findings), seed
        if not findings:
            assert racing_lines(program) == set(), seed
            cured += 1
    assert cured > 40
