"""Single instructions, with LLVM as the oracle for opcodes and sizes."""

import re
import subprocess
from pathlib import Path

import pytest

import cusim.isa
from cusim.errors import InputError
from cusim.isa.decode import decode
from cusim.isa.expression import evaluate
from cusim.isa.instruction import Kind
from cusim.isa.llvm import find_tool
from cusim.isa.matrix import matrix_shape
from cusim.isa.opcodes import TARGETS, opcodes
from cusim.isa.operands import name_registers
from tests.isa.enumerate_opcodes import disassembled, table


@pytest.mark.parametrize(
    ("text", "kind", "reads", "writes", "width"),
    [
        ("s_addc_u32 s1, s2, 4", Kind.SALU, "s2, scc", "s1, scc", 0),
        ("s_mul_i32 s1, s2, s3", Kind.SALU, "s[2:3]", "s1", 0),
        ("s_addk_i32 s1, 0x400", Kind.SALU, "s1", "s1, scc", 0),
        ("s_cmpk_eq_u32 s1, 0x0", Kind.SALU, "s1", "scc", 0),
        (
            "s_and_saveexec_b64 s[0:1], vcc",
            Kind.SALU,
            "vcc_lo, vcc_hi, exec_lo, exec_hi",
            "s[0:1], exec_lo, exec_hi, scc",
            0,
        ),
        ("s_cbranch_vccz .LBB0_1", Kind.BRANCH, "vcc_lo, vcc_hi", "", 0),
        ("s_load_dwordx8 s[8:15], s[0:1], 0x10", Kind.SMEM, "s[0:1]", "s[8:15]", 32),
        ("v_fmac_f32_e32 v1, s0, v2", Kind.VALU, "s0, v[1:2]", "v1", 0),
        ("v_mad_u64_u32 v[0:1], s[2:3], v4, s5, 0", Kind.VALU, "s5, v4", "s[2:3], v[0:1]", 0),
        ("v_permlane32_swap_b32_e32 v1, v2", Kind.VALU, "v[1:2]", "v[1:2]", 0),
        ("v_mov_b32_dpp v1, v2 row_shr:1 row_mask:0xf bank_mask:0xf", Kind.VALU, "v[1:2]", "v1", 0),
        ("v_accvgpr_read v1, acc7", Kind.VALU, "a7", "v1", 0),
        ("v_pk_mul_f32 v[0:1], v[2:3], s[4:5] op_sel_hi:[1,0]", Kind.PACKED, "s[4:5], v[2:3]", "v[0:1]", 0),
        ("v_pk_mul_f16 v0, v2, v3", Kind.VALU, "v[2:3]", "v0", 0),
        ("v_exp_f32_e64 v0, -|v1|", Kind.TRANSCENDENTAL, "v1", "v0", 0),
        ("v_mfma_f32_16x16x16f16 a[0:3], v[0:1], v[2:3], a[0:3]", Kind.MFMA, "v[0:3], a[0:3]", "a[0:3]", 0),
        ("ds_read2st64_b64 v[0:3], v4 offset1:2", Kind.LDS_READ, "v4", "v[0:3]", 16),
        ("ds_read_b64_tr_b8 v[0:1], v4", Kind.LDS_READ, "v4", "v[0:1]", 8),
        ("ds_write_b16_d16_hi v0, v1", Kind.LDS_WRITE, "v[0:1]", "", 2),
        ("ds_add_rtn_u32 v2, v0, v1", Kind.LDS_ATOMIC, "v[0:1]", "v2", 4),
        ("ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,8)", Kind.LDS_PERMUTE, "v0", "v1", 4),
        ("buffer_load_dwordx4 v1, s[4:7], s8 offen lds", Kind.LOAD_LDS, "s[4:8], m0, v1", "", 16),
        ("global_load_lds_dword v[0:1], off", Kind.LOAD_LDS, "m0, v[0:1]", "", 4),
        ("global_load_ubyte v2, v[0:1], off offset:-8", Kind.LOAD, "v[0:1]", "v2", 1),
        ("global_atomic_add v2, v0, v1, s[0:1] sc0", Kind.LOAD, "s[0:1], v[0:1]", "v2", 4),
        ("global_atomic_add v0, v1, s[0:1]", Kind.STORE, "s[0:1], v[0:1]", "", 4),
        ("scratch_store_dwordx3 off, a[0:2], off", Kind.STORE, "a[0:2]", "", 12),
    ],
)
def test_kind_and_registers(text, kind, reads, writes, width):
    instruction = decode(text, "gfx950")
    found = instruction.kind, name_registers(instruction.reads), name_registers(instruction.writes), instruction.width
    assert found == (kind, reads, writes, width)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("ds_read_u8 v0, v1", "ds_read_b32"),
        ("ds_read2st64_b32 v[0:1], v1", "ds_read2_b32"),
        ("ds_read_b64_tr_b16 v[0:1], v1", "ds_read_b64"),
        ("ds_bpermute_b32 v0, v1, v2", "ds_permute"),
        ("v_mfma_f32_32x32x64_f8f6f4 a[0:15], v[0:3], v[0:5], 0 cbsz:4 blgp:2", "v_mfma_f32_32x32x64_f8f6f4_narrow"),
        ("v_mfma_f32_32x32x64_f8f6f4 a[0:15], v[0:3], v[0:7], 0 cbsz:4", "v_mfma_f32_32x32x64_f8f6f4"),
    ],
)
def test_forms(text, form):
    assert decode(text, "gfx950").form == form


