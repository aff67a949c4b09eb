"""The mechanisms that only a scoreboard machine switches on, with cycles derived by hand."""

from dataclasses import replace

import numpy as np
import pytest

from cusim.engine.simulate import simulate
from cusim.isa.instruction import VGPR, Kind
from cusim.machine.load import load_machine, with_values
from cusim.schedule.plan.operations import Origin
from cusim.schedule.targets.nvidia import emit
from cusim.workload import NO_ACCESS, Access, ChipLoad, Mix, Segment, Wave, Workload

HERE = Origin("", 1)
MFMA = emit(HERE, "mma_f32_16x8x16_bf16", Kind.MFMA)
READ = emit(HERE, "ldmatrix_x4", Kind.LDS_READ, width=16)
FETCH = emit(HERE, "cp_async", Kind.LOAD_LDS, width=16)
BARRIER = emit(HERE, "bar_sync", Kind.BARRIER)
ADD = emit(HERE, "iadd", Kind.VALU)
ROUND = {"issue.barrier": 16, "issue.barrier_arrival": 2, "matrix.m16n8k16.cycles": 6, "issue.valu": 2}
STEADY = {f"memory__{key}": 0 for key in ("loaded_spread", "hbm_spread", "queueing", "hbm_queueing")}
IDLE = [[ADD]] * 3  # so that the next wave lands on the first one's SIMD


def run(*waves, access=Access(), memory="l2", groups=1, **values):  # noqa: B008
    machine = with_values(load_machine("h100"), ROUND | {key.replace("__", "."): values[key] for key in values})
    code, paths = [], []
    for wave in waves:
        accesses = np.array([0 if each is FETCH else NO_ACCESS for each in wave], np.int32)
        paths.append(Wave((Segment(np.arange(len(code), len(code) + len(wave), dtype=np.int32), accesses),)))
        code += wave
    workload = Workload(
        "test", "sm_90", tuple(code), (tuple(paths),) * groups, (access,), chip=ChipLoad(machine.chip.units, 1000)
    )
    return simulate(workload, machine, memory).waves


def test_a_barrier_counts_arrivals_one_at_a_time():
    # Waves start a cycle apart, so the count falls behind them: 2 cycles for each, then 16.
    assert [run(*[[BARRIER]] * waves)[0].issue[0] for waves in (1, 4, 8)] == [18, 24, 32]


def test_waves_take_turns_at_the_matrix_pipe_only_if_the_machine_is_fair():
    def first_wave(fair):
        return run([MFMA] * 3, *IDLE, [MFMA] * 3, issue__fair=fair)[0].issue.tolist()

    assert (first_wave(False), first_wave(True)) == ([0, 6, 12], [0, 12, 24])


def test_a_result_is_usable_after_its_latency():
    chained = emit(HERE, "iadd", Kind.VALU, (VGPR,), (VGPR,))
    assert run([chained, chained, ADD], issue__valu_latency=5)[0].issue.tolist() == [0, 5, 7]


def test_other_work_goes_on_beside_a_pipe_for_transcendentals():
    exp = emit(HERE, "ex2", Kind.TRANSCENDENTAL)
    times = [run([exp, ADD, exp], issue__transcendental_pipe=switch)[0].issue.tolist() for switch in (False, True)]
    assert times == [[0, 8, 10], [0, 2, 8]]


def test_an_older_workgroup_wins_only_if_the_machine_goes_by_workgroup():
    def second_mfmas(switch):
        waves = run(*[[MFMA] * 3] * 4, groups=2, issue__by_workgroup=switch)
        return waves[0].issue[1], waves[4].issue[1]

    assert (second_mfmas(False), second_mfmas(True)) == ((12, 18), (6, 24))


def test_an_encoded_stall_holds_its_own_wave_only():
    first, *_, second = run([replace(ADD, stall=9), ADD], *IDLE, [ADD])
    assert (first.issue.tolist(), second.issue.tolist()) == ([0, 9], [4])


def test_a_read_under_an_mfma_slows_the_stream():
    def mfmas(delay, *code):
        return run(code, lds__forms__ldmatrix_x4__matrix_delay=delay)[0].issue[-2:].tolist()

    assert (mfmas(0, MFMA, READ, MFMA, MFMA), mfmas(3, MFMA, READ, MFMA, MFMA)) == ([6, 12], [6, 15])
    assert mfmas(3, READ, MFMA, MFMA) == [1, 7]


def test_a_fetch_leaves_the_lds_queue_behind_the_reads_before_it():
    # Four waves put 24 reads of 4 cycles in front of it, and the first reaches the banks at cycle 1.
    alone = run([FETCH])[0].complete[0] - 1
    reads = [replace(READ, stall=4)] * 6
    assert run(*[[*reads, FETCH]] * 4)[0].complete[-1] == 1 + 24 * 4 + alone


