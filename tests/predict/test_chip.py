import json
from dataclasses import replace

import pytest
from msgspec.structs import replace as changed

from benchmarks.chip.cases import TOLERANCE, published
from cusim.engine.simulate import fill_unit, simulate
from cusim.errors import InputError
from cusim.machine.description import Chip
from cusim.machine.load import load_machine
from cusim.predict.chip import Demand, demand_of, estimate, estimate_chip, sustained_mhz
from cusim.predict.options import Options
from cusim.report.chip import chip_dict, chip_facts
from cusim.report.tables import as_text
from cusim.workload import Problem
from tests.report.small_runs import pingpong, straight

CHIP = Chip(dies=2, units=10, peak_mhz=2000, hbm_tb_per_s=1)
POWERED = changed(CHIP, dense_mhz={"f16": 1000, "fp8": 1200}, clock_exponent=0.5)
# A million cycles with the pipes 64% busy. Each cycle of latency past 1000 would add a thousand more.
DEMAND = Demand(
    Problem(10**12, 10, "f16"), "loaded", 1, 1e6, lambda latency, _: 1e3 * latency, matrix_cycles=6.4e5, traffic=1e9
)
# The rows that docs/whole-chip.md lists as known misses, and how far off they may be.
KNOWN_MISSES = {"hk-t2-4p8c": 0.12, "hk-bf16-gfx942-16384": 0.18}


def estimated(demand, chip, **given):
    return estimate(demand, chip, Options(**given))


def launched(timeline, workgroups, lds_bytes=100_000):
    """The timeline's workgroup as one of a grid, with as many on the unit as its LDS allows."""
    resources = replace(timeline.workload.resources, lds_bytes=lds_bytes)
    workload = replace(timeline.workload, resources=resources, problem=Problem(10**9, workgroups, "bf16"))
    return simulate(fill_unit(workload, timeline.machine), timeline.machine, "l2")


def test_time_is_cycles_over_the_clock_plus_the_launch():
    result = estimated(DEMAND, changed(CHIP, launch_us=10))
    assert result.seconds == pytest.approx(510e-6)
    assert result.tflops == pytest.approx(1 / 510e-6)
    assert (result.clock_mhz, result.clock_basis, result.limit) == (2000, "peak", "units")


def test_a_denser_schedule_loses_clock():
    assert estimated(DEMAND, POWERED).clock_mhz == pytest.approx(1000 / 0.8)
    dense = estimated(replace(DEMAND, cycles=6.4e5), POWERED)
    assert (dense.clock_mhz, dense.clock_basis) == (pytest.approx(1000), "sustained")
    assert dense.tflops / estimated(DEMAND, POWERED).tflops == pytest.approx(1.25)  # for 1.56 times fewer cycles
    assert estimated(replace(DEMAND, cycles=1e7), POWERED).clock_mhz == 2000


def test_a_type_with_no_clock_of_its_own_takes_its_twin_or_the_lowest():
    assert [sustained_mhz(POWERED, dtype, 1) for dtype in ("bf8", "bf16")] == [1200, 1000]


def test_a_given_clock_is_kept():
    result = estimated(DEMAND, POWERED, clock_mhz=2500)
    assert (result.clock_mhz, result.clock_basis, result.seconds) == (2500, "given", pytest.approx(400e-6))


def test_the_unit_is_simulated_with_the_memory_that_the_hit_rates_and_the_clock_imply():
    chip, asked = changed(CHIP, l2_ns=200, llc_ns=600, hbm_ns=2000, llc_tb_per_s=10), []
    demand = replace(DEMAND, cycles_at=lambda *memory: asked.append(memory) or 2e6)
    result = estimated(demand, chip, l2_hit=0.5, llc_hit=0.5)
    # Half from L2 and a quarter from each of the others is 750 ns. HBM fills at 4 TB/s, which ten units share.
    assert (result.round_trip_ns, result.unit_gb_per_s, result.cycles) == (750, 400, 2e6)
    assert asked == [(1500, 200)]
    assert estimated(replace(demand, memory="500"), chip).cycles == 1e6
    assert len(asked) == 1


def test_the_loaded_run_is_a_floor():
    assert estimated(DEMAND, changed(CHIP, l2_ns=100)).cycles == 1e6


def test_clock_and_latency_settle_together():
    result = estimated(DEMAND, changed(POWERED, l2_ns=1000))
    # A microsecond is as many cycles as the clock has MHz, so f = 1000 * (1000 * f / 640,000) ** 0.5 = 1562.5.
    assert result.clock_mhz == pytest.approx(1562.5, rel=0.1)
    assert result.cycles == pytest.approx(1000 * result.clock_mhz, rel=0.03)


