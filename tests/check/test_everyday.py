"""Everyday HIP kernels, checked with no options: clean as they should be, and with one finding for their one fault."""

import re
import subprocess
from pathlib import Path

import pytest

import cusim

SOURCE = Path(__file__).with_name("cases") / "everyday.hip"
OPTIONS = ["-x", "hip", "--cuda-device-only", "-nogpuinc", "-nogpulib", "--offload-arch=gfx950", "-O3", "-S"]
NAMES = re.findall(r"^(?:KERNEL\(\d+\)|UNBOUNDED) (\w+)", SOURCE.read_text(), re.MULTILINE)
NEED_ARGUMENTS = {"padded_rows_of_any_width": {2: 200}, "two_arrays_in_dynamic_lds": {2: 200}}
OTHER_FAULTS = {
    "halo_of_any_radius": "out-of-bounds",
    "reverse_of_a_small_array": "out-of-bounds",
    "reverse_of_any_length": "out-of-bounds",
}


@pytest.fixture(scope="module")
def check(clang, tmp_path_factory):
    folder = tmp_path_factory.mktemp("everyday")
    for fixed in (0, 1):
        subprocess.run([clang, *OPTIONS, f"-DFIXED={fixed}", SOURCE, "-o", folder / f"{fixed}.s"], check=True)
    return lambda name, fixed, **more: cusim.check(folder / f"{int(fixed)}.s", kernel=name, **more)


def types(result):
    return [finding["type"] for finding in result.findings]


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("compact", "barrier_under_a_lane_test")])
def test_one_fault_is_one_finding_and_without_it_the_kernel_is_clean(check, name):
    args = NEED_ARGUMENTS.get(name, {})
    (found,) = types(check(name, False, args=args))
    assert found == OTHER_FAULTS[name] if name in OTHER_FAULTS else "-after-" in found
    assert check(name, True, args=args).clean


@pytest.mark.parametrize("name", ["compact", *NEED_ARGUMENTS])
def test_an_address_that_may_be_anything_is_unchecked(check, name):
    result = check(name, True)
    assert types(result) == ["unchecked"]
    assert name == "compact" or "--arg 2=N" in str(result)


def test_a_barrier_that_only_some_waves_reach_is_the_first_finding(check):
    assert types(check("barrier_under_a_lane_test", False))[0] == "barrier-count"
    assert check("barrier_under_a_lane_test", True).clean


@pytest.mark.parametrize(
    ("name", "arguments"), [("three_options_at_once", {"2": 3, "3": 500}), ("halo_of_any_radius", {"2": 9})]
)
def test_a_rare_fault_names_its_arguments(check, name, arguments):
    assert check(name, False).findings[0]["arguments"] == arguments


def test_a_finding_names_the_inlined_line_and_the_kernel_s_own(clang, tmp_path):
    text = SOURCE.read_text().partition("KERNEL(256) rows_in_a_stride_loop")[0]
    (tmp_path / "k.hip").write_text(text)
    subprocess.run([clang, *OPTIONS, "-gline-tables-only", "-DFIXED=0", "k.hip", "-o", "k.s"], cwd=tmp_path, check=True)
    write = cusim.check(tmp_path / "k.s", kernel="two_sums").findings[0]["second"]
    inner, outer = (text.splitlines()[int(write[key].split(":")[1]) - 1] for key in ("source", "inlined_at"))
    assert "parts[tx / 64] = v" in inner
    assert "block_sum(b, parts)" in outer
