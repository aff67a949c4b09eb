"""Barriers, LDS flags and dispatch."""

from pathlib import Path

import pytest

import cusim
from cusim.errors import DeadlockError
from cusim.timeline import State
from cusim.workload import Access, Poll, Signal
from tests.engine.programs import MFMA, Loop, issues, run

BARRIER = "s_barrier"
SIGNAL = ("ds_add_u32 v1, v2", Access(signal=Signal(0, "add", 1)))


def spin(value, stride=0):
    """The lines of a spin, for a wave whose code starts at index 0."""
    poll = Poll(0, ">=", value, retry=(1, 2), stride=stride)
    return [("ds_read_b32 v3, v1", Access(poll=poll)), "s_waitcnt lgkmcnt(0)", "s_cbranch_scc0 65533"]


def test_a_barrier_releases_a_turn_after_the_last_arrival():
    timeline = run([BARRIER, "s_nop 0"], ["s_nop 9", BARRIER])
    assert timeline.waves[0].issue.tolist() == [48, 52]  # the second starts at 4 and arrives at 44
    assert timeline.waves[0].stall[0] == State.BARRIER


def test_an_ended_wave_drops_out():
    assert issues([BARRIER], ["s_nop 9", "s_endpgm"]) == [52]


@pytest.mark.parametrize(("stagger", "cycles"), [([], 200), ([BARRIER], 152)])
def test_a_stagger_lets_two_waves_trade_places(stagger, cycles):
    # Each wave multiplies for 64 cycles, then is busy elsewhere for 68. In step the two MFMA runs queue up.
    loop = Loop(20, *[MFMA] * 4, BARRIER, "s_sleep 1", BARRIER)
    leader, follower = [loop], [*stagger, loop]
    times = issues(*[leader] * 4, *[follower] * 4)
    assert times[7 * 11] - times[7 * 10] == cycles


def test_a_poll_repeats_until_the_flag_is_set():
    waiter, signaller = run(spin(1), ["s_sleep 4", SIGNAL]).waves
    reads = waiter.issue[waiter.code == 0]
    assert reads[-2] < signaller.issue[-1] < reads[-1]
    assert waiter.code.tolist() == [0, 1, 2] * len(reads)
    assert State.POLL in waiter.stall[:-3]
    assert State.POLL not in waiter.stall[-2:]


def test_a_poll_that_nobody_answers_is_a_deadlock():
    with pytest.raises(DeadlockError, match=r"waves 0 wait for the flag at LDS byte 0 to be >= 2 \(it is 1\)") as error:
        run(spin(2), [SIGNAL, BARRIER])
    assert "waves 1 wait for the other waves at the barrier" in str(error.value)


def test_a_workgroup_replaces_one_that_ends():
    lines = ["s_sleep 1", "s_endpgm"]
    timeline = run(lines, groups=3, lds_bytes=32768)
    assert [wave.begin for wave in timeline.waves] == [0, 4, 76]
    assert [wave.simd for wave in timeline.waves] == [0, 2, 0]


def test_waves_four_apart_share_a_simd():
    simds = [wave.simd for wave in run(*[["s_endpgm"]] * 8).waves]
    assert simds[:4] == simds[4:]
    assert sorted(simds[:4]) == [0, 1, 2, 3]


def test_two_barriers_that_open_together_wake_a_simd_once():
    # A second interrupt in the same turn would reach the SIMD after it had run ahead. This kernel has four workgroups.
    kernel = Path(__file__).parents[1] / "emulator" / "fixtures" / "scaled-gfx950.amdgcn"
    assert cusim.run(kernel, memory="l2").cycles_per_iteration > 0


def test_spins_that_starve_their_signaller_end_with_an_error():
    with pytest.raises(DeadlockError, match="livelock: wave 8 never gets the LDS bus"):
        cusim.run("producer-consumer-flags", memory="l2", settings={"k": 256, "lds.forms.ds_read_b32.send": 64})
