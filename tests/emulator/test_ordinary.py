"""HIP kernels in many styles, compiled by clang and used unedited, with no options but the kernel's name."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import cusim
from cusim.isa.llvm import find_tool

SOURCE = Path(__file__).parent / "fixtures" / "ordinary.hip"


@pytest.fixture(scope="module")
def built(clang, tmp_path_factory):
    """Assembly for gfx950. For gfx942, a code object whose loops stay rolled up, and its listing."""
    folder = tmp_path_factory.mktemp("ordinary")
    common = [clang, "-x", "hip", "--cuda-device-only", "-nogpuinc", "-nogpulib", SOURCE]
    for options in (
        "--offload-arch=gfx950 -O3 -S -o k.s",
        "--offload-arch=gfx942 -Os -g --no-gpu-bundle-output -o k.co",
    ):
        subprocess.run([*common, *options.split()], cwd=folder, check=True)
    listing = subprocess.run([find_tool("llvm-objdump"), "-d", "k.co"], cwd=folder, check=True, capture_output=True)
    (folder / "k.dump").write_bytes(listing.stdout)
    return folder


def launches():
    """For each kernel: its arguments, its launch, the array that it fills, and what NumPy makes of the inputs."""
    random, f16, f32 = np.random.default_rng(0), np.float16, np.float32

    def values(*shape, dtype=f32):
        return random.integers(-2, 3, shape).astype(dtype)

    a, b, c = values(16, 20), values(20, 12), np.zeros((16, 12), f32)
    yield "tiled", ([a, b, c, 16, 12, 20], {"block": (16, 16)}, c, a @ b)
    a, c = values(64, 64), np.zeros((64, 64), f32)
    yield "transpose", ([a, c, 64], {"grid": (2, 2), "block": (32, 8)}, c, a.T)
    a, c = values(1500), np.zeros(1, f32)
    yield "reduce", ([a, c, np.uint64(1500)], {"grid": 2, "block": 256, "lds": 1024}, c, a.sum())
    a, c = values(2, 300, dtype=ml_dtypes.bfloat16), np.zeros((2, 300), ml_dtypes.bfloat16)
    powers = np.exp(a.astype(f32) / 2)
    yield "softmax", ([a, c, 300, 0.5], {"grid": 2, "block": 256}, c, powers / powers.sum(1, keepdims=True))
    a, b, c = values(128, 64, dtype=f16), values(128, 64, dtype=f16), np.zeros((128, 128), f32)
    yield "dbuf", ([(a, b, c, 128, 128, 64)], {"block": 256}, c, a.astype(f32) @ b.T)
    a, b, c = values(128, 128, dtype=f16), values(64, 128, dtype=f16), np.zeros((128, 64), f32)
    yield "pp", ([a, b, c, 128, 64, 128], {"block": 512}, c, a.astype(f32) @ b.T)
    a, b, c = values(32, 24), values(32, 24), np.zeros((32, 32), f32)
    yield "sgemm", ([a, b, c, 32, 24, 9, 2.0], {"block": (128, 2)}, c, 2 * a @ b.T)
    a, c = random.integers(0, 256, 700).astype(np.uint8), np.zeros(256, np.uint32)
    yield "histogram", ([a, c, 700], {"block": 256}, c, np.bincount(a, minlength=256))
    a, b, c = values(16, 64, dtype=np.int8), values(16, 64, dtype=np.int8), np.zeros((16, 16), np.int32)
    yield "igemm", ([a, b, c, 64], {"block": 64}, c, a.astype(int) @ b.T)
    a, c = values(1, 400, dtype=f16), np.zeros((1, 400), f16)
    yield "layernorm", ([a, c, 200, np.float64(1e-5)], {"block": 128}, c, (a - a.mean(dtype=f32)) / a.std(dtype=f32))
    a, b, c = values(16, 64, dtype=f16), values(64, 16, dtype=f16), np.zeros((17, 16), f32)
    product = a.astype(f32) @ b
    yield "trgemm", ([a, b, c, 64], {"block": 64}, c, np.vstack([product, product.sum(0)]))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        *(("k.s", name) for name, _ in launches()),
        *(("k.co", name) for name in ("softmax", "pp")),
        *(("k.dump", name) for name in ("transpose", "reduce")),
    ],
)
def test_results_match_numpy(built, file, name):
    args, launch, out, expected = dict(launches())[name]
    gpu = "gfx950" if file == "k.s" else "gfx942"
    cusim.emulate(built / file, args, kernel=name, gpu=gpu, completion="late", **launch)
    np.testing.assert_allclose(out.astype(np.float32), expected, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("name", ["reduce", "softmax", "dbuf", "pp", "layernorm", "trgemm"])
def test_a_correct_kernel_is_clean(built, name):
    assert cusim.check(built / "k.s", kernel=name).findings == []


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [("tiled", {5: 64}, "16 x 16"), ("transpose", {}, "32 x 8"), ("sgemm", {5: 9}, "128 x 2")],
)
def test_the_shape_of_a_block_follows_from_its_use_of_lds(built, name, args, shape):
    report = cusim.check(built / "k.s", kernel=name, args=args).to_dict()
    assert report["findings"] == []
    assert f"{shape} work-items" in " ".join(report["assumptions"])


def test_a_given_block_is_taken_as_it_is(built):
    def check(**options):
        return cusim.check(built / "k.s", kernel="transpose", **options)

    assert check(args={"block_x": 32, "block_y": 8}).to_dict()["assumptions"] == []
    too_wide = check(args={"block_x": 64, "block_y": 4})
    assert [each["type"] for each in too_wide.findings] == ["write-after-write", "out-of-bounds"]
    for options, message in [
        ({"args": {"block_x": 0}}, "positive"),
        ({"args": {"block_x": 64, "block_y": 64}}, "at most 1024"),
        ({"args": {"block_x": 128}, "waves": 4}, "2 waves, not the 4"),
    ]:
        with pytest.raises(cusim.InputError, match=message):
            check(**options)


def test_no_shape_is_chosen_that_hides_a_missing_barrier(built, tmp_path):
    (tmp_path / "racy.s").write_text((built / "k.s").read_text().replace("s_barrier", "s_nop 0"))
    for name in ("transpose", "reduce"):
        assert "read-after-write" in [each["type"] for each in cusim.check(tmp_path / "racy.s", kernel=name).findings]


def test_the_argument_that_addresses_need_is_named(built):
    report = cusim.check(built / "k.s", kernel="sgemm").to_dict()
    assert [each["type"] for each in report["findings"]] == ["unchecked"]
    assert "LDS addresses depend" in report["assumptions"][-1]
    assert "--arg 5=N" in report["assumptions"][-1]


def test_a_given_grid_sets_the_trips_of_a_grid_stride_loop(built):
    def cycles(workgroups):
        args = {2: 1 << 14, "grid_x": workgroups}
        return cusim.run(built / "k.s", kernel="reduce", args=args, memory="l2").cycles

    assert cycles(1) > 2 * cycles(64)
