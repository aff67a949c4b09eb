"""Each family of instructions at its edges. Expected values are worked out from the pseudocode of the CDNA4 guide."""

import re
import struct
from fractions import Fraction

import numpy as np
import pytest

from cusim.emulator.execute.launch import launch
from cusim.emulator.semantics.registers import UnsupportedError
from cusim.errors import InputError
from cusim.isa.instruction import SCC
from tests.emulator.programs import execute, kernel, stored

LANE = np.arange(64)
ONES, SIGN = 0xFFFF_FFFF, 0x8000_0000
QUIET_NAN, SIGNALLING_NAN, DENORMAL = 0x7FC0_0000, 0x7F80_0001, 0x0040_0000
ONE_TWO = 0x4000_3C00  # two f16: 1 in the low half and 2 in the high
WORDS = np.arange(1, 1025, dtype=np.uint32)


def f32(value):
    return struct.unpack("<I", struct.pack("<f", value))[0]


@pytest.mark.parametrize(
    ("text", "registers", "expected"),
    [
        # Constants
        ("v_cvt_f64_i32 v[4:5], 2 | v_mul_f64 v[4:5], v[4:5], 0.5 | v_cvt_i32_f64 v1, v[4:5]", {}, 1),
        ("v_cvt_i32_f64 v1, 0x40080000", {}, 3),
        ("v_mov_b64 v[0:1], 0xfffffff0", {}, 0),
        ("v_mov_b64 v[0:1], -16", {}, ONES),
        ("v_mov_b64 v[2:3], -1 | v_cmp_lt_i64 vcc, 0xffffff00, v[2:3] | v_mov_b32 v1, vcc_lo", {}, ONES),
        ("v_mov_b64 v[2:3], -1 | v_cmp_gt_i64 vcc, 0xffffff00, v[2:3] | v_mov_b32 v1, vcc_lo", {}, 0),
        ("v_add_u16 v1, 1.0, v2", {"v2": 5}, 5),
        ("v_pk_add_u16 v1, 1.0, v2", {"v2": 5}, f32(1) + 5),
        ("v_cvt_f32_bf16 v1, 2.0", {}, f32(2)),
        ("s_mov_b64 vcc, 0 | v_mov_b32 v1, src_vccz", {}, 1),
        ("v_mov_b32 v1, src_execz", {}, 0),
        # Dot products
        ("v_dot2c_f32_f16 v1, 1.0, v2", {"v1": 0, "v2": ONE_TWO}, f32(1)),
        ("v_dot2_f32_bf16 v1, 2.0, v2, 1.0", {"v2": 0x4000_3F80}, f32(3)),
        ("v_dot2_f32_f16 v1, v2, v2, 0 neg_lo:[1,0,0]", {"v2": ONE_TWO}, f32(3)),
        ("v_dot2_f32_f16 v1, v2, v2, 1.0 neg_lo:[0,0,1] neg_hi:[0,1,1]", {"v2": ONE_TWO}, f32(-4)),
        ("v_dot2_f32_f16 v1, v2, v2, 0 clamp", {"v2": ONE_TWO}, f32(1)),
        ("v_dot4_u32_u8 v1, v2, v2, -1 clamp", {"v2": 3}, ONES),
        # NaN, zeros and denormals
        ("v_med3_f32 v1, 1.0, 2.0, v2", {"v2": QUIET_NAN}, f32(1)),
        ("v_med3_f32 v1, v2, 4.0, 2.0", {"v2": QUIET_NAN}, f32(2)),
        ("v_med3_f32 v1, 4.0, 1.0, 2.0", {}, f32(2)),
        ("v_min_f32 v1, 0, v2", {"v2": SIGN}, SIGN),
        ("v_min_f32 v1, v2, v3", {"v2": SIGN, "v3": 0}, SIGN),
        ("v_max_f32 v1, v2, v3", {"v2": SIGN, "v3": 0}, 0),
        ("v_max_f32 v1, v3, v2", {"v2": SIGN, "v3": 0}, 0),
        ("v_minimum3_f32 v1, v2, 0, 0", {"v2": SIGN}, SIGN),
        ("v_max_f32 v1, 1.0, v2", {"v2": QUIET_NAN}, f32(1)),
        ("v_max_f32 v1, 1.0, v2", {"v2": SIGNALLING_NAN}, QUIET_NAN + 1),
        ("v_cmp_class_f32 vcc, v2, 1 | v_mov_b32 v1, vcc_lo", {"v2": SIGNALLING_NAN}, ONES),
        ("v_cmp_class_f32 vcc, v2, 1 | v_mov_b32 v1, vcc_lo", {"v2": QUIET_NAN}, 0),
        ("v_fract_f32 v1, v2", {"v2": f32(-1e-20)}, 0x3F7F_FFFF),
        ("v_sin_f32 v1, 0.5", {}, 0),
        ("v_cos_f32 v1, -0.5", {}, f32(-1)),
        ("v_exp_f32 v1, v2", {"v2": f32(-130)}, 0),
        ("v_log_f32 v1, v2", {"v2": DENORMAL}, f32(-np.inf)),
        # The MODE register and the output modifiers
        ("v_add_f32 v1, v2, v2", {"v2": DENORMAL}, 2 * DENORMAL),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0 | v_add_f32 v1, v2, v2", {"v2": DENORMAL}, 0),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 1 | v_mul_f32 v1, 0.5, v2", {"v2": 2 * DENORMAL}, 0),
        ("s_setreg_imm32_b32 hwreg(1, 23, 1), 1 | v_cvt_f16_f32 v1, v2", {"v2": f32(1e9)}, 0x7BFF),
        ("s_setreg_imm32_b32 hwreg(1, 4, 2), 2 | s_getreg_b32 s0, hwreg(1, 4, 4) | v_mov_b32 v1, s0", {}, 14),
        ("v_add_f32_e64 v1, 1.0, 1.0 mul:2", {}, f32(4)),
        ("v_add_f32_e64 v1, v2, 1.0 clamp", {"v2": QUIET_NAN}, 0),
        ("v_mul_u32_u24_e64 v1, v2, 2 clamp", {"v2": 0x0100_0003}, 6),
        ("v_mad_i32_i24 v1, v2, v2, 0 clamp", {"v2": 0x80_0000}, SIGN - 1),
        # Halves and bytes of a result
        ("v_ashr_pk_i8_i32 v1, v2, -2, 0", {"v1": 0x1234_0000, "v2": 500}, 0x1234_FE7F),
        ("v_ashr_pk_u8_i32 v1, 5, 6, 0 op_sel:[0,0,0,1]", {"v1": 0x1234}, 0x0605_1234),
        ("v_bitop3_b16 v1, v2, v2, v2 bitop3:0x80 op_sel:[0,0,0,1]", {"v1": 0x1234, "v2": 7}, 0x7_1234),
        ("v_cvt_pk_u8_f32 v1, v2, 1, -1", {"v2": f32(300)}, ONES),
        ("v_cvt_pk_u8_f32 v1, 2.0, 2, -1", {}, 0xFF02_FFFF),
        ("v_sat_pk_u8_i16 v1, v2", {"v2": 0x0200_FFFF}, 0xFF00),
        ("v_cvt_pknorm_i16_f32 v1, -2.0, 1.0", {}, 0x7FFF_8001),
        ("v_pk_fmac_f16 v1, v2, v2", {"v1": ONE_TWO, "v2": ONE_TWO}, 0x4600_4000),
        # Integers and conversions
        ("v_cvt_off_f32_i4 v1, 15", {}, f32(-1 / 16)),
        ("v_cvt_rpi_i32_f32 v1, -0.5", {}, 0),
        ("v_cvt_flr_i32_f32 v1, -0.5", {}, ONES),
        ("v_sad_u8 v1, v2, 4, 1", {"v2": 0x0301}, 7),
        ("v_prng_b32 v1, v2", {"v2": SIGN + 1}, 199),
        ("v_mad_i64_i32 v[2:3], vcc, -1, 1, 5 | v_mov_b32 v1, vcc_lo", {}, 0),
        ("v_mad_i64_i32 v[2:3], vcc, 1, 1, -5 | v_mov_b32 v1, vcc_lo", {}, ONES),
    ],
)
def test_one_lane(text, registers, expected):
    assert hex(execute(text, **registers).v[1, 0]) == hex(expected)


