"""The memory pipe, and latency under load."""

from dataclasses import replace

import numpy as np
import pytest

from cusim.analysis.iterations import loop_of
from cusim.engine.simulate import simulate
from cusim.errors import InputError
from cusim.machine.load import load_machine, with_values
from cusim.memory.setting import memory_setting
from cusim.timeline import State
from cusim.workload import Access, ChipLoad, Mix
from tests.engine.programs import LOAD, PLAIN, Loop, issues, run, workload

WAIT = "s_waitcnt vmcnt(0)"


@pytest.mark.parametrize(("memory", "latency"), [("l2", 216), ("hbm", 880), (500, 500)])
def test_latency_follows_the_setting(memory, latency):
    wave = run([LOAD, WAIT], memory=memory).waves[0]
    assert wave.issue.tolist() == [0, latency]
    assert wave.stall[1] == State.WAIT_MEMORY


def test_reused_lines_and_scratch_hit_in_cache():
    assert issues([(LOAD, Access(lines=8, mix=Mix(l1_miss=0))), WAIT], memory="hbm") == [0, 120]
    assert issues(["scratch_load_dword v1, off, off", WAIT], memory="hbm") == [0, 168]


def test_a_hit_waits_behind_a_miss():
    wave = run([LOAD, (LOAD, Access(lines=8, mix=Mix(l1_miss=0)))], memory=500).waves[0]
    assert wave.complete.tolist() == [500, 501]


def test_stores_count_and_the_end_of_a_wave_drains_them():
    assert issues(["buffer_store_dword v1, v2, s[4:7], 0 offen", "s_endpgm"], memory=300) == [0, 300]


def test_a_wide_scalar_load_counts_twice():
    assert issues(["s_load_dword s0, s[2:3], 0x0", "s_waitcnt lgkmcnt(1)"]) == [0, 4]
    assert issues(["s_load_dwordx2 s[0:1], s[2:3], 0x0", "s_waitcnt lgkmcnt(1)"]) == [0, 264]


def test_a_scalar_load_misses_only_the_first_time():
    wave = run([Loop(2, "s_load_dword s0, s[2:3], 0x0", "s_waitcnt lgkmcnt(0)")]).waves[0]
    assert (wave.complete - wave.issue)[::2].tolist() == [213 + 48, 48]


@pytest.mark.parametrize(
    ("line", "cycles"),
    [
        ("buffer_load_dword v40, v39, s[4:7], 0 offen", 4),
        ("buffer_load_dwordx2 v[40:41], v39, s[4:7], 0 offen", 16),
        (LOAD, 16),
        ((LOAD, Access(lines=64, mix=Mix(l1_miss=0))), 64),
    ],
)
def test_the_address_unit_sets_the_sustained_rate(line, cycles):
    times = issues([line] * 40)
    assert times[:4] == [0, 4, 8, 12]
    assert times[-1] - times[-11] == 10 * cycles


def test_bytes_in_flight_cap_the_bandwidth():
    # 32 KB is 32 of these loads, and they take 2000 cycles to come back.
    times = issues([LOAD] * 130, memory=2000)
    assert times[-1] - times[-33] == 2000


def test_issue_stalls_while_vmcnt_is_full():
    times = issues(["buffer_load_dword v40, v39, s[4:7], 0 offen"] * 64, memory=2000)
    assert times[-2:] == [248, 2000]


def test_a_clause_keeps_the_address_path():
    lines = ["s_barrier", LOAD, LOAD]

    def order(clauses):
        waves = run(lines, lines, values=PLAIN | {"memory.clauses": clauses}).waves
        return [wave.issue.tolist()[1:] for wave in waves]

    assert order(True) == [[12, 16], [20, 24]]
    assert order(False) == [[12, 20], [16, 24]]


def test_an_idle_address_unit_has_to_wake():
    assert issues([LOAD, LOAD, "s_sleep 10", LOAD], values={}) == [8, 12, 656, 668]


def round_trip(load, loads, seed=0, **values):
    lines = [Loop(200, *[load] * loads, WAIT, "s_sleep 10", "s_branch 0")]
    timeline = run(lines, gpu="mi355x", memory="loaded", values=PLAIN | values, seed=seed)
    wave = timeline.waves[0]
    first_loads = wave.code == 0
    return (wave.complete - wave.issue)[first_loads][50:], loop_of(timeline)


def test_latency_under_load_grows_with_demand():
    light, heavy = (round_trip(LOAD, loads, **{"chip.l2_hit": 0.2})[0].mean() for loads in (1, 30))
    assert heavy > 1.1 * light


def test_streaming_loads_come_from_hbm_at_its_share():
    assert round_trip(LOAD + " nt", 1)[0].mean() > 1.5 * round_trip(LOAD, 1)[0].mean()
    loop = round_trip(LOAD + " nt", 60, **{"chip.hbm_tb_per_s": 2, "chip.hbm_efficiency": 1})[1]
    share = 2e6 / 256 / load_machine("mi355x").chip.typical_mhz
    assert loop.cycles_per_iteration == pytest.approx(60 * 1024 / share, rel=0.1)


def test_latency_under_load_has_a_seeded_long_tail():
    values = {"memory.loaded_latency": 600, "memory.loaded_spread": 0.5, "chip.l2_hit": 1, "chip.late_hits": 0}
    first, again, other = (round_trip(LOAD, 1, seed, **values)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.percentile(first, 95) > 1.6 * np.median(first)


@pytest.mark.parametrize("text", ["lodaed", "-5", "1e3", "", "9" * 30])
def test_a_bad_setting_is_refused(text):
    with pytest.raises(InputError, match="unknown memory setting"):
        memory_setting(text)


def code_cycles(count, repeats, first_round=False):
    """What misses add to a loop of `count` eight-byte instructions, with a cache of 1 KiB."""
    lines = [Loop(repeats, *["v_fma_f32 v1, v2, v3, v4"] * count)]
    code = replace(workload(lines), chip=ChipLoad(1, 2000, first_round))
    machines = (
        with_values(load_machine("mi300x"), PLAIN | {"unit.instruction_cache": 1024, "unit.instruction_miss": miss})
        for miss in (100, 0)
    )
    slow, fast = (simulate(code, machine, "l2").cycles for machine in machines)
    return slow - fast


def test_code_misses_once_in_the_first_round_and_on_every_trip_if_it_outgrows_the_cache():
    assert code_cycles(128, 10) == 0
    assert code_cycles(128, 10, first_round=True) == 16 * 100
    assert code_cycles(136, 10) == (10 * 17 - 1) * 100  # the wave starts with its first line
