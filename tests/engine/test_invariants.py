"""What holds for every program."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cusim.analysis.iterations import loop_of
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, Kind
from cusim.timeline import State
from cusim.workload import Access, Poll
from tests.engine.programs import ADD, LOAD, MFMA, READ, SALU, Loop, run
from tests.engine.test_unit import SIGNAL

LINES = [
    *[MFMA] * 3,
    ADD,
    SALU,
    READ,
    LOAD,
    (READ, Access(np.arange(64, dtype=np.int32)[None] * 32, 8)),
    "ds_write_b128 v29, v[30:33]",
    "buffer_load_dword v39, s[4:7], 0 offen lds",
    "buffer_store_dword v1, v2, s[4:7], 0 offen",
    "s_load_dwordx2 s[0:1], s[2:3], 0x0",
    "v_exp_f32_e32 v20, v21",
    "v_pk_mul_f32 v[20:21], v[22:23], v[24:25]",
    "v_readfirstlane_b32 s0, v0",
    "s_waitcnt vmcnt(1)",
    "s_waitcnt lgkmcnt(0)",
    "s_barrier",
    "s_setprio 0",
    "s_setprio 2",
    "s_nop 2",
]
COLUMNS = ("code", "ready", "issue", "done", "complete", "gap", "stall")
seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def programs(draw, most_repeats=6):
    repeats = draw(st.integers(1, most_repeats))

    def role():
        before, body = (draw(st.lists(st.sampled_from(LINES), max_size=size)) for size in (3, 12))
        return [*before, Loop(repeats, *body, "s_barrier", "s_cbranch_scc0 0"), "s_endpgm"]

    roles = [role(), role()]
    waves = [roles[draw(st.integers(0, 1))] for _ in range(draw(st.integers(1, 8)))]
    options = {
        "gpu": draw(st.sampled_from(["mi300x", "mi355x"])),
        "groups": draw(st.integers(1, 3)),
        "lds_bytes": draw(st.sampled_from([0, 30000, 60000])),
        "values": {"issue.scoreboard": draw(st.booleans()), "issue.single": draw(st.booleans())},
    }
    return waves, options


def same(first, second):
    waves = zip(first.waves, second.waves, strict=True)
    return all(np.array_equal(getattr(a, name), getattr(b, name)) for a, b in waves for name in COLUMNS)


def assert_states_have_their_cause(timeline, wave):
    """Each stall ends when the thing that it names says so, going by records other than its own."""
    kinds = np.array([timeline.workload.code[step].kind for step in wave.code])
    stalled = wave.issue > wave.ready
    assert (kinds[stalled & (wave.stall == State.BARRIER)] == Kind.BARRIER).all()
    for state, awaited in ((State.WAIT_MEMORY, MEMORY_KINDS), (State.WAIT_LDS, LDS_KINDS)):
        completions = wave.complete[np.isin(kinds, list(awaited))]
        for issue in wave.issue[stalled & (wave.stall == state)]:
            assert ((issue - 4 < completions) & (completions <= issue)).any(), f"nothing ends the {state.name}"
    naps = (wave.issue - wave.ready)[kinds == Kind.NOP]
    assert timeline.machine.issue.scoreboard or (naps == 8).all()  # s_nop 2, before its own turn


@seeded
@given(programs(), st.sampled_from(["l2", "loaded", "hbm"]))
def test_a_run_is_sound(program, memory):
    waves, options = program
    timeline = run(*waves, memory=memory, **options)
    code = timeline.workload.code
    for name, busy in timeline.units.items():
        assert (busy.start < busy.end).all()
        assert (busy.start[1:] >= busy.end[:-1]).all(), f"{name} is used twice at once"
    pipes = dict.fromkeys(range(4), 0)
    for wave in timeline.waves:
        assert np.array_equal(wave.code, wave.wave.expand().steps)
        parts = np.stack([wave.ready - np.append(wave.begin, wave.done[:-1]), wave.issue - wave.ready])
        assert (parts >= 0).all()
        assert_states_have_their_cause(timeline, wave)
        assert (np.stack([wave.gap, wave.stall])[parts > 0] != State.ISSUE).all(), "a lost cycle has no cause"
        assert (wave.issue % 4 == 0).all()
        pipes[wave.simd] += 16 * sum(code[step].kind is Kind.MFMA for step in wave.code)
    for simd, cycles in pipes.items():
        busy = timeline.units[f"matrix{simd}"]
        assert (busy.end - busy.start).sum() == cycles <= timeline.cycles + 16
    if not timeline.machine.issue.scoreboard:  # with one, a wave ends without waiting for its stores
        assert max(timeline.units[name].end.max(initial=0) for name in ("lds", "address", "memory")) <= timeline.cycles
    assert same(timeline, run(*waves, memory=memory, **options))


@seeded
@given(programs(most_repeats=60), st.sampled_from(["l2", "hbm"]))
def test_skipping_ahead_gives_the_full_run(program, memory):
    waves, options = program
    folded, full = (run(*waves, memory=memory, skip=skip, **options) for skip in (True, False))
    assert folded.cycles == full.cycles
    assert same(folded.expand(), full)


def test_skipping_ahead_carries_flags_along():
    poll = Poll(0, ">=", 1, retry=(1, 2), stride=1)
    waiter = [Loop(500, ("ds_read_b32 v3, v1", Access(poll=poll)), "s_waitcnt lgkmcnt(0)", "s_cbranch_scc0 0", MFMA)]
    signaller = [Loop(500, "s_sleep 3", SIGNAL, "s_branch 0")]
    folded, full = (run(waiter, signaller, skip=skip) for skip in (True, False))
    assert folded.stored_cycles < full.cycles / 10
    assert same(folded.expand(), full)


def test_a_sampled_loop_lands_within_its_interval():
    lines = [Loop(2000, LOAD, *[MFMA] * 30, "s_waitcnt vmcnt(0)", "s_barrier", "s_branch 0")]
    sampled, full = (run(lines, lines, memory="loaded", skip=skip) for skip in (True, False))
    (fold,) = sampled.folds
    assert not fold.exact
    assert sampled.stored_cycles < full.cycles / 10
    assert 0 < fold.error < 0.25
    assert sampled.cycles == pytest.approx(full.cycles, rel=fold.error)
    assert loop_of(sampled).cycles_per_iteration == pytest.approx(loop_of(full).cycles_per_iteration, rel=fold.error)


def test_a_sample_keeps_the_lead_of_an_older_workgroup():
    lines = [Loop(400, LOAD, *[MFMA] * 40, "s_waitcnt vmcnt(1)", *["s_nop 15"] * 4, "s_barrier", "s_branch 0")]
    sampled, full = (run(*[lines] * 4, groups=2, memory="loaded", skip=skip) for skip in (True, False))
    assert sampled.stored_cycles < full.cycles / 2
    assert full.waves[0].end < 0.8 * full.waves[4].end
    assert loop_of(sampled).cycles_per_iteration == pytest.approx(loop_of(full).cycles_per_iteration, rel=0.02)
