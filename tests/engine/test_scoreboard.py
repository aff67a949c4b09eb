"""The mechanisms that only a scoreboard machine switches on, with cycles derived by hand."""

import numpy as np

from cusim.engine.simulate import simulate
from cusim.isa.instruction import VGPR, Kind
from cusim.machine.load import load_machine, with_values
from cusim.schedule.nvidia import made
from cusim.schedule.operations import Origin
from cusim.workload import NO_ACCESS, Access, Segment, Wave, Workload

HERE = Origin("", 1)
MFMA = made(HERE, "mma_f32_16x8x16_bf16", Kind.MFMA)
READ = made(HERE, "ldmatrix_x4", Kind.LDS_READ, width=16)
FETCH = made(HERE, "cp_async", Kind.LOAD_LDS, width=16)
BARRIER = made(HERE, "bar_sync", Kind.BARRIER)
ADD = made(HERE, "iadd", Kind.VALU)
ROUND = {"issue.barrier": 16, "issue.barrier_arrival": 2, "matrix.m16n8k16.cycles": 6, "issue.valu": 2}


def run(*waves, access=Access(), memory="l2", **values):  # noqa: B008
    machine = with_values(load_machine("h100"), ROUND | {key.replace("__", "."): values[key] for key in values})
    code, paths = [], []
    for wave in waves:
        accesses = np.array([0 if each is FETCH else NO_ACCESS for each in wave], np.int32)
        paths.append(Wave((Segment(np.arange(len(code), len(code) + len(wave), dtype=np.int32), accesses),)))
        code += wave
    return simulate(Workload("test", "sm_90", tuple(code), (tuple(paths),), (access,)), machine, memory).waves


def test_a_barrier_counts_arrivals_one_at_a_time():
    # Waves start a cycle apart, so the count falls behind them: 2 cycles for each, then 16.
    assert [run(*[[BARRIER]] * waves)[0].issue[0] for waves in (1, 4, 8)] == [18, 24, 32]


def test_waves_take_turns_at_the_matrix_pipe_only_if_the_machine_is_fair():
    def first_wave(fair):
        return run([MFMA] * 3, [ADD], [ADD], [ADD], [MFMA] * 3, issue__fair=fair)[0].issue.tolist()

    assert (first_wave(False), first_wave(True)) == ([0, 6, 12], [0, 12, 24])


def test_a_result_is_usable_after_its_latency():
    chained = made(HERE, "iadd", Kind.VALU, (VGPR,), (VGPR,))
    assert run([chained, chained, ADD], issue__valu_latency=5)[0].issue.tolist() == [0, 5, 7]


def test_a_read_delays_a_running_mfma():
    def second_mfma(delay):
        return run([MFMA, READ, MFMA], lds__forms__ldmatrix_x4__matrix_delay=delay)[0].issue[2]

    assert (second_mfma(0), second_mfma(3)) == (6, 9)


def test_a_fetch_leaves_the_lds_queue_behind_the_reads_before_it():
    # Four waves put 24 reads of 4 cycles in front of it, and the first reaches the banks at cycle 2.
    alone = run([FETCH])[0].complete[0] - 2
    assert run(*[[*[READ] * 6, FETCH]] * 4)[0].complete[-1] == 2 + 24 * 4 + alone


def test_half_a_line_costs_its_least_bytes():
    def last(least):
        wave = run([FETCH] * 2, access=Access(lines=8), memory__least_line=least, memory__l2_rate=8)[0]
        return wave.complete[1] - wave.complete[0]

    assert [last(least) for least in (0, 32, 80)] == [128, 64, 80]


def test_an_operand_with_one_reader_comes_from_hbm_under_load():
    def latency(unshared):
        quiet = {"memory__loaded_spread": 0, "memory__queueing": 0, "memory__streaming_queueing": 0}
        return run([FETCH], access=Access(unshared=unshared), memory="loaded", **quiet)[0].complete[0]

    memory = load_machine("h100").memory
    assert latency(True) - latency(False) == memory.hbm_latency - memory.loaded_latency
