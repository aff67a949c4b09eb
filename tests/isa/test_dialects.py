"""Assembly as generators such as Tensile write it, and plain functions. Each is compared with its code object."""

import subprocess

import numpy as np
import pytest

import cusim
from cusim.errors import InputError
from cusim.isa.llvm import find_tool
from cusim.isa.read import parse_kernel, read_kernel

HEAD = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.rodata
.p2align 6
.amdhsa_kernel k
.amdhsa_user_sgpr_kernarg_segment_ptr 1
.amdhsa_next_free_vgpr 8
.amdhsa_next_free_sgpr 16
.amdhsa_accum_offset 8
.end_amdhsa_kernel
.text
.protected k
.globl k
.p2align 8
.type k,@function
k:
zz_first:
s_load_dwordx2 s[4:5], s[0:1], 0
s_waitcnt 0
v_mov_b32 v1, 1
"""
STORE = "global_store_dword v0, v1, s[4:5] | s_endpgm"
ADDRESS = "s_getpc_b64 s[8:9] | s_add_i32 s10, {}, 4"
FORWARD = "s_add_u32 s8, s8, s10 | s_addc_u32 s9, s9, 0"
BACKWARD = "s_abs_i32 s10, s10 | s_sub_u32 s8, s8, s10 | s_subb_u32 s9, s9, 0"
JUMP, SEVEN = "s_setpc_b64 s[8:9]", "v_mov_b32 v1, 7"
# Each stores 7, and has so many branches whose place is known before it runs.
BODIES = {
    "long branch": (f"{ADDRESS.format('far')} | {FORWARD} | {JUMP} | s_endpgm | far: {SEVEN} | {STORE}", 1),
    "long branch back": (
        f"s_branch on | back: {SEVEN} | {STORE} | on: {ADDRESS.format('back')} | {BACKWARD} | {JUMP}",
        2,
    ),
    "long branch either way": (
        f"{ADDRESS.format('far')} | s_cmp_ge_i32 s10, 0 | s_cbranch_scc1 ahead | {BACKWARD} | {JUMP}"
        f" | ahead: {FORWARD} | {JUMP} | far: {SEVEN} | {STORE}",
        2,
    ),
    "call by label": (
        f"{ADDRESS.format('f')} | {FORWARD} | s_swappc_b64 s[12:13], s[8:9] | {STORE}"
        f" | f: {SEVEN} | s_setpc_b64 s[12:13]",
        0,
    ),
    "s_call": (f"s_call_b64 s[12:13], f | {STORE} | f: {SEVEN} | s_setpc_b64 s[12:13]", 1),
    "labels at one address": (f"s_branch a | s_endpgm | b: a: c: {SEVEN} | {STORE}", 1),
    # s_branch 1, s_endpgm, v_mov_b32 v1 with a literal on the next line, and at the end s_endpgm and filler.
    "words": (
        ".long 0xBF820001, 0xBF810000 | .long 0x7E0202FF | .long 7 | global_store_dword v0, v1, s[4:5]"
        " | .byte 0, 0, 0x81, 0xBF | .long 0xBF800000",
        1,
    ),
}


@pytest.mark.parametrize(("body", "branches"), BODIES.values(), ids=BODIES)
def test_assembly_and_code_object_take_the_same_path(clang, tmp_path, body, branches):
    source, binary = tmp_path / "k.s", tmp_path / "k.co"
    source.write_text(HEAD + body.replace(" | ", "\n") + "\n")
    subprocess.run([clang, "--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", source, "-o", binary], check=True)
    text, assembled = read_kernel(source), read_kernel(binary)
    assert [(each.opcode, each.size) for each in text.code] == [(each.opcode, each.size) for each in assembled.code]
    assert (text.branches, len(text.branches)) == (assembled.branches, branches)
    for path in (source, binary):
        result = np.zeros(1, np.uint32)
        cusim.emulate(path, [result], block=1)
        assert result[0] == 7
    assert cusim.check(source, waves=1).to_dict()["findings"] == []
    listing = subprocess.check_output([find_tool("llvm-objdump"), "-d", binary], text=True)
    assert parse_kernel(listing, target="gfx942").branches == text.branches


def test_a_word_keeps_its_line_and_half_an_instruction_is_refused(clang):
    code = parse_kernel("s_nop 0\n.long 0xBF8A0000, 0xBF8CC07F\ns_endpgm").code
    assert [(each.text, each.line) for each in code[1:3]] == [("s_barrier", 2), ("s_waitcnt lgkmcnt(0)", 2)]
    with pytest.raises(InputError, match=r":2: .*raw data"):
        parse_kernel("s_nop 0\n.long 0x7E0202FF\ns_endpgm")


FUNCTION = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx942"
.type swap,@function
swap:
    v_and_b32 v2, 0x3ff, v31
    v_lshlrev_b32 v2, 2, v2
    v_xor_b32 v3, 256, v2
    ds_write_b32 v2, v0
    s_waitcnt lgkmcnt(0)
    {}
    ds_read_b32 v0, v3
    s_waitcnt lgkmcnt(0)
    s_setpc_b64 s[30:31]
"""


@pytest.mark.parametrize(("between", "found"), [("s_barrier", []), ("s_nop 0", ["read-after-write"])])
def test_a_plain_function_ends_by_returning_and_has_its_ids_in_v31(tmp_path, between, found):
    (tmp_path / "f.s").write_text(FUNCTION.format(between))
    findings = cusim.check(tmp_path / "f.s", waves=2).to_dict()["findings"]
    assert [each["type"] for each in findings] == found
