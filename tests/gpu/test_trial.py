"""The check of a product must pass rounding, and nothing else."""

import ml_dtypes
import numpy as np
import pytest

from cusim.gpu.trial import product_fault
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.generate.source import generate

M, N, K = 48, 40, 8192


@pytest.fixture(scope="module")
def product():
    source = generate(load_plan("pingpong", Options(settings={"size": f"{M}x{N}x{K}"})))
    generator = np.random.default_rng(1)
    a, b = (generator.standard_normal((rows, K)).astype(ml_dtypes.bfloat16) for rows in (M, N))

    def fault(c, guard=0xFF):
        output = np.concatenate([c.astype(ml_dtypes.bfloat16).view(np.uint8).ravel(), np.full(8, guard, np.uint8)])
        return product_fault(source, a.ravel(), b.ravel(), output)

    return a.astype(np.float64), b.astype(np.float64), fault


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


def test_a_write_past_the_end_is_found(product):
    a, b, fault = product
    assert "past the end" in fault(a @ b.T, guard=0)