@pytest.mark.parametrize(
    ("limits", "hits", "level", "seconds"),
    [
        ({"l2_tb_per_s": 0.4}, (1, 0), "l2", 2.5e-3),
        ({"llc_tb_per_s": 0.25}, (0.5, 1), "llc", 2e-3),
        ({"hbm_efficiency": 0.5}, (0.2, 0.5), "hbm", 0.8e-3),
    ],
)
def test_each_level_caps_the_chip(limits, hits, level, seconds):
    result = estimated(DEMAND, changed(CHIP, **limits), l2_hit=hits[0], llc_hit=hits[1])
    assert (result.limit, result.seconds) == (level, pytest.approx(seconds))
    assert "the bandwidth of the chip's" in as_text([chip_facts(result)])


def test_usual_hit_rates_follow_the_size_and_the_memory_setting():
    chip = changed(CHIP, l2_hit=0.75, llc_hit=0.9, llc_reach=1e8, llc_falloff=0.5)

    def hits(unique_bytes, memory="loaded"):
        problem = replace(DEMAND.problem, unique_bytes=unique_bytes)
        result = estimated(replace(DEMAND, problem=problem, memory=memory), chip)
        return result.l2_hit, result.llc_hit

    assert hits(10**7) == (0.75, 0.9)
    assert hits(4 * 10**8) == pytest.approx((0.6, 0.45))  # two fifths of the traffic is first touches
    assert hits(10**7, "l2")[0] == 1
    assert hits(10**7, "hbm") == (0, 0)


@pytest.mark.parametrize(("workgroups", "rounds"), [(1, 1), (256, 1), (257, 2), (1024, 4)])
def test_a_partial_round_costs_a_whole_one(workgroups, rounds):
    timeline = launched(pingpong(), workgroups)
    demand = demand_of(timeline)
    assert demand.cycles == rounds * timeline.cycles
    assert demand.rounds == workgroups / 256
    assert demand.matrix_cycles == pytest.approx(12 * 512 * workgroups / 256)
    assert demand.traffic == 12 * 8 * 1024 * workgroups


@pytest.mark.parametrize("timeline", [pingpong(), straight(["s_sleep 20"], waves=4)], ids=["busy", "idle"])
def test_a_last_round_with_fewer_workgroups_on_a_unit_is_near_its_own_simulation(timeline):
    pair, alone = launched(timeline, 3 * 256, 80_000), launched(timeline, 256, 80_000)
    assert (len(pair.workload.groups), len(alone.workload.groups)) == (2, 1)
    assert demand_of(pair).cycles == pytest.approx(pair.cycles + alone.cycles, rel=0.03)


def test_a_folded_loop_counts_in_full():
    demand = demand_of(launched(pingpong(300), 256))
    assert demand.traffic == 300 * 8 * 1024 * 256
    assert demand.matrix_cycles == pytest.approx(300 * 512)


def test_a_slower_memory_lengthens_a_schedule_that_waits_for_it():
    demand = demand_of(launched(pingpong(), 256))
    assert demand.cycles_at(5000, 64) > 12 * 5000
    assert demand.cycles_at(200, 2) > 12 * 8 * 1024 / 2 > demand.cycles_at(200, 64)


def test_no_size_gives_no_estimate():
    assert estimate_chip(pingpong(), Options()) is None


@pytest.mark.parametrize("given", [{"clock_mhz": 1.7}, {"clock_mhz": float("nan")}, {"l2_hit": 75}, {"llc_hit": -1}])
def test_impossible_assumptions_are_refused(given):
    with pytest.raises(InputError):
        Options(**given)


def test_the_report_always_gives_the_clock_and_the_hit_rates():
    result = estimated(DEMAND, POWERED, l2_hit=0.8, llc_hit=0.5)
    text = as_text([chip_facts(result)])
    assert "1,250 MHz" in text
    assert "80.0% in L2, 50.0% of the rest" in text
    assert json.loads(json.dumps(chip_dict(result))).keys() >= {"tflops", "clock_mhz", "l2_hit", "llc_hit"}


def test_the_machine_files_give_amds_sustained_clock():
    utilization = 843e12 / (304 * 2048 * 1447e6)
    assert sustained_mhz(load_machine("mi325x").chip, "bf16", utilization) == pytest.approx(1447, rel=0.002)


@pytest.mark.parametrize("case", [case for case in published() if case.use == "target"], ids=lambda case: case.id)
def test_held_out_kernels_are_near_their_published_tflops(case):
    assert case.predict().tflops == pytest.approx(case.tflops, rel=KNOWN_MISSES.get(case.id, TOLERANCE))
