"""Which opcodes each target has, and how they are encoded."""

import os
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from cusim.errors import InputError

TARGETS = ("gfx942", "gfx950")

# Older spellings that LLVM's assembler still takes, and that older compilers print.
_RENAMED = {
    "v_accvgpr_read": "v_accvgpr_read_b32",
    "v_accvgpr_write": "v_accvgpr_write_b32",
    "v_mfma_f32_32x32x1f32": "v_mfma_f32_32x32x1_2b_f32",
    "v_mfma_f32_16x16x1f32": "v_mfma_f32_16x16x1_4b_f32",
    "v_mfma_f32_4x4x1f32": "v_mfma_f32_4x4x1_16b_f32",
    "v_mfma_f32_32x32x4f16": "v_mfma_f32_32x32x4_2b_f16",
    "v_mfma_f32_16x16x4f16": "v_mfma_f32_16x16x4_4b_f16",
    "v_mfma_f32_4x4x4f16": "v_mfma_f32_4x4x4_16b_f16",
    "v_mfma_f32_32x32x4bf16": "v_mfma_f32_32x32x4_2b_bf16",
    "v_mfma_f32_16x16x4bf16": "v_mfma_f32_16x16x4_4b_bf16",
    "v_mfma_f32_4x4x4bf16": "v_mfma_f32_4x4x4_16b_bf16",
    "v_mfma_i32_32x32x4i8": "v_mfma_i32_32x32x4_2b_i8",
    "v_mfma_i32_16x16x4i8": "v_mfma_i32_16x16x4_4b_i8",
    "v_mfma_i32_4x4x4i8": "v_mfma_i32_4x4x4_16b_i8",
    "v_mfma_f64_4x4x4f64": "v_mfma_f64_4x4x4_4b_f64",
}


class Opcode(NamedTuple):
    """One row of the table."""

    encoding: str  # the shortest one that it has: SOP2, VOP1, VOP3P, MUBUF...
    targets: tuple[str, ...]
    widths: tuple[int, ...]  # the registers in each operand; 0 where that varies or the operand is no register


@cache
def opcodes() -> dict[str, Opcode]:
    """Every opcode of every target, by name."""
    with open(os.path.join(os.path.dirname(__file__), "opcodes.txt"), encoding="ascii") as file:
        _, *groups = file.read().split("\n\n")
    table: dict[str, Opcode] = {}
    for group in groups:
        encoding, targets, widths, *names = group.split()
        counts = () if widths == "-" else tuple(map(int, widths.split(",")))
        table.update(dict.fromkeys(names, Opcode(encoding, tuple(targets.split(",")), counts)))
    return table


def split_mnemonic(mnemonic: str) -> tuple[str, str]:
    """The opcode in today's spelling, and the encoding suffix ("e32", "e64", "sdwa", "dpp" or "")."""
    opcode, _, suffix = mnemonic.lower().rpartition("_")
    if suffix not in ("e32", "e64", "sdwa", "dpp"):
        opcode, suffix = mnemonic.lower(), ""
    if "mfma" in opcode:
        opcode = opcode.removesuffix("_1k")
        return _RENAMED.get(opcode) or re.sub(r"(x\d+)([a-wyz]|xf32)", r"\1_\2", opcode, count=1), suffix
    return _RENAMED.get(opcode, opcode), suffix


def is_nvidia(target: str) -> bool:
    return target.startswith("sm_")


def require_target(named: Sequence[str], wanted: str | None, file: object) -> str:
    """The one to read of the targets that a file holds code for."""
    usable = [name for name in dict.fromkeys(named) if name in TARGETS]
    listed = " and ".join(sorted(set(named)))
    if not usable:
        raise InputError(f"is compiled for {listed}. cusim models {' and '.join(TARGETS)}: compile for one.", file)
    if wanted is None and len(usable) > 1:
        raise InputError(f"holds code for {listed}. Pick one with --gpu.", file)
    if wanted is not None and wanted not in usable:
        raise InputError(
            f"is compiled for {listed}, but the GPU is a {wanted}. Leave out --gpu or compile again.", file
        )
    return wanted or usable[0]
