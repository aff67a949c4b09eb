"""Instructions that compiled kernels in the other tests do not pin down. Expected values follow the CDNA ISA guides."""

import ml_dtypes
import numpy as np
import pytest

from cusim.emulator.semantics.registers import UnsupportedError
from cusim.isa.instruction import SCC
from tests.emulator.programs import execute

LANE = np.arange(64)
ONES = 0xFFFF_FFFF


@pytest.mark.parametrize(
    ("text", "result", "scc"),
    [
        ("s_add_u32 s0, -1, 2", 1, 1),
        ("s_add_i32 s0, -1, 2", 1, 0),
        ("s_add_i32 s0, 0x7fffffff, 1", 0x8000_0000, 1),
        ("s_sub_u32 s0, 1, 2 | s_subb_u32 s0, 5, 1", 3, 0),
        ("s_movk_i32 s0, 0xfffe | s_addk_i32 s0, 0x3", 1, 0),
        ("s_mov_b32 s0, 0xfffe | s_cmpk_eq_u32 s0, 0xfffe", 0xFFFE, 1),
        ("s_mov_b32 s0, 0xfffe | s_cmpk_eq_i32 s0, 0xfffe", 0xFFFE, 0),
        ("s_mov_b32 s1, 0xf0 | s_bfe_i32 s0, s1, 0x40004", ONES, 1),
        ("s_lshl_b32 s0, 0x80000000, 1", 0, 0),
        ("s_ff1_i32_b32 s0, 0", ONES, 0),
        ("s_mov_b64 exec, 12 | s_and_saveexec_b64 s[0:1], 3", 12, 0),
    ],
)
def test_scalar(text, result, scc):
    wave = execute(text)
    assert (wave.s[0], wave.s[SCC]) == (result, scc)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v_mov_b32_dpp v1, v0 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf", LANE ^ 1),
        ("v_mov_b32_dpp v1, v0 row_shr:2 row_mask:0xf bank_mask:0xf", np.where(LANE % 16 < 2, 99, LANE - 2)),
        ("v_mov_b32_dpp v1, v0 row_shl:1 row_mask:0xf bank_mask:0xf bound_ctrl:1", (LANE + 1) * (LANE % 16 < 15)),
        ("v_mov_b32_dpp v1, v0 row_bcast:15 row_mask:0xa bank_mask:0xf", np.repeat([99, 15, 99, 47], 16)),
        ("v_mov_b32_dpp v1, v0 row_mirror row_mask:0xf bank_mask:0x1", np.where(LANE % 16 < 4, LANE ^ 15, 99)),
        ("v_permlane32_swap_b32 v0, v1", np.where(LANE < 32, LANE + 32, 99)),
        ("v_permlane16_swap_b32 v1, v0", np.where(LANE & 16, LANE - 16, 99)),
        ("ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,4)", LANE ^ 4),
        ('ds_swizzle_b32 v1, v0 offset:swizzle(BITMASK_PERM,"01pip")', LANE & 0b100111 ^ 0b1010),
        ("v_lshlrev_b32 v2, 2, v0 | ds_bpermute_b32 v1, v2, v0 offset:4", (LANE + 1) % 64),
        ("v_lshlrev_b32 v2, 2, v0 | ds_permute_b32 v1, v2, v0 offset:4", (LANE - 1) % 64),
        ("s_mov_b64 exec, 6 | v_readfirstlane_b32 s0, v0 | v_writelane_b32 v1, s0, 7", np.where(LANE == 7, 1, 99)),
        ("v_cmpx_gt_u32 vcc, 3, v0 | v_mov_b32 v1, 0", 99 * (LANE >= 3)),
        ("v_mbcnt_lo_u32_b32 v1, -1, 0 | v_mbcnt_hi_u32_b32 v1, -1, v1", LANE),
        ("v_sub_u32_e64 v1, v0, 8 clamp", np.maximum(LANE - 8, 0)),
        ("v_mov_b32_sdwa v1, v0 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_0", LANE << 16 | 99),
        ("v_not_b32 v2, v0 | v_mov_b32_sdwa v1, sext(v2) src0_sel:BYTE_0", ONES - LANE),
        ("s_mov_b32 s0, 0x0d0c0400 | v_perm_b32 v1, v0, v1, s0", 0xFF00_0000 | LANE << 8 | 99),
        ("v_bitop3_b32 v1, v0, v1, 15 bitop3:0x6c", LANE & 15 ^ 99),
        ("v_ashr_pk_u8_i32 v1, v0, v1, 1", 49 << 8 | LANE >> 1),
        ("v_mov_b32 v2, 0xf2 | v_mov_b32 v3, 0x31 | v_dot8_i32_i4 v1, v2, v3, v1", np.full(64, 99 + 2 - 3)),
        ("v_dot2_i32_i16 v1, v0, v0, v1", LANE * LANE + 99),
        ("v_pk_add_u16 v1, v0, v1 op_sel_hi:[0,1]", LANE << 16 | LANE + 99),
    ],
)
def test_vector(text, expected):
    np.testing.assert_array_equal(execute(text, v1=99).v[1], expected)


