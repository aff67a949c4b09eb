import numpy as np
import pytest

import cusim
from cusim.analysis.idle import Cause, idle_pieces
from cusim.analysis.losses import Executions, lines_of, loop_losses, run_losses
from cusim.analysis.summary import summarize
from tests.analysis.handmade import BARRIER, END, MFMA, READ, SALU, VALU, WAIT, timeline, wave


def worst(run, lines=None, near=0, **how):
    lines = np.arange(len(run.workload.code)) if lines is None else np.array(lines)
    return Executions(run, idle_pieces(run).values(), near).worst(lines, **{"steady": False} | how).tolist()


def test_a_gap_is_cut_into_pieces_that_name_the_late_wave():
    early, late = wave([(BARRIER, 108), MFMA, (END, 8)]), wave([(READ, 96), (BARRIER, 8), (END, 12)], simd=1)
    (blame,) = idle_pieces(timeline(early, late)).values()
    assert np.stack(blame[:5], axis=1).tolist() == [
        [0, 96, Cause.LDS_QUEUE, 1, 0],
        [96, 100, Cause.LDS_ISSUE, 1, 0],
        [100, 108, Cause.BARRIER, 0, 0],
        [108, 112, Cause.BARRIER, 0, 0],
    ]


@pytest.mark.parametrize("name", ["lockstep", "producer-consumer-flags"])
def test_the_pieces_fill_every_gap_once_and_add_up_to_the_report(name):
    ((_, run),) = cusim.run(name, settings={"k": 512}, memory="l2", skip=False)._runs()
    pieces, cycles = idle_pieces(run), np.zeros((len(Cause), len(run.workload.code) + 1))
    for simd, blame in pieces.items():
        pipe = run.units[f"matrix{simd}"]
        starts, ends = (
            np.sort(np.r_[blame.start, pipe.start]),
            np.sort(np.r_[blame.end, np.minimum(pipe.end, run.cycles)]),
        )
        assert (np.r_[starts, run.cycles] == np.r_[0, ends]).all()
        np.add.at(cycles, (blame.cause, blame.code), (blame.end - blame.start) / len(pieces))
    assert run_losses(summarize(run), run) == pytest.approx(cycles[:, :-1])


def test_the_worst_execution_is_the_one_that_idles_the_pipe_and_not_the_longest():
    busy = wave([MFMA, *[(MFMA, 12)] * 7, END])  # until cycle 128
    waiting = wave([(WAIT, 100), (SALU, 20), (WAIT, 30), MFMA, END])
    run = timeline(busy, waiting)
    assert worst(run)[WAIT] == [1, 2]
    assert worst(run, by_idle=False)[WAIT] == [1, 0]
    assert worst(run)[VALU] == [-1, -1]


def test_a_line_of_several_instructions_goes_by_their_sum():
    run = timeline(wave([(READ, 50), VALU, MFMA, (SALU, 12), (READ, 30), (VALU, 40), MFMA, END]))
    assert worst(run)[READ] == [0, 0]
    assert worst(run, [0, 1, 2, 3, 1, 4, 5])[1] == [0, 5]  # READ and VALU as one line


def test_a_steady_iteration_goes_before_the_first_and_ties_go_to_the_nearest():
    run = timeline(wave([SALU, (WAIT, 900), MFMA, *[SALU, (WAIT, 100), MFMA] * 5, END], head=SALU))
    assert worst(run)[WAIT] == [0, 1]
    assert [worst(run, steady=True, near=near)[WAIT][1] for near in (0, 1240)] == [4, 10]


def test_a_loop_without_mfmas_is_charged_a_waves_cycles():
    run = timeline(wave([*[SALU, (WAIT, 100)] * 6, END], head=SALU))
    summary = summarize(run)
    assert loop_losses(summary)[Cause.MEMORY_WAIT, WAIT] == pytest.approx(100)
    assert run_losses(summary, run)[Cause.MEMORY_WAIT, WAIT] == pytest.approx(600)


def test_the_unrolled_copies_of_a_step_are_one_line():
    ((_, run),) = cusim.run("lockstep", settings={"k": 512}, memory="l2")._runs()
    code = run.workload.code
    reads = [index for index, each in enumerate(code) if each.source == "read B1"]
    assert np.diff(reads).max() > 1
    assert len(set(lines_of(code)[reads])) == 1
