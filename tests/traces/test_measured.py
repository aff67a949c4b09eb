import numpy as np
import pytest

from cusim.machine.load import load_machine
from cusim.timeline import State
from cusim.traces.measured import measured_timeline
from cusim.traces.paths import trace_workload
from cusim.traces.read import read_trace
from tests.traces.synthetic import MFMA, blank_times, write_folder, write_loop


def timeline_of(folder):
    trace, machine = read_trace(folder), load_machine("mi300x")
    return measured_timeline(trace, trace_workload(trace, machine), machine)


def test_states_are_inferred_from_the_instructions(tmp_path):
    timeline = timeline_of(write_loop(tmp_path / "t"))
    wave = timeline.waves[0]
    assert timeline.measured
    assert (wave.stall[2], wave.issue[2] - wave.ready[2]) == (State.WAIT_MEMORY, 96)
    assert (wave.stall[5], wave.issue[5] - wave.ready[5]) == (State.MATRIX_BUSY, 12)
    assert (wave.gap[8], wave.ready[8] - wave.done[7]) == (State.FETCH, 20)
    assert wave.complete[1] == wave.issue[2]
    assert timeline.units["matrix0"].start[:2].tolist() == [112, 128]
    assert timeline.units["matrix0"].end[:2].tolist() == [128, 144]


def one_wave(folder, steps):
    """`steps` has the text and the cycles of each instruction."""
    records, time = [], 0
    for row, (text, cycles) in enumerate([*steps, ("s_endpgm", 4)], start=1):
        waits = text.startswith("s_waitcnt")
        records.append([time, 9 if waits else 6, cycles if waits else cycles - 4, cycles, row])
        time += cycles
    return timeline_of(write_folder(folder, [(0, 0, 0, records)], [text for text, _ in steps] + ["s_endpgm"]))


LOAD, READ = ("global_load_dword v8, v[10:11], off", 4), ("ds_read_b32 v9, v1", 4)


def test_a_counted_wait_covers_only_the_older_loads(tmp_path):
    steps = [LOAD, LOAD, LOAD, ("s_waitcnt vmcnt(1)", 400), ("s_waitcnt vmcnt(0)", 40)]
    wave = one_wave(tmp_path / "t", steps).waves[0]
    assert wave.complete[:3].tolist() == [408, 408, 448]


@pytest.mark.parametrize(
    ("before", "cycles", "state"),
    [
        ([LOAD, READ], 60, State.WAIT_LDS),
        ([LOAD, READ], 2000, State.WAIT_MEMORY),
        ([READ], 2000, State.WAIT_LDS),
        ([("s_load_dword s0, s[2:3], 0x0", 4)], 200, State.WAIT_SCALAR),
    ],
)
def test_a_wait_on_both_counters_goes_to_what_can_explain_it(tmp_path, before, cycles, state):
    wave = one_wave(tmp_path / "t", [*before, ("s_waitcnt vmcnt(0) lgkmcnt(0)", cycles)]).waves[0]
    assert wave.stall[len(before)] == state


def test_jitter_in_the_recorded_issues_loses_no_matrix_time(tmp_path):
    steps = [(MFMA, 4), (MFMA, 12), (MFMA, 20), ("v_mov_b32 v1, 0", 40)]
    pipe = one_wave(tmp_path / "t", steps).units["matrix0"]
    assert (pipe.start.tolist(), pipe.end.tolist()) == ([0, 16, 32], [16, 32, 48])


def test_impossible_times_still_give_a_well_formed_timeline(tmp_path):
    folder = write_loop(tmp_path / "t")
    blank_times(folder)
    timeline = timeline_of(folder)
    for wave in timeline.waves:
        assert (np.diff(np.column_stack([wave.ready, wave.issue, wave.done]).ravel(), prepend=wave.begin) >= 0).all()
    for pipe in timeline.units.values():
        assert (pipe.start[1:] >= pipe.end[:-1]).all()
        assert pipe.end[-1] <= timeline.cycles
