"""The sampled caches against counts by hand, and against an LRU cache that sees every line."""

from collections import OrderedDict

import numpy as np
import pytest

from cusim.isa.decode import decode
from cusim.machine.load import load_machine, with_values
from cusim.memory.dispatch import last_to_end, start_times
from cusim.memory.traffic import LaunchTraffic, total_traffic
from cusim.workload import NO_ACCESS, Resources, Segment, Wave, Workload
from cusim.workload.launch import Launch, Stream

MACHINE = load_machine("mi355x")
LOAD, STORE = "global_load_dwordx4 v[0:3], v[4:5], off", "global_store_dwordx4 v[4:5], v[0:3], off"
KIB, MIB = 1 << 10, 1 << 20


def traffic(starts, trips, text=LOAD, warm=False, stride=KIB, hits=(None, None), machine=MACHINE, **stream):
    """Workgroup n moves 1 KiB in each trip, from `starts[n]` on."""
    starts, steps = np.array(starts), np.arange(trips)
    wave = Wave((Segment(np.zeros(1, np.int32), np.full(1, NO_ACCESS, np.int32), trips),))
    workload = Workload("test", "gfx950", (decode(text, "gfx950"),), ((wave,),), resources=Resources(1, 8))
    streams = (Stream(0, "X", 16, 16 * np.arange(64)[None], steps * stride, 100 * steps, starts, **stream),)
    launch = Launch(streams, np.full(len(starts), 100 * trips), lambda _: workload)
    found = LaunchTraffic(launch, workload, machine, launch.work * 1.0, 1, warm, hits)
    return total_traffic(found.by_buffer(workload, 0))


WORKGROUP = np.arange(256)


