"""The check that a schedule survived its compiler must fail where it did not."""

import re
from dataclasses import replace

import pytest

from cusim.gpu.build import build_kernel, verified
from cusim.gpu.verify_compiled import ScheduleLostError
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options

SMALL = {"tile": "128x128x64", "m": 128, "n": 128, "k": 384}
MFMA = r"\tv_mfma[^\n]*\n"


@pytest.fixture(scope="module")
def verify(clang):
    """Checks a small ping-pong's assembly with the first match of a pattern in its loop replaced."""
    plan = load_plan("pingpong", Options(settings=SMALL))
    built = build_kernel(plan)
    assert built.remarks == ()
    head, mark, loop = built.compiled.assembly.partition("Inner Loop Header")

    def with_change(pattern, replacement):
        changed, count = re.subn(pattern, replacement, loop, count=1, flags=re.DOTALL)
        assert count == 1
        return verified(plan, built.source, replace(built.compiled, assembly=head + mark + changed), "kernel.s")

    return with_change


@pytest.mark.parametrize(
    ("pattern", "replacement", "told"),
    [
        (
            rf"({MFMA})([^v]*?s_setprio 0.*?s_barrier\n)",
            r"\2\1",
            r"`v_mfma\w+` of step 'multiply A0 B0'.*`s_setprio 0`",
        ),
        (r"\ts_barrier\n", "", r"`s_barrier` of step 'barrier' \(.*pingpong.toml:\d+\).* at kernel.s:\d+"),
        (r"\ts_setprio 1\n", "", "should come to `s_setprio 1`"),
        (r"vmcnt\(\d+\)", "vmcnt(0)", r"comes to `s_waitcnt vmcnt\(0\)`"),
        (r"\tds_read_b128", "\ts_waitcnt vmcnt(0)\n\tds_read_b128", "should come to `ds_read_b128`"),
        (r"\tds_read_b128", "\ts_waitcnt lgkmcnt(0)\n\tds_read_b128", "should come to `ds_read_b128`"),
        (r"\ts_cbranch_scc\d \S+", "", "should come to `ds_read_b128`"),
        (r"\ts_endpgm", "\ts_barrier\n\ts_endpgm", "has finished its schedule"),
    ],
    ids=[
        "MFMA sunk past a barrier",
        "barrier lost",
        "priority lost",
        "wait tightened",
        "wait for loads added",
        "wait for LDS added",
        "loop cut short",
        "barrier added",
    ],
)
def test_a_changed_order_fails(verify, pattern, replacement, told):
    with pytest.raises(ScheduleLostError, match=told):
        verify(pattern, replacement)


def test_a_spill_fails(verify):
    with pytest.raises(ScheduleLostError, match="spilled 16 bytes"):
        verify(r"(private_segment_fixed_size) 0(.*private_segment_fixed_size:) 0", r"\1 16\2 16")


def test_a_copy_of_a_register_that_is_still_being_loaded_fails(verify):
    with pytest.raises(ScheduleLostError, match=r"a fault that the scenario lacks.*v_mov_b32"):
        verify(r"\tds_read_b128 v\[(\d+)[^\n]*\n", r"\g<0>\tv_mov_b32 v\1, v\1\n")


def test_harmless_added_work_is_a_remark(verify):
    built = verify(r"\ts_barrier\n", r"\g<0>" + "\tv_mov_b32 v0, v0\n" * 4)
    assert built.remarks == ("The compiler added vector instructions to each K step: 2 v_mov_b32.",)
