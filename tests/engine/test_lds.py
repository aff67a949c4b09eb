"""The LDS buses, banks and queue."""

import numpy as np
import pytest

from cusim.timeline import State
from cusim.workload import Access
from tests.engine.programs import READ, issues, run

WAIT = "s_waitcnt lgkmcnt(0)"
WIDE_READ = "ds_read_b128 v[30:33], v29"


def strided(step, size):
    return Access(np.arange(64, dtype=np.int32)[None] * step, size)


@pytest.mark.parametrize(
    ("gpu", "line", "latency"),
    [
        ("mi300x", READ, 52),  # 4 to send, 8 to reply, 40 on top
        ("mi355x", WIDE_READ, 48),
        ("mi300x", "ds_write_b64 v29, v[30:31]", 56),  # 12 to send, 4 at the banks, 40 on top
        ("mi300x", "ds_write_b128 v29, v[30:33]", 68),
    ],
)
def test_latency(gpu, line, latency):
    wave = run([line, WAIT], gpu=gpu).waves[0]
    assert wave.issue.tolist() == [0, latency]
    assert wave.stall[1] == State.WAIT_LDS


def test_a_partial_wait_leaves_the_younger_reads_outstanding():
    assert issues([READ, READ, READ, "s_waitcnt lgkmcnt(2)", WAIT]) == [0, 4, 8, 52, 68]


def test_a_write_holds_its_wave():
    assert issues(["ds_write_b128 v29, v[30:33]", "s_nop 0"]) == [0, 20]


def test_one_wave_gets_half_the_peak():
    assert np.diff(issues([READ] * 40))[-5:].tolist() == [8] * 5


@pytest.mark.parametrize(("step", "cycles"), [(16, 16), (32, 32)])
def test_four_waves_share_the_banks_fairly(step, cycles):
    lines = [(WIDE_READ, strided(step, 16))] * 60
    for wave in run(*[lines] * 4, gpu="mi355x").waves:
        assert wave.issue[50] - wave.issue[30] == 20 * cycles
        assert wave.stall[40] == State.LDS_QUEUE


def test_two_simds_of_a_pair_take_turns_at_the_inbound_bus():
    lines = ["s_barrier"] + ["ds_write_b64 v29, v[30:31]"] * 3
    timeline = run(*[lines] * 4)
    by_simd = {wave.simd: wave.issue.tolist()[1:] for wave in timeline.waves}
    assert by_simd == {0: [20, 44, 68], 1: [32, 56, 80], 2: [20, 44, 68], 3: [32, 56, 80]}


def test_a_load_to_lds_takes_the_banks_when_it_arrives():
    timeline = run(["buffer_load_dwordx4 v39, s[4:7], 0 offen lds", "s_waitcnt vmcnt(0)"], gpu="mi355x")
    banks = timeline.units["lds"]
    assert (banks.start.tolist(), banks.end.tolist()) == ([209], [213])
