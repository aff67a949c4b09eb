"""Addresses and paths over a whole grid, against formulas and against a walk of each workgroup."""

import numpy as np
import pytest

import cusim
from cusim.emulator.grid.launch import kernel_launch
from cusim.errors import InputError
from cusim.isa.read import read_kernel
from cusim.machine.load import load_machine
from cusim.workload.launch import ABSENT
from tests.emulator.test_triton import FIXTURES

MACHINE = load_machine("mi300x")
START = "s_load_dwordx2 s[4:5], s[0:1], 0 | s_waitcnt lgkmcnt(0) | v_lshlrev_b32 v1, 2, v0 | "
LOAD = " | v_add_u32 v2, s8, v1 | global_load_dword v3, v2, s[4:5] | s_waitcnt vmcnt(0) | s_endpgm"
ID = np.arange(40)


@pytest.fixture
def launch(tmp_path):
    def made(text, grid=40):
        (path := tmp_path / "kernel.s").write_text(text.replace("|", "\n"))
        return kernel_launch(read_kernel(path, target="gfx942"), MACHINE, 1, {"grid_x": grid}, None)

    return made


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s_mul_i32 s8, s2, 384", 384 * ID),
        ("s_min_u32 s8, s2, 7 | s_bfe_u32 s8, s8, 0x20001 | s_lshl_b32 s8, s8, 9", np.minimum(ID, 7) // 2 * 512),
        ("s_cmp_lt_u32 s2, 5 | s_cselect_b32 s8, 0, 0x100", 256 * (ID >= 5)),
        (
            "v_cvt_f32_u32 v5, s2 | v_mul_f32 v5, 0.5, v5 | v_cvt_u32_f32 v5, v5 | v_readfirstlane_b32 s8, v5",
            ID // 2,
        ),
        (
            "v_mov_b32 v5, 9 | v_cmp_lt_u32 vcc, s2, v5 | v_cndmask_b32 v5, 64, v5, vcc | v_readfirstlane_b32 s8, v5",
            55 * (ID >= 9),
        ),
        ("v_writelane_b32 v9, s2, 3 | s_mov_b32 s2, 0 | v_readlane_b32 s8, v9, 3", ID),
        (
            "s_mov_b32 s8, 0 | more: | s_cmp_lt_u32 s2, 6 | s_cbranch_scc1 done | "
            "s_sub_u32 s2, s2, 6 | s_add_u32 s8, s8, 64 | s_branch more | done:",
            ID // 6 * 64,
        ),
    ],
)
def test_an_address_follows_the_workgroup(launch, text, expected):
    (stream,) = launch(START + text + LOAD).streams
    assert stream.workgroups.tolist() == expected.tolist()
    assert stream.lanes.tolist() == [list(range(0, 256, 4))]


def test_a_causal_loop_makes_more_trips_in_later_workgroups(launch):
    body = "again: | global_load_dword v3, v1, s[4:5] | s_add_u32 s4, s4, 256 | s_sub_i32 s2, s2, 1"
    found = launch(f"{START}{body} | s_cmp_ge_i32 s2, 0 | s_cbranch_scc1 again | s_endpgm")
    (stream,) = found.streams
    assert (stream.executions.tolist(), set(np.diff(stream.trips))) == ((ID + 1).tolist(), {256})
    assert [found.work[each] for each in (0, 17, 39)] == [
        found.workload_of(each).groups[0][0].length for each in (0, 17, 39)
    ]


def test_workgroups_that_leave_early_touch_nothing(launch):
    (stream,) = launch(
        f"{START}s_cmp_lt_u32 s2, 30 | s_cbranch_scc1 stay | s_endpgm | stay: | s_mov_b32 s8, s2{LOAD}"
    ).streams
    assert (stream.workgroups == ABSENT).tolist() == (ID >= 30).tolist()


def test_an_address_from_data_is_said_to_be_unknown(launch):
    found = launch(f"{START}global_load_dword v1, v1, s[4:5] | s_waitcnt vmcnt(0) | s_mov_b32 s8, s2{LOAD}")
    assert len(found.streams) == 1
    assert any("depend on data" in note for note in found.workload_of(0).assumptions)


