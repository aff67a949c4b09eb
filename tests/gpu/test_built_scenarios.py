"""Every built-in scenario, as a code object: the right product, no faults, and the scenario's timing."""

import ml_dtypes
import numpy as np
import pytest

import cusim
from cusim.errors import InputError
from cusim.gpu.build import build_kernel
from cusim.gpu.emulated import EmulatedDevice
from cusim.gpu.trial import run_trial
from cusim.schedule.parse.load import builtin_scenarios
from tests.cli.invoke import invoke
from tests.schedule.running import planned

pytestmark = pytest.mark.usefixtures("clang")
SCHEDULES = [name for name in builtin_scenarios() if "/grid-" not in name]  # those differ in size and order only


def is_right(name, gpu=None, **settings):
    plan = planned(name, gpu, **settings)
    with EmulatedDevice(plan.machine.target) as device:
        return run_trial(device, build_kernel(plan)).correct


@pytest.mark.parametrize("name", SCHEDULES)
def test_it_checks_clean_and_simulates_within_5_percent_of_its_scenario(name, tmp_path):
    settings = (
        {"sequence": 2048}
        if name.startswith("attention")
        else {}
        if name == "split-k"
        else {"k": 32 * planned(name).tile.k}
    )
    built = cusim.build(name, tmp_path, settings=settings)
    assert built.to_dict()["notes"] == []

    checked = invoke("check", built.code_object, "--json")
    assert (checked.code, checked.json["findings"]) == (0, [])

    scenario = cusim.run(name, memory="l2", settings=settings).to_dict()
    kernel = cusim.run(built.code_object, gpu=scenario["gpu"], memory="l2").to_dict()
    steps_per_trip = kernel["mfma_per_iteration"] / scenario["mfma_per_iteration"]
    assert steps_per_trip == planned(name).unroll
    assert kernel["cycles_per_iteration"] / steps_per_trip == pytest.approx(scenario["cycles_per_iteration"], rel=0.05)
    assert kernel["bank_conflicts"] == []


@pytest.mark.parametrize("name", [name for name in SCHEDULES if not name.startswith("attention")])
def test_a_gemm_gives_the_right_product(name):
    """One tile and five K steps: whole trips and steps left over, with two stages or three."""
    tile = planned(name).tile
    assert is_right(name, m=tile.m, n=tile.n, k=5 * tile.k)


@pytest.mark.parametrize(
    ("name", "gpu", "settings"),
    [
        ("attention", "mi355x", {"sequence": 170, "causal": True}),
        ("attention-lockstep", "mi300x", {"sequence": 70, "head_size": 64, "dtype": "f16"}),
        ("attention-interleave", "mi355x", {"sequence": 130, "tile": "256x64", "head_size": 64}),
    ],
)
def test_attention_gives_the_right_result(name, gpu, settings):
    assert is_right(name, gpu, batch=1, heads=1, kv_heads=1, **settings)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("interleave-mxfp4", {"dtype": "mxfp8", "tile": "64x64x128", "size": "70x64x384", "lds_width": 8}),
        ("split-k", {"dtype": "int8", "size": "5x70x1280", "split_k": 3}),
        ("preshuffled", {"dtype": "mxfp4", "tile": "64x128x256", "mfma": "32x32", "size": "64x130x512"}),
    ],
)
def test_formats_and_routes_combine(name, settings):
    assert is_right(name, **settings)


def test_a_caller_can_lay_out_the_arguments_and_launch_both_kernels(tmp_path):
    settings = {"dtype": "mxfp8", "tile": "32x64x128", "size": "20x70x256", "split_k": 2, "output": "f32"}
    built, random = cusim.build("preshuffled", tmp_path, settings=settings), np.random.default_rng(0)
    a, b = (random.integers(-2, 3, (rows, 256)).astype(ml_dtypes.float8_e4m3fn) for rows in (20, 70))
    a_scales, b_scales = (random.integers(126, 129, (rows, 8), np.uint8) for rows in (20, 70))
    plain = {"a": a, "b": b, "a_scales": a_scales, "b_scales": b_scales}
    partials, c = np.zeros((2, 20, 70), np.float32), np.zeros((20, 70), np.float32)
    cusim.emulate(built.code_object, [*map(built.shuffle, plain, plain.values()), partials, None], grid=built.grid)
    cusim.emulate(built.reduce.code_object, [partials, c, None], grid=built.reduce.grid)
    left, right = (x.astype(float) * 2.0 ** (s.repeat(32, 1) - 127.0) for x, s in ((a, a_scales), (b, b_scales)))
    assert np.array_equal(c, left @ right.T)
    assert "reshape(-1, 16, 4, 4, 16).transpose(0, 2, 3, 1, 4)" in built.to_dict()["layout"]["b"]
    with pytest.raises(InputError, match=r"`b` has 5,120 bytes, and must have 17,920"):
        built.shuffle("b", a)
