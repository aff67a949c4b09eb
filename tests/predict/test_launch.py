"""The time of whole launches: what must hold for any, and small ones with known answers."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cusim
from benchmarks.chip.cases import published
from cusim.machine.load import load_machine
from cusim.memory.levels import level_rates
from cusim.predict.clock import sustained_mhz
from cusim.predict.options import Options
from tests.cli.invoke import invoke

CASES = Path(__file__).parent / "cases"
SKINNY, BUFFERED = CASES / "launch" / "skinny.toml", CASES / "launch" / "double-buffered.toml"


def chip(source, **options):
    return cusim.compare(source, **options)[0].to_dict()["chip"]


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    m=st.sampled_from([1, 100, 4096, 30000]),
    n=st.sampled_from([256, 5000, 65536]),
    k=st.sampled_from([256, 1024]),
    band=st.integers(1, 8),
    gpu=st.sampled_from(["mi300x", "mi355x"]),
    memory=st.sampled_from(["loaded", "cold"]),
)
def test_no_level_moves_more_than_its_rate_and_hbm_moves_what_no_cache_holds(m, n, k, band, gpu, memory):
    found = chip(BUFFERED, gpu=gpu, memory=memory, settings={"size": f"{m}x{n}x{k}", "grid.band": band})
    machine = load_machine(gpu)
    for level, rate in level_rates(machine, found["clock_mhz"]).items():
        assert found["tb_per_s"][level] * 1e12 <= rate
    held, inputs = machine.chip.llc_size + machine.chip.l2_size * machine.chip.dies, 2 * (m + n) * k
    least = max(inputs + 2 * m * n - held, inputs * (memory == "cold"))
    assert found["tb_per_s"]["hbm"] * 1e12 * found["seconds"] >= 0.97 * least  # the caches see a sample
    assert sum(found["phases"].values()) == pytest.approx(found["seconds"])
    assert min(found["phases"].values()) >= 0


@pytest.mark.parametrize(
    ("source", "size"), [(SKINNY, "16x65536x2048"), (BUFFERED, "4096x4096x1024"), (BUFFERED, "300x1000x512")]
)
@pytest.mark.parametrize("memory", ["loaded", "cold"])
def test_a_scenario_and_its_code_object_take_the_same_time(clang, tmp_path_factory, source, size, memory):
    built = cusim.build(source, tmp_path_factory.mktemp("built"), settings={"size": size})
    own, compiled = (
        chip(source, settings={"size": size}, memory=memory),
        chip(built.code_object, args={"grid_x": built.grid}, memory=memory),
    )
    assert compiled["seconds"] == pytest.approx(own["seconds"], rel=0.05)
    assert compiled["l2_hit"] == pytest.approx(own["l2_hit"], abs=0.02)


def test_one_more_tile_takes_no_longer_where_every_unit_has_room():
    fewer, more = (chip(SKINNY, settings={"n": n, "k": 2048})["seconds"] for n in (32640, 32768))
    assert more == pytest.approx(fewer, rel=0.03)


def test_a_few_workgroups_leave_most_units_idle_and_one_past_a_round_costs_most_of_another():
    few, full, over = (chip("pingpong", settings={"size": f"256x{256 * count}x1024"}) for count in (16, 256, 257))
    assert few["phases"]["idle"] > 10 * few["phases"]["loop"]
    assert 1.4 < over["seconds"] / full["seconds"] < 2


def test_hit_rates_act_on_the_cycles_as_on_the_time():
    usual, missing = (
        cusim.run("pingpong", settings={"k": 1024}, **given) for given in ({}, {"l2_hit": 0.1, "llc_hit": 0.1})
    )
    assert missing.cycles_per_iteration > 1.5 * usual.cycles_per_iteration
    assert missing.seconds > 1.3 * usual.seconds
    assert "memory" in missing.limit


@pytest.mark.parametrize(("name", "hit"), [("bad", 0.75), ("good", 0.96)])
def test_a_line_is_shared_only_on_its_die(name, hit):
    found = chip(CASES / "launch" / f"shared-stream-{name}.s", args={"grid_x": 256}, memory="cold")
    assert found["l2_hit"] == pytest.approx(hit, abs=0.015)


def test_each_workgroup_of_a_causal_grid_counts_as_it_is():
    def run(**args):
        return cusim.run(CASES / "timing" / "first-workgroup.s", gpu="gfx942", waves=4, memory="l2", args=args)

    assert run(grid_x=1).to_dict()["instructions"] == run(grid_x=200, workgroup_id_x=0).to_dict()["instructions"] == 56
    found = run(grid_x=200).to_dict()["chip"]
    assert found["tflops"] * found["seconds"] * 1e12 == pytest.approx(4 * 8192 * (200 * 199 + 2 * 200), rel=0.01)
    assert found["cycles"] > 2 * 199 * 16


def test_a_kernel_with_no_grid_says_what_is_missing():
    done = invoke("run", str(CASES / "launch" / "shared-stream-good.s"), "--memory", "l2")
    assert "--arg grid_x=N" in done.out


def test_a_copy_that_no_cache_holds_goes_at_the_rate_of_hbm():
    found = chip(CASES / "launch" / "copy.s", waves=4, args={"grid_x": 1 << 18, "pitch": 4096})
    assert found["seconds"] == pytest.approx(2**31 / level_rates(load_machine("mi355x"), 1)["hbm"], rel=0.1)
    assert (found["limit"], list(found["guesses"])) == ("hbm", [])


def test_workgroups_that_end_at_once_move_nothing_however_late_in_the_grid():
    found = chip(CASES / "launch" / "copy.s", waves=4, args={"grid_x": 1 << 19, "pitch": 4096})
    assert sum(each["hbm_bytes"] for each in found["buffers"]) == pytest.approx(2**31, rel=0.05)


def test_a_missing_stride_is_named_next_to_the_time():
    lines = str(cusim.run(CASES / "launch" / "copy.s", waves=4, args={"grid_x": 256})).splitlines()
    after_time = lines[1 + next(at for at, line in enumerate(lines) if line.startswith("  Time"))]
    assert "--arg pitch=N" in after_time


def test_a_trip_count_from_memory_is_named_as_a_guess(tmp_path):
    loop = "s_load_dword s9, s[6:7], 0\ns_waitcnt lgkmcnt(0)\n"
    loop += ".Lagain:\ns_sub_u32 s9, s9, 1\ns_cmp_lg_u32 s9, 0\ns_cbranch_scc1 .Lagain\n"
    (path := tmp_path / "k.s").write_text(
        (CASES / "launch" / "copy.s").read_text().replace(".Ldone:", loop + ".Ldone:")
    )
    (guess,) = chip(path, waves=4, args={"grid_x": 256, "pitch": 4096})["guesses"]
    assert "runs 64 times" in guess


def test_an_unaligned_wide_lds_read_takes_a_cycle_for_each_lane():
    assert cusim.run(CASES / "timing" / "unaligned-lds.s", waves=1, memory="l2").cycles_per_iteration == pytest.approx(
        64 * 64, rel=0.01
    )


def test_the_shadow_of_an_mfma_is_not_blamed_on_another_simd():
    causes = cusim.run(CASES / "timing" / "packed.s", waves=1, memory="l2").to_dict()["idle_causes"]
    assert (causes["other_mfma"], causes["mfma_shadow"] > 0.1) == (0, True)


def test_compare_leads_with_time_and_says_when_iterations_differ_in_size():
    text = str(cusim.compare("pingpong", "pingpong-fp8", settings={"size": 1024}))
    assert text.index("Time of the launch") < text.index("Cycles per iteration")
    assert "different amounts of work" in text
    assert "different amounts" not in str(cusim.compare("pingpong", "lockstep", settings={"size": 1024}))


def test_valu_and_memory_work_lower_the_clock_too():
    chip = load_machine("mi355x").chip
    assert (
        chip.peak_mhz
        == sustained_mhz(chip, 0.1, {})
        > sustained_mhz(chip, 0.9, {})
        > sustained_mhz(chip, 0.9, {"hbm": 0.8})
    )


@pytest.mark.parametrize("given", [{"clock_mhz": 1.7}, {"clock_mhz": float("nan")}, {"l2_hit": 75}, {"llc_hit": -1}])
def test_impossible_assumptions_are_refused(given):
    with pytest.raises(cusim.InputError):
        Options(**given)


def test_the_orders_of_a_large_grid_rank_as_published():
    rows = sorted((case for case in published() if case.id.startswith("hk-t4-14592")), key=lambda case: case.tflops)
    found = [case.predict() for case in rows]
    assert [each["tflops"] for each in found] == sorted(each["tflops"] for each in found)
    assert [each["l2_hit"] for each in found] == pytest.approx([case.l2_hit for case in rows], abs=0.05)