@pytest.mark.parametrize(
    ("operand", "counts"),
    [
        ("0", (0, 0)),
        ("0xC07F", (None, 0)),
        ("0x0F70", (0, None)),
        ("0x4F70", (16, None)),
        ("0xCF7F", (None, None)),
        ("vmcnt(2*3) & lgkmcnt(1)", (6, 1)),
        ("lgkmcnt_sat(99), vmcnt(0)", (0, None)),
    ],
)
def test_wait_counts(operand, counts):
    wait = decode(f"s_waitcnt {operand}", "gfx942")
    assert (wait.vmcnt, wait.lgkmcnt) == counts


def test_operands_and_modifiers():
    instruction = decode("v_fma_f32  v[1+1], -|v3|, -0.5, 0x10 clamp mul:2", "gfx942")
    destination, first, second, third = instruction.operands
    assert (destination.register, first.register, first.negate, first.absolute) == (258, 259, True, True)
    assert (second.value, second.negate, third.value) == (-0.5, False, 16)
    assert instruction.modifiers == {"clamp": "", "mul": "2"}
    assert decode("ds_read_b32 v0, v1, offset: 0x10 * 2 + 4", "gfx942").modifiers == {"offset": "36"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v_mfma_f32_16x16x32_bf16 v[0:3], v[0:3], v[0:3], 0", "opcode of gfx950, not of gfx942"),
        ("v_add_f33 v0, v1, v2", "unknown opcode 'v_add_f33'.*Did you mean 'v_add_f32'"),
        ("v_add_f32 v0, v1", "has 2 operands, but v_add_f32 takes 3"),
        ("ds_read_b128 v[0:1], v4", "should be 4 registers wide"),
        ("v_mov_b32 v256, 0", "v0 to v255"),
        ("v_mov_b32 v[x], 0", "symbol undefined"),
        ("v_mov_b32 v0, nothing", "symbol undefined"),
        ("ds_read_b32 v0, 4", "should be a register"),
        ("ds_read_b32 v0, v1 offset:x", "not a number"),
        ("s_waitcnt vmcnt(64)", "from 0 to 63"),
        ("s_waitcnt vmcnt(", "cannot read"),
        ("s_nop s0", "needs a number"),
    ],
)
def test_errors_name_the_place_and_cause(text, message):
    with pytest.raises(InputError, match=f"^k.s:7: .*{message}"):
        decode(text, "gfx942", file="k.s", line=7)