@pytest.mark.parametrize(
    ("text", "result", "scc"),
    [
        ("s_max_u32 s0, 3, 3", 3, 1),
        ("s_ff0_i32_b32 s0, 7", 3, 0),
        ("s_ff0_i32_b32 s0, -1", ONES, 0),
        ("s_wqm_b32 s0, 0x102", 0xF0F, 1),
        ("s_quadmask_b32 s0, 0x102", 5, 1),
        ("s_bitreplicate_b64_b32 s[0:1], 5", 0x33, 0),
        ("s_ashr_i64 s[0:1], 0x80000000, 32", ONES, 1),
        ("s_lshr_b64 s[0:1], 0x80000000, 32", 0, 0),
    ],
)
def test_scalar(text, result, scc):
    wave = execute(text)
    assert (wave.s[0], wave.s[SCC]) == (result, scc)


def test_an_f64_fma_rounds_once():
    a, b = np.random.default_rng(0).standard_normal((2, 64))
    halves = np.stack([a, b]).view(np.uint32).reshape(2, 64, 2).swapaxes(1, 2).reshape(4, 64)
    text = "v_mul_f64 v[6:7], v[2:3], v[4:5] | v_fma_f64 v[6:7], v[2:3], v[4:5], -v[6:7]"
    wave = execute(text, **{f"v{2 + n}": row for n, row in enumerate(halves)})
    exact = [float(Fraction(x) * Fraction(y) - Fraction(x * y)) for x, y in zip(a, b, strict=True)]
    assert wave.v[6:8].T.copy().view(np.float64)[:, 0].tolist() == exact


