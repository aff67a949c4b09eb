"""Triton's and Gluon's compiled kernels as inputs: as objects, and in the cache."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cusim
from tests.cli.invoke import invoke

SIGNATURE = {"x": "*fp32", "y": "*fp32", "count": "i32", "BLOCK": "constexpr"}
ARGS = {"count": 8 * 1024, "grid_x": 2}


@pytest.fixture(scope="module")
def compiled(triton, kernels):
    """Gluon's `reverse` for a target, with a `count` that is a multiple of 16."""
    from triton.backends.compiler import GPUTarget
    from triton.experimental.gluon._runtime import GluonASTSource

    def make(target="gfx942", waves=2):
        multiples = {(at,): [["tt.divisibility", 16]] for at in range(3)}
        source = GluonASTSource(kernels.reverse, SIGNATURE, {"BLOCK": 1024}, multiples)
        return triton.compile(source, target=GPUTarget("hip", target, 64), options={"num_warps": waves})

    return make


def folder_of(kernel):
    return Path(kernel.metadata_group["reverse.amdgcn"]).parent


def test_an_object_brings_its_waves_its_lds_and_its_names(compiled):
    found = cusim.run(compiled(), args=ARGS).to_dict()
    assert (found["occupancy"]["waves_per_workgroup"], found["occupancy"]["resources"]["lds_bytes"]) == (2, 4096)
    written = {each["buffer"]: each["written_bytes"] for each in found["chip"]["buffers"]}
    assert (written, found["assumptions"]) == ({"x": 0, "y": 4 * ARGS["count"]}, [])
    assert cusim.check(compiled()).clean
    x, y = np.arange(2048, dtype=np.float32), np.zeros(2048, np.float32)
    cusim.emulate(compiled(), [x, y, 2048], grid=2)
    assert np.array_equal(y, x.reshape(2, -1)[:, ::-1].ravel())


def test_the_file_that_advice_writes_from_an_object_stands_alone(compiled, tmp_path):
    written = cusim.advise(compiled(), args=ARGS, memory="l2").write(tmp_path / "new.s")
    again = cusim.run(tmp_path / "new.s", args=ARGS, memory="l2").to_dict()
    assert (again["chip"]["seconds"], again["occupancy"]["resources"]["lds_bytes"]) == (written["seconds"], 4096)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"count": 1000}, "multiple of 16, and 1000 is not"),
        ({"BLOCK": 64}, "BLOCK=1024, not 64"),
        ({"cont": 16}, "count"),
    ],
)
def test_a_value_that_the_build_is_not_for_is_refused(compiled, args, words):
    with pytest.raises(cusim.InputError, match=words):
        cusim.run(compiled(), args=args)


def test_a_folder_of_the_cache_gives_what_the_object_does(compiled, tmp_path):
    wanted, options = cusim.run(compiled(), args=ARGS).to_dict(), ("--arg", "count=8192", "--arg", "grid_x=2", "--json")
    moved = shutil.copytree(folder_of(compiled()), tmp_path / "cache" / "one")
    for path in (moved, moved.parent, moved / "reverse.amdgcn"):
        assert invoke("run", path, *options).json["chip"] == wanted["chip"]
    assert [invoke(command, moved, *options).code for command in ("check", "advise")] == [0, 0]


def test_a_cache_of_several_builds_is_narrowed_down_or_listed(compiled, tmp_path):
    for target, waves in (("gfx942", 2), ("gfx950", 2), ("gfx950", 4)):
        shutil.copytree(folder_of(compiled(target, waves)), tmp_path / f"{target}-{waves}")
    assert cusim.check(tmp_path, gpu="mi300x", kernel="reverse").clean
    with pytest.raises(cusim.InputError, match=r"(?s)holds 2 kernels.*gfx950, 4 waves"):
        cusim.check(tmp_path, gpu="mi355x")
    with pytest.raises(cusim.InputError, match=r"no kernel 'revers'.*reverse"):
        cusim.check(tmp_path, kernel="revers")


def test_gluon_is_ranked_too_and_an_uncompiled_kernel_is_sent_there(kernels):
    x = cusim.tensor(1 << 20, "fp32")
    configs = [{"BLOCK": 1024, "num_warps": waves} for waves in (1, 4)]
    ranked = cusim.rank(kernels.reverse, configs, 64, [x, x, 1 << 20], gpu="mi355x", jobs=1)
    assert [row["lds"] for row in ranked] == [4096] * 2
    with pytest.raises(cusim.InputError, match=r"`cusim.rank` compiles"):
        cusim.run(kernels.reverse)