def test_an_unknown_opcode_is_accepted_only_at_a_stated_cost():
    instruction = decode("v_new_f32 v0, v1", "gfx950", unknown_cost=12)
    assert (instruction.kind, instruction.immediate, instruction.writes) == (Kind.OPAQUE, 12, (256,))
    with pytest.raises(InputError, match="operands"):
        decode("v_add_f32 v0", "gfx950", unknown_cost=12)


def test_matrix_shapes():
    assert matrix_shape("v_mfma_f32_4x4x4_16b_f16")[:4] == (4, 4, 4, 16)
    assert matrix_shape("mma_f32_16x8x16_bf16")[:6] == (16, 8, 16, 1, "bf16", "bf16")
    assert matrix_shape("v_mfma_f32_16x16x32_bf8_fp8")[4:7] == ("bf8", "fp8", "f32")
    scaled = decode("v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:15], 0, v1, v2 cbsz:4 blgp:1", "gfx950")
    assert (*matrix_shape(scaled)[4:6], matrix_shape(scaled).scaled, scaled.size) == ("fp4", "bf8", True, 16)
    assert all(matrix_shape(name).k for name in opcodes() if re.match("v_(mfma_[fis]|smfmac)", name))


@pytest.mark.parametrize(
    ("text", "value"),
    [("1 + 2 * 3", 7), ("1 + 1 << 4", 17), ("2 + 4 | 1", 7), ("-7 / 2", -3), ("010", 8), ("1 / 0", None), ("(1", None)],
)
def test_expressions_follow_the_assemblers_precedence(text, value):
    assert evaluate(text) == value


@pytest.mark.usefixtures("clang")
def test_the_table_has_every_opcode_that_llvm_has():
    version = subprocess.run([find_tool("llvm-mc"), "--version"], capture_output=True, text=True, check=True).stdout
    if "version 22" in version:
        assert Path(cusim.isa.__file__).with_name("opcodes.txt").read_text() == table()
    for target in TARGETS:
        for _, text, size in disassembled(target):
            assert decode(text, target).size == size or text in ("v_nop", "v_clrexcp"), text


@pytest.mark.usefixtures("clang")
def test_sizes_agree_with_the_assembler():
    constants = ["0", "64", "65", "-16", "-17", "0xffffffff", "0x3f800000", "0.5", "0.25", "-4.0", "0.15915494", "s1"]
    patterns = [
        "s_mov_b32 s0, {}",
        "s_cmp_eq_u32 s0, {}",
        "v_mov_b32 v0, {}",
        "v_add_f32 v0, {}, v1",
        "v_cmp_eq_u32 vcc, {}, v1",
    ]
    lines = [pattern.format(constant) for pattern in patterns for constant in constants] + [
        "s_mov_b64 s[0:1], 0xffffffff",
        "s_mov_b64 s[0:1], -1",
        "s_movk_i32 s0, 0x1234",
        "v_add_f32 v0, v1, s0",
        "v_add_f32 v0, -v1, v2",
        "v_add_f16 v0, 0x3c00, v2",
        "v_cmp_eq_u32 s[0:1], v0, v1",
        "v_add_co_u32 v0, vcc, v1, v2",
        "v_add_co_u32 v0, s[0:1], v1, v2",
        "v_addc_co_u32 v0, vcc, v1, v2, s[0:1]",
        "v_cndmask_b32 v0, 0, v1, vcc",
        "v_cndmask_b32 v0, 0, 1, vcc",
        "v_fmamk_f32 v0, v1, 1.0, v2",
        "v_mov_b32 v0, v1 quad_perm:[1,0,3,2]",
        "v_readfirstlane_b32 s0, v0",
    ]
    command = [find_tool("llvm-mc"), "-triple=amdgcn", "-mcpu=gfx950", "--show-encoding"]
    listing = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True, check=True).stdout
    sizes = [encoding.count("0x") for encoding in re.findall(r"encoding: \[(.*)\]", listing)]
    assert [(line, decode(line, "gfx950").size) for line in lines] == list(zip(lines, sizes, strict=True))
