"""The built-in scenarios, lowered: their code, their races, and their cycles against published ones."""

from pathlib import Path

import numpy as np
import pytest

from cusim.analysis.summary import summarize
from cusim.checker.verdict import check_workload
from cusim.engine.simulate import simulate
from cusim.isa.instruction import Kind
from cusim.machine.banks import bank_cycles
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import builtin_scenarios, load_scenario
from tests.schedule.running import on_a_unit, planned

FOUR = ["pingpong", "lockstep", "interleave", "producer-consumer"]
EVERYWHERE = [(name, None) for name in builtin_scenarios()] + [(n, g) for n in FOUR for g in ("mi300x", "h100")]


def summary(name, **overrides):
    made = planned(name, **overrides)
    return summarize(simulate(on_a_unit(lower(made), made.machine), made.machine, "l2"))


def cycles(name, **overrides):
    return summary(name, **overrides).loop.cycles_per_iteration


def conflict_cycles(made):
    workload = lower(made)
    steps = {
        (workload.code[step].form, access)
        for wave in workload.waves()
        for segment in wave.segments
        for step, access in zip(segment.steps, segment.accesses, strict=True)
        if workload.code[step].kind in (Kind.LDS_READ, Kind.LDS_WRITE)
    }
    costs = (
        bank_cycles(made.machine.lds, form, workload.accesses[n].lds, workload.accesses[n].size) for form, n in steps
    )
    return sum(taken - least for taken, least in costs)


@pytest.mark.parametrize(("name", "gpu"), EVERYWHERE)
def test_it_checks_clean_and_has_no_bank_conflicts(name, gpu):
    made = planned(name, gpu)
    assert check_workload(lower(made), made.machine).clean
    assert conflict_cycles(made) == 0


def test_without_the_swizzle_there_are_conflicts():
    assert conflict_cycles(planned("pingpong", swizzle=False)) > 0


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("published").glob("*.toml")), ids=lambda p: p.stem)
def test_the_published_forms_race(path):
    made = planned(path)
    assert check_workload(lower(made), made.machine).findings


@pytest.mark.parametrize("steps", [1, 2, 7, 1280])
def test_a_path_has_every_k_step_and_stays_a_loop(steps):
    workload = lower(planned("pingpong", k=64 * steps))
    is_mfma = np.array([instruction.kind == Kind.MFMA for instruction in workload.code])
    for wave in workload.waves():
        assert is_mfma[wave.expand().steps].sum() == 64 * steps
        assert sum(len(segment.steps) for segment in wave.segments) < 1200


def test_only_the_later_waves_take_the_stagger():
    workload = lower(planned("pingpong"))
    barriers = [
        [workload.code[i].kind for i in wave.segments[0].steps].count(Kind.BARRIER) for wave in workload.waves()
    ]
    assert barriers == [2] * 4 + [3] * 4


def test_instructions_carry_their_step_and_line():
    workload = lower(planned("interleave"))
    lines = Path(workload.file).read_text().splitlines()
    work = [each for each in workload.code if each.kind in (Kind.MFMA, Kind.LDS_READ, Kind.LOAD_LDS, Kind.BARRIER)]
    assert work
    assert all(instruction.source in lines[instruction.line - 1] for instruction in work)


def test_pingpong_fills_the_matrix_pipe_and_beats_lockstep():
    assert summary("pingpong").mfma_utilization > 0.9
    assert cycles("pingpong") < 0.9 * cycles("lockstep")


def test_gfx942_pingpong_takes_the_published_cycles():
    assert cycles("pingpong-gfx942") == pytest.approx(4108, rel=0.02)


def test_gfx942_interleave_takes_the_published_cycles():
    assert cycles("interleave-gfx942") == pytest.approx(4507, rel=0.04)


def cycles_without_lds_writes():
    loop = load_scenario("interleave-gfx942").table()["roles"]["all"]["loop"]
    without = [" | ".join(strand for strand in step.split(" | ") if not strand.startswith("write")) for step in loop]
    return cycles("interleave-gfx942", timing_only=True, **{"roles.all.loop": without})


def test_gfx942_interleave_without_its_lds_writes_takes_the_published_cycles():
    assert cycles_without_lds_writes() == pytest.approx(4173.5, rel=0.02)


@pytest.mark.xfail(strict=True, reason="A known miss: a write costs about 15 cycles, where 21 was measured.")
def test_deleting_the_lds_writes_of_gfx942_interleave_saves_the_published_cycles():
    assert cycles("interleave-gfx942") - cycles_without_lds_writes() == pytest.approx(333, abs=80)
