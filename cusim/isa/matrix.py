"""The shape and number formats of a matrix instruction."""

import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from cusim.errors import InputError
from cusim.isa.instruction import Instruction

FORMAT_BITS = {
    "f64": 64,
    "f32": 32,
    "xf32": 32,
    "i32": 32,
    "f16": 16,
    "bf16": 16,
    "i8": 8,
    "fp8": 8,
    "bf8": 8,
    "fp6": 6,
    "bf6": 6,
    "fp4": 4,
}
# What cbsz (for A) and blgp (for B) select in an f8f6f4 instruction.
_SELECTED_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
_OPCODE = re.compile(
    r"(v_mfma|v_mfma_scale|v_smfmac|mma)_([fi]\d\d)_(\d+)x(\d+)x(\d+)_(?:(\d+)b_)?([a-z\d]+)(?:_([fb][pf]8))?(_narrow)?"
)


class MatrixShape(NamedTuple):
    """One instruction computes `blocks` products D[m, n] = A[m, k] B[k, n] + C[m, n]."""

    m: int
    n: int
    k: int
    blocks: int
    a_format: str  # a key of FORMAT_BITS
    b_format: str
    result_format: str
    sparse: bool = False  # A holds two of every four values
    scaled: bool = False


def matrix_shape(instruction: Instruction | str) -> MatrixShape:
    """The shape of an MFMA, or of an opcode or form. An f8f6f4 opcode alone means fp8, and its narrow form fp4."""
    if isinstance(instruction, str):
        return _shape(instruction)
    shape = _shape(instruction.opcode)
    if instruction.opcode.endswith("f8f6f4"):
        a_format, b_format = _selected_formats(instruction.modifiers)
        return shape._replace(a_format=a_format, b_format=b_format)
    return shape


def matrix_form(opcode: str, modifiers: Mapping[str, str]) -> str:
    """The key of an MFMA in a machine's tables."""
    if opcode.endswith("f8f6f4") and all(FORMAT_BITS[name] < 8 for name in _selected_formats(modifiers)):
        return opcode + "_narrow"
    return opcode


def matrix_passes(instruction: Instruction, target: str) -> int:
    """The slots of four cycles for which an MFMA holds the matrix pipe, by the ISA guides."""
    shape = matrix_shape(instruction)
    if shape.a_format == "f64":
        return 4 if shape.m == 4 else 16 if target == "gfx950" else 8
    if shape.a_format == "f32" or shape.blocks > 1:
        return shape.m // 2
    return shape.m // 2 if instruction.form.endswith("f8f6f4") else shape.m // 4


def _selected_formats(modifiers: Mapping[str, str]) -> tuple[str, str]:
    a_code, b_code = int(modifiers.get("cbsz", "0")), int(modifiers.get("blgp", "0"))
    if not (0 <= a_code < len(_SELECTED_FORMATS) and 0 <= b_code < len(_SELECTED_FORMATS)):
        raise InputError(f"cbsz and blgp of an f8f6f4 MFMA run from 0 to {len(_SELECTED_FORMATS) - 1}")
    return _SELECTED_FORMATS[a_code], _SELECTED_FORMATS[b_code]


@cache
def _shape(opcode: str) -> MatrixShape:
    match = _OPCODE.fullmatch(opcode)
    if not match or match[7] not in (*FORMAT_BITS, "f8f6f4"):
        raise InputError(f"'{opcode}' is not a matrix instruction")
    family, result, m, n, k, blocks, a_format, b_format, narrow = match.groups()
    if a_format == "f8f6f4":
        a_format = "fp4" if narrow else "fp8"
    sparse, scaled = family == "v_smfmac", family == "v_mfma_scale"
    return MatrixShape(int(m), int(n), int(k), int(blocks or 1), a_format, b_format or a_format, result, sparse, scaled)
