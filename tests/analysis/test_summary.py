import numpy as np
import pytest

import cusim
from cusim.analysis.difference import difference
from cusim.analysis.profile import by_source
from cusim.analysis.summary import summarize
from cusim.report.run import occupancy_text
from cusim.timeline import Busy, Fold, State
from cusim.workload import Access, Resources
from tests.analysis.handmade import BARRIER, END, MFMA, READ, SALU, VALU, WAIT, timeline, wave


def trips(*waits):
    """A trip takes 32 cycles and its wait, and holds the pipe for 32."""
    return [step for cycles in waits for step in (MFMA, (MFMA, 12), (VALU, 4), (WAIT, cycles))] + [END]


def test_the_first_and_last_iterations_are_left_out():
    loop = summarize(timeline(wave(trips(900, 8, 28, 8, 28, 700, 0), head=VALU))).loop
    # Trips run from one VALU instruction to the next, so the wait after the last one is in none.
    assert (loop.cycles_per_iteration, loop.p5, loop.p95, loop.deviation, loop.iterations) == (50, 40, 60, 10, 4)
    assert (loop.mfma_per_iteration, loop.mfma_cycles) == (2, 32)


def test_an_unrolled_trip_counts_as_several_iterations():
    summary = summarize(timeline(wave(trips(*[32] * 6), head=VALU), iterations_per_trip=2))
    assert (summary.loop.cycles_per_iteration, summary.loop.mfma_per_iteration) == (32, 1)
    assert summary.profile.cycles.sum() == 32


def test_utilization_in_the_loop_leaves_out_the_prologue():
    summary = summarize(timeline(wave([(WAIT, 376), *trips(*[32] * 6)], head=VALU)))
    assert (summary.mfma_utilization, summary.overall_mfma_utilization) == (0.5, 0.25)
    assert summary.limit.startswith("Limited by memory, at a cost of 44% of the matrix pipe's time")
    assert "waiting for memory at line 4" in summary.limit


def test_producers_do_not_dilute_the_consumers_figures():
    consumer, producer = wave(trips(*[32] * 6), head=VALU), wave([SALU, (READ, 8)] * 20, head=SALU)
    summary = summarize(timeline(producer, consumer))
    assert (summary.loop.cycles_per_iteration, summary.loop.mfma_per_iteration) == (64, 2)
    assert summary.mfma_utilization == 0.5
    assert summary.profile.cycles[[READ, MFMA]].tolist() == [12, 20]


def test_two_workgroups_share_the_pipe_and_each_sees_its_own_iteration():
    waves = [wave(trips(*[32] * 6), head=VALU, group=group, begin=32 * group) for group in range(2)]
    summary = summarize(timeline(*waves))
    assert (summary.loop.cycles_per_iteration, summary.loop.mfma_cycles, summary.mfma_utilization) == (64, 32, 1)
    assert (summary.occupancy.workgroups, summary.occupancy.waves_per_simd) == (2, 2)
    assert summary.limit.startswith("Limited by the matrix pipe itself")


def test_a_run_with_no_loop_and_no_mfma_is_still_explained():
    summary = summarize(timeline(wave([VALU, (WAIT, 84), SALU, END])))
    assert (summary.loop, summary.idle, summary.mfma_utilization, summary.overlap) == (None, None, 0, 0)
    assert "Limited by memory, at a cost of 84% of a wave's time" in summary.limit


def test_overlap_is_the_hidden_share_of_the_time_with_an_access_pending():
    # The reads are pending from 0 to 44, and the pipe is busy from 8 to 24 and from 36 to 52.
    summary = summarize(timeline(wave([READ, READ, MFMA, (MFMA, 24), (END, 60)])))
    assert summary.overlap == pytest.approx((16 + 8) / 44)


def test_a_saturated_unit_is_the_limit():
    banks = Busy(np.array([0]), np.array([10_000]), np.array([0], np.int32))
    summary = summarize(timeline(wave(trips(*[32] * 6), head=VALU), units={"lds": banks}))
    assert summary.limit == "Limited by the LDS banks, in use 100% of the time."


def test_a_wait_that_another_wave_covers_idles_no_pipe():
    alone = summarize(timeline(wave(trips(*[32] * 6), head=VALU)))
    paired = summarize(timeline(*(wave(trips(*[32] * 6), head=VALU, begin=begin) for begin in (0, 32))))
    assert [(wait.cycles, wait.reason, wait.idle) for wait in (*alone.waits, *paired.waits)] == [
        (32, State.WAIT_MEMORY, 28 / 64),  # the second MFMA is still running in the first 4 cycles of the wait
        (32, State.WAIT_MEMORY, 0),
    ]