def test_a_huge_grid_has_the_work_of_every_workgroup_and_the_addresses_of_the_first(launch):
    found = launch(START + "s_lshl_b32 s8, s2, 8" + LOAD, grid=1_000_000)
    assert (len(found.work), len(set(found.work)), found.streams[0].workgroups[-1]) == (1_000_000, 1, 12_287 * 256)


@pytest.mark.parametrize("name", ["plain-gfx942", "pingpong-gfx942"])
def test_a_triton_matmul_brings_each_byte_of_its_operands_from_hbm_once(name):
    m, n, k = 2048, 1024, 512
    args = dict(enumerate((m, n, k, k, k, n), 3)) | {"grid_x": m * n // 256**2}
    chip = cusim.run(FIXTURES / f"{name}.amdgcn", args=args, memory="cold").to_dict()["chip"]
    moved = {each["buffer"]: (each["hbm_bytes"], each["written_bytes"]) for each in chip["buffers"]}
    assert moved.keys() == {"argument 0", "argument 1", "argument 2"}
    assert [*moved["argument 0"], *moved["argument 1"], *moved["argument 2"]] == pytest.approx(
        [2 * m * k, 0, 2 * n * k, 0, 0, 2 * m * n], rel=0.03
    )
    assert chip["tflops"] * chip["seconds"] * 1e12 == pytest.approx(2 * m * n * k)


def test_a_workgroup_whose_first_lane_is_masked_still_runs(launch):
    inside = "v_lshl_or_b32 v5, s2, 6, v0 | v_cmp_lt_u32 vcc, 0, v5 | s_and_saveexec_b64 s[6:7], vcc"
    found = launch(f"{START}{inside} | s_cbranch_execz out | s_lshl_b32 s8, s2, 8{LOAD} | out: | s_endpgm")
    assert sum((each.workgroups != ABSENT) * (each.lanes != ABSENT).sum() for each in found.streams).tolist() == [
        63,
        *[64] * 39,
    ]


@pytest.mark.parametrize("columns", [300, 350, 512])
@pytest.mark.parametrize("skip", ["", "s_cbranch_execz out |"])
def test_the_lanes_beyond_an_edge_move_nothing(tmp_path, columns, skip):
    # Two workgroups of 256 for each row. At 350 the first wave of the second is whole.
    text = f"""{START}s_and_b32 s9, s2, 1 | v_lshl_or_b32 v5, s9, 8, v0 | v_cmp_gt_u32 vcc, {columns}, v5
        s_and_saveexec_b64 s[6:7], vcc | {skip} s_lshl_b32 s8, s2, 10{LOAD} | out: | s_endpgm"""
    (path := tmp_path / "kernel.s").write_text(text.replace("|", "\n"))
    (buffer,) = cusim.run(path, gpu="mi300x", waves=4, args={"grid_x": 200}).to_dict()["chip"]["buffers"]
    assert buffer["l1_bytes"] == pytest.approx(100 * columns * 4)


@pytest.mark.parametrize(
    ("address", "contended"),
    [
        ("v_lshl_add_u32 v2, s2, 8, v1", False),
        ("v_mov_b32 v2, 0", True),
        ("global_load_dword v2, v1, s[4:5] | s_waitcnt vmcnt(0)", True),
    ],
)
def test_atomics_go_past_l2_and_those_that_may_share_an_address_are_named(tmp_path, address, contended):
    text = f"{START}{address} | global_atomic_add v2, v0, s[4:5] | s_endpgm"
    (path := tmp_path / "kernel.s").write_text(text.replace("|", "\n"))
    found = cusim.run(path, gpu="mi300x", waves=1, args={"grid_x": 40}).to_dict()
    assert any("wait for each other" in note for note in found["assumptions"]) == contended
    assert found["chip"]["buffers"][-1]["llc_bytes"] == pytest.approx(found["chip"]["buffers"][-1]["l2_bytes"])


def test_a_workgroup_outside_the_grid_is_refused(tmp_path):
    (path := tmp_path / "kernel.s").write_text("s_endpgm")
    with pytest.raises(InputError, match=r"workgroup_id_x=8 lies outside the grid\. Give 0 to 7"):
        cusim.run(path, gpu="mi300x", waves=1, args={"grid_x": 8, "workgroup_id_x": 8})