@pytest.mark.parametrize(("target", "one", "minus_two"), [("gfx942", 0x40, 0xC8), ("gfx950", 0x38, 0xC0)])
def test_fp8_is_fnuz_on_gfx942_only(target, one, minus_two):
    wave = execute("v_cvt_pk_fp8_f32 v1, 1.0, -2.0 op_sel:[0,0,1]", target, v1=7)
    assert wave.v[1, 0] == minus_two << 24 | one << 16 | 7


@pytest.mark.parametrize(
    ("opcode", "a_type", "b_type"),
    [
        ("v_mfma_f32_16x16x32_fp8_bf8", ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
        ("v_mfma_i32_16x16x32_i8", np.int8, np.int8),
    ],
)
def test_mfma_with_accumulators_in_agprs(opcode, a_type, b_type):
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 32))

    def in_lanes(matrix, dtype):  # lane l holds row l % 16, and k from 8 * (l // 16) on
        return matrix.astype(dtype).reshape(16, 4, 8).swapaxes(0, 1).reshape(64, 8).view(np.uint32).T

    (v2, v3), (v4, v5) = in_lanes(a, a_type), in_lanes(b, b_type)
    text = f"{opcode} a[0:3], v[2:3], v[4:5], 0 | {opcode} a[0:3], v[2:3], v[4:5], a[0:3]"
    result = execute(text, v2=v2, v3=v3, v4=v4, v5=v5).v[256:260].view(np.int32 if "i32" in opcode else np.float32)
    np.testing.assert_array_equal(result.reshape(4, 4, 16).swapaxes(0, 1).reshape(16, 16), 2 * a @ b.T)


def test_six_bit_values_straddle_registers():
    values = np.arange(32, dtype=np.uint8)
    packed = sum(int(value) << 6 * n for n, value in enumerate(values))
    registers = {f"v{2 + n}": packed >> 32 * n & ONES for n in range(6)}
    wave = execute("v_mfma_f32_16x16x128_f8f6f4 v[8:11], v[2:7], v[2:7], 0 cbsz:2 blgp:2", **registers)
    expected = 4 * (values.view(ml_dtypes.float6_e2m3fn).astype(np.float64) ** 2).sum()
    assert (wave.v[8:12].view(np.float32) == expected).all()


@pytest.mark.parametrize(
    "text", ["v_cubeid_f32 v1, v0, v0, v0", "v_mfma_f64_4x4x4_4b_f64 v[2:3], v[4:5], v[6:7], 0", "s_add_u32 s0, v0, 1"]
)
def test_the_rest_is_refused(text):
    with pytest.raises(UnsupportedError):
        execute(text)