def test_cycles_by_line_add_up_to_the_iteration_and_to_the_lifetime():
    run = timeline(wave(trips(900, 8, 28, 8, 28, 700, 0), head=VALU))
    assert by_source(summarize(run).profile, run.workload.code) == {"k.py:0": 28, "k.py:1": 22}
    straight = timeline(wave(trips(900, 8, 28, 8, 28, 700, 0)))
    assert summarize(straight).profile.cycles.sum() == straight.waves[0].end


@pytest.mark.parametrize(("stride", "found"), [(16, []), (32, [(READ, 2, 2 * 4, True)])])
def test_a_bank_conflict_is_named_with_its_degree_and_cost(stride, found):
    access = Access(lds=stride * np.arange(64, dtype=np.int32)[None], size=16)
    waves = [wave([SALU, READ] * 6, simd=simd, head=SALU, access=0) for simd in range(2)]
    conflicts = summarize(timeline(*waves, accesses=(access,))).conflicts
    assert [(each.instruction, each.degree, each.cycles, each.in_loop) for each in conflicts] == found


def test_a_fold_counts_as_its_copies_written_out():
    folded = timeline(wave(trips(100, 8, 32, 12, 8, 50, 0), head=VALU), folds=(Fold(172, 108, 9),))
    short, full = summarize(folded), summarize(folded.expand())
    assert short.instructions == full.instructions == full.instructions_simulated > short.instructions_simulated
    for name in ("cycles_per_iteration", "p5", "p95", "deviation", "iterations", "mfma_per_iteration"):
        assert getattr(short.loop, name) == pytest.approx(getattr(full.loop, name))
    for name in ("cycles", "mfma_utilization", "overall_mfma_utilization"):
        assert getattr(short, name) == pytest.approx(getattr(full, name))
    assert np.allclose(short.idle.loop, full.idle.loop)
    assert np.allclose(short.idle.overall, full.idle.overall)
    assert np.allclose(short.profile.states, full.profile.states)


def test_a_sampled_loop_has_its_confidence_interval_in_cycles():
    run = timeline(wave(trips(*[68] * 8), head=VALU), folds=(Fold(200, 300, 2.5, exact=False, error=0.02),))
    assert summarize(run).loop.error == pytest.approx(2)


def test_errors_that_cancel_show_by_instruction_and_by_barrier_interval():
    def run(first, second):
        return timeline(wave([MFMA, (WAIT, first), BARRIER, (VALU, second), BARRIER] * 6, head=MFMA))

    found = difference(run(60, 20), run(40, 40))
    assert (found.predicted.cycles - found.measured.cycles)[[WAIT, VALU]].tolist() == [-20, 20]
    assert found.misplaced == 0.2
    # The handmade code has one barrier, so both stretches lie between the same two instructions.
    assert [(each.start, each.end, each.measured, each.predicted) for each in found.intervals] == [(2, 2, 50, 50)]


def test_the_fastest_tenth_leaves_out_the_slow_iterations():
    noisy, quiet = (timeline(wave(trips(*waits), head=VALU)) for waits in ([8, 8, 400, 8, 900, 8, 8], [8] * 7))
    assert difference(noisy, quiet, fastest=True).misplaced == 0
    assert difference(noisy, quiet).misplaced > 0.4


@pytest.mark.parametrize(("lds_bytes", "named"), [(1024, "registers ("), (100_000, "registers and LDS (")])
def test_every_resource_that_allows_no_more_workgroups_is_named(lds_bytes, named):
    summary = summarize(timeline(wave([SALU]), resources=Resources(8, 200, lds_bytes=lds_bytes)))
    assert f"limited by {named}" in occupancy_text(summary)
    assert summary.occupancy.limiter == "registers"


def test_waves_that_keep_the_valu_busy_are_limited_by_it_and_not_by_their_branches(tmp_path):
    work = "".join(f"v_fma_f32 v{n}, v{n}, v{n}, 1.0\n" for n in range(4))
    loop = f"s_mov_b32 s8, 30\ntop: s_sub_u32 s8, s8, 1\n{work}s_cmp_lg_u32 s8, 0\ns_cbranch_scc1 top\ns_endpgm"
    (path := tmp_path / "kernel.s").write_text(loop)
    alone, crowded = (cusim.run(path, gpu="mi355x", waves=4, memory="l2", args={"grid_x": n}) for n in (256, 2048))
    assert alone.to_dict()["limit"].startswith("Limited by instruction issue")
    assert crowded.to_dict()["limit"].startswith("Limited by the VALU")
