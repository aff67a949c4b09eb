"""The check of a result must pass rounding, and nothing else."""

import ml_dtypes
import numpy as np
import pytest

from cusim.gpu.build import build_kernel
from cusim.gpu.emulated import EmulatedDevice
from cusim.gpu.reference import random_inputs, result_fault
from cusim.gpu.trial import run_trial
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from tests.schedule.running import planned


def judged(plan, inputs):
    return lambda result: result_fault(plan, inputs, result.astype(ml_dtypes.bfloat16).view(np.uint8).ravel())


@pytest.fixture(scope="module")
def product():
    plan = planned("pingpong", size="48x40x8192")
    (inputs,) = random_inputs(plan, np.random.default_rng(1))
    return inputs["a"].astype(np.float64), inputs["b"].astype(np.float64), judged(plan, inputs)


def test_a_rounded_product_passes(product):
    a, b, fault = product
    assert fault(a @ b.T) == ""


def test_one_missing_term_of_8192_is_found(product):
    a, b, fault = product
    assert "elements are wrong" in fault(a[:, 1:] @ b[:, 1:].T)


def test_an_element_that_was_never_written_is_found(product):
    a, b, fault = product
    c = a @ b.T
    c[5, 7] = np.nan
    assert fault(c).startswith("1 of 1,920 elements are wrong: C[5, 7] is nan")


@pytest.mark.parametrize(
    ("visible", "right"), [(np.tri(300), True), (np.tri(300, k=1), False), (np.tri(300) - np.eye(300, k=-299), False)]
)
def test_attention_passes_with_its_own_mask_only(visible, right):
    plan = planned("attention", batch=1, heads=2, kv_heads=1, sequence=300, causal=True)
    *_, inputs = random_inputs(plan, np.random.default_rng(1))
    q, k, v = (inputs[name].astype(np.float64) for name in "qkv")
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(128)) * visible
    assert (judged(plan, inputs)(weights @ v / weights.sum(axis=3, keepdims=True)) == "") == right


def test_a_write_past_the_end_is_found(clang):
    built = build_kernel(planned("split-k", size="64x64x128"))
    built.source.arguments["c"] -= 2
    with EmulatedDevice("gfx950") as device:
        assert "past the end" in run_trial(device, built).fault


def test_the_stopwatch_makes_no_kernel_spill_whose_sums_fill_the_agprs(clang):
    plan = load_plan("interleave", Options(gpu="mi300x", settings={"size": 4096}))
    assert "; ScratchSize: 0" in build_kernel(plan, timed=True).compiled.assembly
