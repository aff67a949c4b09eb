"""What the loop would take with a resource made free, and the warnings."""

import pytest

import cusim
from cusim.machine.load import load_machine
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.optimize.advice.speedup_bounds import speedup_bounds
from cusim.optimize.advice.trials import Trials
from cusim.predict.options import Options
from cusim.schedule.parse.load import load_scenario
from tests.optimize.advice.planted import ALONE, ASSEMBLY, SCENARIO, line_of, write


def advice_on(path, memory="l2", **options):
    return cusim.advise(path, memory=memory, **options).to_dict()


@pytest.mark.parametrize(
    ("holes", "memory", "resources"),
    [
        ({}, 3000, {"memory", "memory_latency"}),
        ({"shift": 8}, "l2", {"lds", "bank_conflicts"}),
        ({"after_read": "v_exp_f32 v40, v41\n" * 40}, "l2", {"valu"}),
        ({"after_read": "s_nop 15\n" * 20}, "l2", {"scalar"}),
        ({"between": "v_mfma_f32_32x32x16_bf16 a[16:31], v[8:11], v[12:15], a[16:31]\n" * 2}, "l2", {"matrix"}),
    ],
    ids=["memory", "lds", "valu", "scalar", "matrix"],
)
def test_the_resource_that_limits_the_loop_frees_the_most(tmp_path, holes, memory, resources):
    advice = advice_on(write(tmp_path / "kernel.s", ASSEMBLY, **holes), memory, **ALONE)
    assert set(list(advice["free"])[: len(resources)]) == resources
    assert all(advice["free"][resource] < 0.6 * advice["cycles"] for resource in resources)
    # Two waves on a SIMD have 16 MFMAs of 16 cycles each.
    assert all(cycles >= 512 for resource, cycles in advice["free"].items() if resource != "matrix")


def test_no_free_resource_beats_the_matrix_pipe_where_waves_spin():
    machine = load_machine("mi355x")
    subject = ScenarioSubject(load_scenario("producer-consumer-flags", {"k": 2048}), machine)
    trials = Trials(subject, machine, Options(memory="l2"))
    freed = dict(speedup_bounds(trials, HotLoop(subject.original, trials.timeline)))
    assert freed.pop("matrix") < 1024 <= min(freed.values())


def test_free_banks_give_the_pace_of_the_swizzled_scenario(tmp_path):
    swizzled = cusim.run(write(tmp_path / "a.toml", SCENARIO), memory="l2").cycles_per_iteration
    advice = advice_on(write(tmp_path / "b.toml", SCENARIO, swizzle="false"))
    assert advice["free"]["bank_conflicts"] == pytest.approx(swizzled, rel=0.01)


@pytest.mark.parametrize(
    ("holes", "kind", "text", "words"),
    [
        ({"after_read": "scratch_store_dword off, v40, off"}, "spill", "scratch_", "in each iteration"),
        ({"set_up": "scratch_store_dword off, v40, off"}, "spill", "scratch_", "not in the loop"),
        (
            {"set_up": "v_writelane_b32 v40, s8, 3", "after_read": "v_readlane_b32 s9, v40, 3"},
            "spill",
            "v_readlane",
            "Scalar",
        ),
        ({"after_read": "v_accvgpr_read_b32 v40, a20"}, "accumulator-copy", "v_accvgpr", "1 instruction at"),
    ],
)
def test_warnings_name_their_lines(tmp_path, holes, kind, text, words):
    path = write(tmp_path / "kernel.s", ASSEMBLY, **holes)
    (warning,) = advice_on(path, **ALONE)["warnings"]
    assert (warning["type"], warning["lines"]) == (kind, [line_of(path, text)])
    assert words in warning["message"]


def test_a_broadcast_or_a_copy_outside_the_loop_is_no_warning(tmp_path):
    holes = {"set_up": "v_accvgpr_write_b32 a0, 0", "after_read": "v_readlane_b32 s9, v0, 3"}
    assert advice_on(write(tmp_path / "kernel.s", ASSEMBLY, **holes), **ALONE)["warnings"] == []


@pytest.mark.parametrize(("cache", "warnings"), [(256, []), (252, ["instruction-cache"])])
def test_a_loop_larger_than_the_instruction_cache(tmp_path, cache, warnings):
    path = tmp_path / "kernel.s"
    body = "v_add_f32 v1, v1, v2\n" * 61  # with the three below, 64 instructions of 4 bytes
    path.write_text(
        f"s_mov_b32 s8, 9\nloop:\n{body}s_sub_u32 s8, s8, 1\ns_cmp_lg_u32 s8, 0\ns_cbranch_scc1 loop\ns_endpgm\n"
    )
    advice = advice_on(path, settings={"unit.instruction_cache": cache}, **ALONE)
    assert [each["type"] for each in advice["warnings"]] == warnings