@pytest.mark.parametrize("key", ["matrix_block", "matrix_send"])
def test_a_fetch_holds_up_a_read_only_under_an_mfma(key):
    def read(first, cycles):
        values = {f"lds__forms__cp_async__{name}": cycles * (name == key) for name in ("matrix_block", "matrix_send")}
        return run([first, FETCH, READ], **values)[0].complete[2]

    assert (read(MFMA, 30) - read(MFMA, 20), read(ADD, 30) - read(ADD, 20)) == (10, 0)


def test_only_a_block_reaches_another_simd():
    def other_read(block, send):
        values = {"lds__forms__cp_async__matrix_block": block, "lds__forms__cp_async__matrix_send": send}
        return run([MFMA, FETCH], [ADD, READ], **values)[1].complete[1]

    assert other_read(0, 30) == other_read(0, 0) < other_read(30, 0)


def test_barriers_stop_busy_banks_once_for_each_run_of_accesses():
    def cost(*between, reads=8):
        def last(flush):
            return run(*[[*[READ] * reads, *between, READ]] * 4, lds__barrier_flush=flush)[3].complete[-1]

        return last(5) - last(0)

    assert [cost(BARRIER), cost(BARRIER, BARRIER), cost(BARRIER, READ, BARRIER)] == [5, 5, 10]
    assert cost(BARRIER, reads=0) == 0


def test_half_a_line_costs_its_least_bytes():
    def last(least):
        wave = run([FETCH] * 2, access=Access(lines=8), memory__least_line=least, memory__l2_rate=8)[0]
        return wave.complete[1] - wave.complete[0]

    assert [last(least) for least in (0, 32, 80)] == [128, 64, 80]


NEAR_AND_FAR = {"memory__l2_latency": 300, "memory__loaded_latency": 300, "chip__hbm_ns": 800}


def round_trips(mix, **values):
    code = [FETCH, emit(HERE, "cp_async_wait", Kind.WAIT, vmcnt=0)] * 40
    wave = run(code, access=Access(mix=mix), memory="loaded", **(STEADY | NEAR_AND_FAR | values))[0]
    return (wave.complete - wave.issue)[::2] - 1


@pytest.mark.parametrize(("waits", "cycles"), [(0, 300), (1, 800), (0.5, 550)])
def test_a_hit_on_a_line_that_is_on_its_way_waits_for_it(waits, cycles):
    assert set(round_trips(Mix(1, 0, 0, waits, waits))) == {cycles}


def test_only_loads_from_hbm_have_its_spread():
    warm, cold = (round_trips(mix, memory__hbm_spread=0.2) for mix in (Mix(), Mix(1, 0, 0, 1, 1)))
    assert (set(warm), np.log(cold).std()) == ({300}, pytest.approx(0.2, rel=0.15))


def pace(ahead, hbm_share=1, lines=4, span=(720, 1200)):
    """The cycles for each 512 bytes in a `span` of a stream that runs `ahead` fetches ahead. HBM alone takes 200."""
    hbm = {"chip__hbm_tb_per_s": 2.56e-3 * 132, "chip__hbm_efficiency": 1, "memory__hbm_queueing": 300}
    values = STEADY | NEAR_AND_FAR | hbm | {"memory__streaming_least_line": 96}
    first, last = span
    code = [FETCH, emit(HERE, "cp_async_wait", Kind.WAIT, vmcnt=ahead)] * (last + 1)
    wave = run(code, access=Access(lines=lines, mix=Mix(1, hbm_share, hbm_share, 1, 1)), memory="loaded", **values)[0]
    return (wave.complete[2 * last] - wave.complete[2 * first]) / (last - first)


@pytest.mark.parametrize("ahead", [0, 3, 31])
@pytest.mark.parametrize(("hbm_share", "lines", "service"), [(1, 4, 200), (0.5, 4, 100), (1, 8, 300), (0, 4, 0)])
def test_the_wait_for_hbm_follows_the_demand_on_it(ahead, hbm_share, lines, service):
    # The round trip r of n fetches in flight is 800 + 300 u / (1 - u), where u = n * service / r.
    work = (ahead + 1) * service
    round_trip = max(np.roots([1, -800 - work, (800 - 300) * work]))
    assert pace(ahead, hbm_share, lines) == pytest.approx(round_trip / (ahead + 1), rel=0.05)


def test_a_stream_does_not_outrun_hbm_at_its_start():
    assert pace(7, span=(7, 47)) > 200