@pytest.mark.parametrize(("stream", "readers"), [(WORKGROUP % 8, 32), (WORKGROUP // 32, 4), (WORKGROUP, 1)])
def test_only_the_workgroups_of_one_die_share_its_l2(stream, readers):
    found = traffic(stream * MIB, 1024)
    assert found.l2_hit == pytest.approx(1 - 1 / readers, abs=0.002)
    assert found.hbm_bytes == pytest.approx(len(set(stream)) * MIB, rel=0.01)


@pytest.mark.parametrize(("kib", "l2", "llc"), [(64, 1, 1), (512, 0, 1), (2048, 0, 0)])
def test_a_launch_that_repeats_finds_what_fits(kib, l2, llc):
    found = traffic(WORKGROUP * kib * KIB, kib, warm=True)
    assert (found.l2_hit, found.llc_hit) == pytest.approx((l2, llc), abs=0.02)


def test_hits_in_l2_fall_off_gradually_as_a_problem_outgrows_it():
    found = [traffic(WORKGROUP * kib * KIB, kib, warm=True).l2_hit for kib in (80, 104, 128, 152, 176)]
    assert found == pytest.approx([1, 0.75, 0.5, 0.25, 0], abs=0.05)


def test_a_long_loop_finds_the_half_line_that_the_trip_before_brought():
    found = traffic(WORKGROUP * 1024 * MIB, 1 << 18, LOAD + " sc0 sc1", stride=512)
    assert found.l2_hit == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(("workgroups", "l2", "llc"), [(1 << 14, 1, 1), (1 << 17, 0, 1), (1 << 20, 0, 0)])
def test_the_workgroups_beyond_the_sample_fill_the_caches_too(workgroups, l2, llc):
    found = traffic(np.arange(workgroups) * KIB, 1, warm=True)
    assert (found.l2_hit, found.llc_hit) == pytest.approx((l2, llc), abs=0.02)


def test_what_all_workgroups_of_a_large_grid_share_comes_from_hbm_once():
    assert traffic(np.zeros(1 << 20, int), 64).hbm_bytes == pytest.approx(64 * KIB, rel=0.05)


def test_a_long_loop_round_a_small_ring_stays_in_l2():
    starts, steps = WORKGROUP * MIB, np.arange(32_000)
    wave = Wave((Segment(np.zeros(1, np.int32), np.full(1, NO_ACCESS, np.int32), len(steps)),))
    workload = Workload("ring", "gfx950", (decode(LOAD, "gfx950"),), ((wave,),), resources=Resources(1, 8))
    stream = Stream(0, "X", 16, 16 * np.arange(64)[None], steps % 64 * KIB, 100 * steps, starts)
    launch = Launch((stream,), np.full(len(starts), 100 * len(steps)), lambda _: workload)
    found = LaunchTraffic(launch, workload, MACHINE, launch.work * 1.0, 1, True, (None, None))
    assert total_traffic(found.by_buffer(workload, 0)).l2_hit == 1


def test_l1_serves_the_lines_that_one_workgroup_reads_again():
    found = traffic(WORKGROUP * MIB, 64, stride=512)
    assert (found.l1_hit, found.l2_hit) == pytest.approx((0.5, 0), abs=0.03)


def test_policy_bits_choose_the_caches():
    shared = WORKGROUP % 8 * MIB
    assert traffic(shared, 64, LOAD + " sc1").l2_hit == 0
    assert traffic(shared, 64, LOAD + " nt").l2_hit == pytest.approx(31 / 32)  # they all ask while it is on its way
    assert traffic(WORKGROUP * MIB, 64, LOAD + " nt", warm=True).hbm_bytes == 256 * 64 * KIB


def test_of_the_two_writes_of_a_line_one_hits_and_a_small_output_stays_out_of_hbm():
    found = traffic(WORKGROUP * MIB, 64, STORE)
    assert (found.l2_hit, found.llc_bytes, found.hbm_bytes) == (0.5, 256 * 64 * KIB, 0)
    assert traffic(WORKGROUP * 4 * MIB, 4096, STORE).hbm_bytes == pytest.approx(768 * MIB, rel=0.02)


def test_what_is_out_of_range_or_not_executed_moves_nothing():
    assert traffic([0, MIB], 64, ends=np.array([16 * KIB, 2 * MIB])).hbm_bytes == 80 * KIB
    assert traffic([0, MIB], 64, executions=np.array([64, 8])).hbm_bytes == 72 * KIB


def test_given_hit_rates_replace_the_simulated_ones():
    found = traffic(WORKGROUP * MIB, 64, hits=(0.6, 0.25))
    assert (found.l2_hit, found.llc_hit, found.hbm_bytes / found.l2_bytes) == pytest.approx((0.6, 0.25, 0.3))


def test_a_sample_agrees_with_every_line_where_workgroups_overlap_in_part():
    machine = with_values(MACHINE, {"chip.l2_size": MIB})
    starts = np.random.default_rng(0).integers(0, 16 * KIB, 768) * 128
    caches, hits = [OrderedDict() for _ in range(8)], 0
    for first in range(0, 768, 256):
        for trip in range(64):
            for workgroup in range(first, first + 256):
                cache, base = caches[workgroup % 8], starts[workgroup] // 128 + 8 * trip
                for line in range(base, base + 8):
                    hits += cache.pop(line, False)
                    cache[line] = True
                    if len(cache) > MIB // 128:
                        cache.popitem(last=False)
    assert traffic(starts, 64, machine=machine).l2_hit == pytest.approx(hits / (768 * 64 * 8), abs=0.01)


def test_a_die_takes_its_next_workgroup_when_a_place_comes_free():
    chip = with_values(MACHINE, {"chip.units": 4, "chip.dies": 2}).chip
    assert start_times(np.array([5.0, 1, 2, 1, 4, 1, 1, 1]), chip, 1).tolist() == [0, 0, 0, 0, 2, 1, 5, 1]


def test_a_long_workgroup_speeds_up_once_the_short_one_on_its_unit_has_ended():
    assert last_to_end(np.array([100.0, 60, 20]), 2, 2, 0.5) == 20 + 80 / 2
    assert last_to_end(np.array([100.0, 70, 20, 70]), 2, 2, 0.5) == 70
