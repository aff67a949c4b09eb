"""Kernels that Triton compiled are the independent test of the instruction tables."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from cusim.api.emulate import emulate
from cusim.emulator.paths.compiled import kernel_workload
from cusim.errors import InputError
from cusim.isa.read import read_kernel
from cusim.machine.load import load_machine
from tests.cli.invoke import invoke

FIXTURES = Path(__file__).parent / "fixtures"
BF16 = ml_dtypes.bfloat16


def dynamic_lds(path):
    """As Triton reported it."""
    return int(re.search(r"Dynamic LDS: (\d+)", path.read_text())[1])


def run(name, args, **options):
    path = FIXTURES / f"{name}.amdgcn"
    emulate(path, args, lds=dynamic_lds(path), **options)


def normal(seed, shape, dtype):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_close(result, expected):
    """To the rounding of the result's type, and of a sum in f32."""
    relative = max(float(ml_dtypes.finfo(result.dtype).eps), 1e-5)
    np.testing.assert_allclose(result.astype(np.float64), expected, rtol=relative, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "inputs", "output", "tile", "transposed"),
    [
        ("pingpong-gfx942", np.float16, np.float16, 256, True),
        ("pingpong-gfx950", BF16, BF16, 256, True),
        ("plain-gfx942", BF16, BF16, 256, True),
        ("plain-gfx950", np.float16, np.float16, 256, True),
        ("fp8-gfx942", ml_dtypes.float8_e4m3fnuz, np.float32, 128, True),
        ("fp8-gfx950", ml_dtypes.float8_e4m3fn, np.float32, 128, False),
    ],
)
@pytest.mark.parametrize(("completion", "order", "tiles"), [("early", "forward", 2), ("late", "reverse", 1)])
def test_matmul(name, inputs, output, tile, transposed, completion, order, tiles):
    m, n, k = tile, tiles * tile, 384 if tile == 128 else 192
    a, b = normal(1, (m, k), inputs), normal(2, (n, k) if transposed else (k, n), inputs)
    c = np.full((m, n), np.nan, output)
    run(name, [a, b, c, m, n, k, k, b.shape[1], n], grid=tiles, completion=completion, order=order)
    assert_close(c, a.astype(np.float64) @ (b.T if transposed else b).astype(np.float64))


@pytest.mark.parametrize(("name", "inputs"), [("ragged-gfx942", np.float16), ("ragged-gfx950", BF16)])
def test_masks_keep_a_ragged_matmul_inside_its_buffers(name, inputs):
    m, n, k = 144, 176, 208
    a, b, c = normal(1, (m, k), inputs), normal(2, (k, n), inputs), np.full((m, n), np.nan, np.float32)
    run(name, [a, b, c, m, n, k, k, n, n], grid=(2, 2), completion="late")
    assert_close(c, a.astype(np.float64) @ b.astype(np.float64))


def test_block_scaled_fp8_by_fp4():
    size, k = 64, 512
    a, b = normal(1, (size, k), ml_dtypes.float8_e4m3fn), normal(2, (size, k), ml_dtypes.float4_e2m1fn)
    packed = b.view(np.uint8)[:, 0::2] | b.view(np.uint8)[:, 1::2] << 4
    scales = np.random.default_rng(3).integers(124, 129, (2, size, k // 32), np.uint8)
    c = np.full((size, size), np.nan, np.float32)
    run("scaled-gfx950", [a, packed, scales[0], scales[1], c, k])
    factors = np.exp2(scales.repeat(32, axis=2) - 127.0)
    assert_close(c, (a.astype(np.float64) * factors[0]) @ (b.astype(np.float64) * factors[1]).T)


@pytest.mark.parametrize(("name", "dtype"), [("attention-gfx942", np.float16), ("attention-gfx950", BF16)])
def test_causal_attention(name, dtype):
    length, scale = 256, 0.125
    q, k, v = (normal(seed, (length, 64), dtype) for seed in range(3))
    out = np.full((length, 64), np.nan, dtype)
    run(name, [q, k, v, out, length, scale], grid=2, completion="late")
    weights = np.tril(np.exp(q.astype(np.float64) @ k.astype(np.float64).T * scale))
    expected = weights / weights.sum(1, keepdims=True) @ v.astype(np.float64)
    np.testing.assert_allclose(out.astype(np.float64), expected, atol=2 * float(ml_dtypes.finfo(dtype).eps))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.amdgcn")), ids=lambda path: path.stem)
def test_every_address_role_and_size_is_found_with_no_options(path):
    kernel = read_kernel(path)
    found = kernel_workload(kernel, load_machine(kernel.target))
    assert found.resources.lds_bytes == dynamic_lds(path)
    assert all(access.exact for access in found.accesses)
    assert not any("unknown" in sentence for sentence in found.assumptions)
    assert all(found.code[wave.head].opcode.startswith("v_mfma") for wave in found.waves())
    assert {wave.role for wave in found.waves()} == ({"leader", "follower"} if "pingpong" in path.name else {""})


@pytest.mark.parametrize(
    ("name", "mfmas"), [("pingpong-gfx942", 128), ("plain-gfx942", 128), ("pingpong-gfx950", 32), ("plain-gfx950", 64)]
)
def test_run_needs_no_options(name, mfmas):
    result = invoke("run", str(FIXTURES / f"{name}.amdgcn"), "--json").json
    assert result["mfma_per_iteration"] == pytest.approx(mfmas)  # the compiler unrolled the last of them by two
    assert result["mfma_utilization"] == pytest.approx(2 * mfmas * 16 / result["cycles_per_iteration"], rel=0.05)


def test_the_wrong_number_of_arguments_is_refused():
    with pytest.raises(InputError, match=r"matmul takes 11 arguments \(pointer, pointer, pointer, 4 bytes.*not 1"):
        run("fp8-gfx942", [None])