@pytest.mark.parametrize(("scale", "factor"), [("v21", 2), ("4.0", 4), ("s0", 0.5)])
def test_a_scale_from_a_constant_or_sgpr_is_the_exponent_of_an_f32(scale, factor):
    ones = {f"v{2 + n}": 0x3838_3838 for n in range(8)}
    text = f"v_mfma_scale_f32_16x16x128_f8f6f4 v[12:15], v[2:9], v[2:9], 0, v20, {scale} op_sel_hi:[0,0,0]"
    assert execute(text, v20=127, v21=128, s0=f32(0.5), **ones).v[12, 0] == f32(128 * factor)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("v_dot4_i32_i8 v1, v0, v0, 0 neg_lo:[1,0,0]", "neg_lo"),
        ("v_dot2_f32_f16 v1, v0, v0, 0 op_sel:[1,0,0]", "op_sel"),
        ("v_dot2_f32_f16 v1, v0, v0, 0 op_sel_hi:[0,1,1]", "op_sel_hi"),
        ("v_dot2c_f32_f16_e64 v1, -v0, v0", "negated"),
        ("v_pk_add_u16 v1, v0, v0 neg_hi:[1,0]", "neg_hi"),
        ("v_pk_add_f16 v1, -v0, v0", "-v0"),
        ("v_cvt_pk_bf16_f32 v1, v0, v0 clamp", "output modifier"),
        ("v_cvt_i32_f32_e64 v1, v0 mul:2", "output modifier"),
        ("v_add_f32_e64 v1, v0, v0 op_sel:[1,0]", "op_sel"),
        ("v_add_f32 v1, v0, v0 byte_sel:1", "byte_sel"),
        ("v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], 0 neg:[1,0,0]", "neg"),
        ("v_readlane_b32 s0, v0, 1 clamp", "clamp"),
        ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 3", "rounding"),
    ],
)
def test_a_modifier_that_is_not_modelled_is_refused(text, named):
    with pytest.raises(UnsupportedError, match=re.escape(named)):
        execute(text)


def with_descriptor(directives, body):
    out = np.zeros(1, np.uint32)
    text = f"""
        k: s_load_dwordx2 s[4:5], s[0:1], 0 | v_mov_b32 v2, {DENORMAL} | {body} | s_waitcnt 0
        global_store_dword v0, v1, s[4:5] | s_endpgm
        .amdhsa_kernel k | .amdhsa_user_sgpr_kernarg_segment_ptr 1 | {directives} | .end_amdhsa_kernel
    """
    launch(kernel(text), 1, 1, [out])
    return out[0]


def test_the_descriptor_sets_the_mode():
    assert with_descriptor(".amdhsa_float_denorm_mode_32 3", "v_add_f32 v1, 0, v2") == DENORMAL
    assert with_descriptor(".amdhsa_float_denorm_mode_32 0", "v_add_f32 v1, 0, v2") == 0
    assert with_descriptor(".amdhsa_ieee_mode 1", "v_add_f32_e64 v1, 1.0, 1.0 mul:2") == f32(2)
    assert with_descriptor(".amdhsa_ieee_mode 0", "v_add_f32_e64 v1, 1.0, 1.0 mul:2") == f32(4)
    with pytest.raises(InputError, match="rounding mode"):
        with_descriptor(".amdhsa_float_round_mode_32 3", "v_mov_b32 v1, 0")


