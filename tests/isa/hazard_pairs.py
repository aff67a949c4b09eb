"""Pairs of instructions in LLVM's machine IR, and the wait states that its hazard pass puts between them."""

import re
import subprocess
from itertools import product

from cusim.isa.llvm import find_tool

# All work on v0 to v3, s0 and s1, vcc, exec and m0, so that most pairs depend on each other.
_COMMON = """
v0 = V_ADD_U32_e32 v0, v8
v1 = V_MOV_B32_e32 v9
v20 = V_MOV_B32_e32 v0
v20 = V_MOV_B32_e32 s0
v20 = V_MOV_B32_e32 $exec_lo
v0 = V_EXP_F32_e32 v0, implicit $mode
v0 = V_MOV_B32_sdwa 0, v8, 0, 5, 0, 6
v0 = V_MAD_U16_gfx9_e64 8, v8, 0, v8, 0, v8, 0, 0
v0 = V_MOV_B32_dpp v0, v0, 1, 15, 15, 0
v0 = V_DOT4_I32_I8 8, v8, 8, v8, 8, v0, 0, 0, 0
v0 = V_DOT4_U32_U8 8, v0, 8, v8, 8, v9, 0, 0, 0
v0_1 = V_PK_ADD_F32 0, v0_1, 0, v8_9, 0, 0, 0, 0, 0, implicit $mode
s0 = V_READFIRSTLANE_B32 v0
s0 = V_READLANE_B32 v0, s0
v0 = V_WRITELANE_B32 1, s0, v0
s0_1 = V_CMP_EQ_U32_e64 v0, v8
V_CMP_EQ_U32_e32 v8, v8, implicit-def $vcc
V_CMPX_EQ_U32_e32 v8, v8, implicit-def $vcc, implicit-def $exec
v20 = V_CNDMASK_B32_e64 0, v8, 0, v9, s0_1
v20 = V_DIV_FMAS_F32_e64 0, v8, 0, v8, 0, v8, 0, 0, implicit $mode, implicit $vcc
GLOBAL_STORE_DWORDX4 v8_9, v0_3, 0, 0
GLOBAL_STORE_DWORDX2_SADDR v8, v0_1, s0_1, 0, 0
BUFFER_STORE_DWORDX4_OFFSET v0_3, s0_3, 0, 0, 0, 0
BUFFER_STORE_DWORDX4_OFFSET v0_3, s4_7, s0, 0, 0, 0
v0 = GLOBAL_LOAD_DWORD v8_9, 0, 0
GLOBAL_LOAD_LDS_DWORD v8_9, 0, 0, implicit $m0
BUFFER_LOAD_DWORD_LDS_OFFSET s4_7, 0, 0, 0, 0, implicit $m0
DS_WRITE_B32_gfx9 v8, v0, 0, 0
DS_WRITE_ADDTID_B32 v8, 0, 0, implicit $m0
$m0 = S_MOV_B32 0
s9 = S_MOVRELS_B32 s8, implicit $m0
S_SENDMSG 1, implicit $m0
S_SETREG_B32 s8, 2305, implicit-def $mode, implicit $mode
s9 = S_GETREG_B32 2305, implicit $mode
v0_3 = V_MFMA_F32_4X4X4F16_vgprcd_e64 v8_9, v8_9, v0_3, 0, 0, 0, implicit $mode
v0_3 = V_MFMA_F32_16X16X16F16_vgprcd_e64 v8_9, v8_9, v0_3, 0, 0, 0, implicit $mode
v24_27 = V_MFMA_F32_16X16X16F16_vgprcd_e64 v0_1, v8_9, 0, 0, 0, 0, implicit $mode
v32_47 = V_MFMA_F32_32X32X8F16_vgprcd_e64 v20_21, v20_21, v0_15, 0, 0, 0, implicit $mode
v0_15 = V_MFMA_F32_32X32X8F16_vgprcd_e64 v20_21, v20_21, v0_15, 0, 0, 0, implicit $mode
v0_31 = V_MFMA_F32_32X32X4F16_vgprcd_e64 v40_41, v40_41, v0_31, 0, 0, 0, implicit $mode
v0_3 = V_MFMA_F32_4X4X1F32_vgprcd_e64 v8, v8, v0_3, 0, 0, 0, implicit $mode
v0_15 = V_MFMA_F32_32X32X2F32_vgprcd_e64 v20, v20, v0_15, 0, 0, 0, implicit $mode
v0_1 = V_MFMA_F64_4X4X4F64_vgprcd_e64 v8_9, v8_9, v0_1, 0, 0, 0, implicit $mode
v0_7 = V_MFMA_F64_16X16X4F64_vgprcd_e64 v8_9, v8_9, v0_7, 0, 0, 0, implicit $mode
v0_3 = V_SMFMAC_F32_16X16X32_F16_e64 v8_9, v12_15, v20, 0, 0, v0_3, implicit $mode
"""
_GFX950 = """
v0, v1 = V_PERMLANE32_SWAP_B32_e32 v0, v1
v0_3 = V_MFMA_F32_16X16X32_F16_vgprcd_e64 v8_11, v8_11, v0_3, 0, 0, 0, implicit $mode
v0_15 = V_MFMA_F32_32X32X64_F8F6F4_f8_f8_vgprcd_e64 v32_39, v32_39, v0_15, 0, 0, implicit $mode
v0_15 = V_MFMA_F32_32X32X64_F8F6F4_f4_f4_vgprcd_e64 v32_35, v32_35, v0_15, 4, 4, implicit $mode
"""


def _spelled(line: str) -> str:
    def registers(run: re.Match[str]) -> str:
        return "$" + "_".join(f"{run[1]}gpr{n}" for n in range(int(run[2]), int(run[3] or run[2]) + 1))

    line = re.sub(r"\b([vs])(\d+)(?:_(\d+))?\b", registers, line)
    return line if re.match(r"(\S+ = )?S_(MOV|[GS]ETREG)", line) else f"{line}, implicit $exec"


def padded_pairs(target: str) -> list[tuple[str, int, str]]:
    """Each pair as assembly, with LLVM's wait states between the two."""
    lines = [_spelled(line) for line in (_COMMON + _GFX950 * (target == "gfx950")).splitlines() if line]
    # One function is much quicker than thousands. The nops that end each pair keep it from the next.
    body = "".join(f"    {a}\n    {b}\n    S_BARRIER\n    S_NOP 15\n    S_NOP 15\n" for a, b in product(lines, lines))
    command = [find_tool("llc"), "-mtriple=amdgcn", f"-mcpu={target}", "-mattr=-xnack", "-x", "mir", "-o", "-"]

    def run(option: str, text: str) -> str:
        return subprocess.run([*command, option], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout

    padded = run("-run-pass=post-RA-hazard-rec", f"---\nname: pairs\nbody: |\n  bb.0:\n{body}...\n")
    code = re.findall(r"(?m)^\t([a-z].*?)\s*$", run("-start-after=branch-relaxation", padded))
    pairs = []
    for part in "\n".join(code).split("\ns_barrier\ns_nop 15\ns_nop 15")[:-1]:
        first, *nops, second = part.strip().splitlines()
        pairs.append((first, sum(int(nop.split()[1]) + 1 for nop in nops), second))
    assert len(pairs) == len(lines) ** 2
    return pairs
