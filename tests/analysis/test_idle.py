from collections import Counter

import numpy as np
import pytest

from cusim.analysis.idle import Cause, cause_of, idle_causes
from cusim.analysis.iterations import steady_state
from cusim.analysis.summary import summarize
from cusim.engine.simulate import simulate
from cusim.isa.instruction import Kind
from cusim.predict.inputs import load_input
from cusim.predict.options import Options
from cusim.timeline import State
from tests.analysis.handmade import BARRIER, END, MFMA, READ, VALU, WAIT, timeline, wave
from tests.schedule.running import on_a_unit


def idle_cycles(run):
    """Idle cycles of the whole run by (cause, instruction); the instruction is None for an empty SIMD."""
    steady = steady_state(run)
    cycles = idle_causes(run, steady).overall * run.cycles * len(steady.windows)
    found = {(Cause(cause), index): round(cycles[cause, index]) for cause, index in np.argwhere(cycles).tolist()}
    return {(cause, None if cause == Cause.NO_WAVE else index): count for (cause, index), count in found.items()}


def test_a_gap_goes_to_the_wave_that_ends_it():
    bystander, owner = wave([(READ, 56)]), wave([(WAIT, 36), VALU, MFMA, (END, 8)])
    assert idle_cycles(timeline(bystander, owner)) == {
        (Cause.MEMORY_WAIT, WAIT): 36,
        (Cause.SCALAR, WAIT): 4,
        (Cause.VALU, VALU): 4,
    }


def test_a_barrier_passes_the_blame_to_its_last_wave():
    # The late wave arrives at 100, and both leave at 108.
    early, late = wave([(BARRIER, 108), MFMA, (END, 8)]), wave([(READ, 96), (BARRIER, 8), (END, 12)])
    assert idle_cycles(timeline(early, late)) == {
        (Cause.LDS_QUEUE, READ): 96,
        (Cause.LDS_ISSUE, READ): 4,
        (Cause.BARRIER, BARRIER): 12,
    }


def test_a_wave_that_ends_instead_of_arriving_is_blamed_too():
    early, leaving = wave([(BARRIER, 44), MFMA, (END, 8)]), wave([(WAIT, 36), END])
    assert idle_cycles(timeline(early, leaving))[Cause.MEMORY_WAIT, WAIT] == 36


def test_another_workgroup_is_not_waited_for():
    early, late = wave([(BARRIER, 40), MFMA, (END, 8)]), wave([(VALU, 36), BARRIER])
    stranger = wave([(WAIT, 50), BARRIER], group=1)
    assert Cause.MEMORY_WAIT not in {cause for cause, _ in idle_cycles(timeline(early, late, stranger))}


def test_time_between_workgroups_has_no_wave():
    waves = [wave([MFMA, (END, 8)], group=group, begin=100 * group) for group in range(2)]
    assert idle_cycles(timeline(*waves)) == {(Cause.NO_WAVE, None): 84}


def cycle_by_cycle(run):
    """The rule as the manual states it, one cycle at a time."""
    code = run.workload.code
    barriers = [[k for k, index in enumerate(each.code) if code[index].kind == Kind.BARRIER] for each in run.waves]

    def doing(number, time):
        own = run.waves[number]
        k = int(np.searchsorted(own.done, time, side="right"))
        return k, own.gap[k] if time < own.ready[k] else own.stall[k] if time < own.issue[k] else State.ISSUE

    def arrival(number, round_):
        own, records = run.waves[number], barriers[number]
        return own.ready[records[round_]] if round_ < len(records) else own.end if round_ == len(records) else -1

    found = Counter()
    for simd in range(4):
        pipe = run.units[f"matrix{simd}"]
        for time in range(run.cycles):
            following = int(np.searchsorted(pipe.end, time, side="right"))
            if following < len(pipe.end) and pipe.start[following] <= time:
                continue
            alive = [n for n, each in enumerate(run.waves) if each.simd == simd and each.begin <= time < each.end]
            owner = pipe.wave[following] if following < len(pipe.end) else None
            number = owner if owner in alive else max(alive, key=lambda n: run.waves[n].end, default=None)
            if number is not None and (now := doing(number, time))[1] == State.BARRIER:
                round_, group = barriers[number].index(now[0]), run.waves[number].group
                last = max((n for n, w in enumerate(run.waves) if w.group == group), key=lambda n: arrival(n, round_))
                number = last if time < arrival(last, round_) else number
            if number is None or time < run.waves[number].begin:
                found[Cause.NO_WAVE, None] += 1
            else:
                k, state = doing(number, time)
                index = int(run.waves[number].code[k])
                found[cause_of(state, code[index].kind), index] += 1
    return dict(found)


def simulated(name, memory, rounds=1, **settings):
    workload, machine = load_input(name, Options(settings=settings))
    return simulate(on_a_unit(workload, machine, rounds), machine, memory)


@pytest.mark.parametrize(("name", "rounds"), [("pingpong", 1), ("producer-consumer", 2)])
def test_the_vectorised_analysis_agrees_with_the_rule_cycle_by_cycle(name, rounds):
    run = simulated(name, "loaded", rounds, k=128, tile="128x128x64")
    assert idle_cycles(run) == cycle_by_cycle(run)


@pytest.mark.parametrize("memory", ["l2", "loaded"])
@pytest.mark.parametrize("name", ["pingpong", "single-buffered", "producer-consumer-flags"])
def test_busy_and_idle_time_add_up_to_the_whole(name, memory):
    summary = summarize(simulated(name, memory, k=2048))
    assert summary.mfma_utilization + summary.idle.loop.sum() == pytest.approx(1)
    assert summary.overall_mfma_utilization + summary.idle.overall.sum() == pytest.approx(1)