def from_buffer(load, *, high=0, records=4096, flags=0x20000):
    descriptor = f"s_mov_b32 s8, s4 | s_or_b32 s9, s5, {high} | s_mov_b32 s10, {records} | s_mov_b32 s11, {flags}"
    return stored(f"{descriptor} | s_mov_b32 s12, 8 | {load} | s_waitcnt 0", WORDS)


@pytest.mark.parametrize(
    ("load", "fields", "expected"),
    [
        ("buffer_load_dword v10, v1, s[8:11], s12 offen", {"records": 16}, np.where(LANE < 2, LANE + 3, 0)),
        ("buffer_load_dword v10, v1, s[8:11], s12 offen", {"records": 4}, 0 * LANE),
        ("buffer_load_dword v10, v1, s[8:11], 0 offen", {"flags": 0}, 0 * LANE),
        ("buffer_load_dword v10, v0, s[8:11], s12 idxen", {"high": 8 << 16, "records": 3}, (2 * LANE + 3) * (LANE < 3)),
        ("buffer_load_dword v10, off, s[8:11], 0", {"high": 4 << 16, "records": 0, "flags": 1 << 23}, LANE + 1),
        # The dwords of 16 records of 8 bytes are interleaved, and each lane reads the second of its record.
        (
            "buffer_load_dword v10, off, s[8:11], 0 offset:4",
            {"high": SIGN | 8 << 16, "flags": 1 << 23 | 1 << 21},
            LANE // 16 * 32 + 16 + LANE % 16 + 1,
        ),
        (
            "s_buffer_load_dwordx2 s[2:3], s[8:11], 4 | s_waitcnt 0 | v_add_u32 v10, s2, s3",
            {"records": 8},
            0 * LANE + 2,
        ),
    ],
)
def test_buffer_descriptors(load, fields, expected):
    np.testing.assert_array_equal(from_buffer(load, **fields), expected)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("v_mov_b32 v10, -1 | global_load_short_d16 v10, v1, s[4:5]", LANE + 1),
        ("v_mov_b32 v10, -1 | ds_write_b32 v1, v0 | ds_read_u16_d16_hi v10, v1", LANE << 16),
        ("v_mov_b32 v2, 3 | ds_write_b32 v1, v2 | ds_rsub_u32 v1, v0 | ds_read_b32 v10, v1", LANE - 3 & ONES),
        ("s_mov_b32 m0, 0x10004 | ds_write_addtid_b32 v0 | ds_read_b32 v10, v1 offset:4", LANE),
        (
            "s_mov_b32 s2, 9 | s_store_dword s2, s[4:5], 4 | s_waitcnt 0 | global_load_dword v10, v1, s[4:5]",
            LANE + 1 + 7 * (LANE == 1),
        ),
        (
            "s_mov_b32 s2, 9 | s_atomic_inc s2, s[4:5], 8 glc | s_load_dword s3, s[4:5], 8 | s_waitcnt 0"
            " | s_mul_i32 s2, s2, s3 | v_mov_b32 v10, s2",
            0 * LANE + 12,
        ),
        ("v_mov_b32 v10, 1 | s_setvskip 4, 2 | v_mov_b32 v10, 2 | s_setvskip 4, 1 | v_add_u32 v10, v10, v0", LANE + 1),
        ("v_mov_b32 v4, 5 | s_set_gpr_idx_on 2, gpr_idx(SRC0) | v_add_u32 v10, v2, v0 | s_set_gpr_idx_off", LANE + 5),
        ("v_mov_b32 v10, 0 | s_set_gpr_idx_on 3, 8 | v_writelane_b32 v7, 1, 4 | s_set_gpr_idx_off", LANE == 4),
        ("s_mov_b32 s22, 7 | s_mov_b32 m0, 2 | s_movrels_b32 s2, s20 | v_mov_b32 v10, s2", 0 * LANE + 7),
    ],
)
def test_memory_and_wave_state(body, expected):
    np.testing.assert_array_equal(stored(f"{body} | s_waitcnt 0", WORDS.copy()), expected)


def test_memory_accesses_that_are_not_modelled_are_refused():
    with pytest.raises(InputError, match="with gds"):
        stored("ds_write_b32 v1, v0 gds")
    with pytest.raises(InputError, match="swizzled"):
        from_buffer("buffer_load_dwordx2 v[10:11], v1, s[8:11], 0 offen", high=SIGN)
