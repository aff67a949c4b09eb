"""Vector operations whose meaning depends on the target or on a modifier: 8- and 4-bit conversions, and bitop3."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cusim.emulator.semantics.formats import encode, values_of
from cusim.emulator.semantics.operands import modifier_value, modifier_values
from cusim.emulator.semantics.registers import Lanes
from cusim.emulator.semantics.vector_table import VectorOp
from cusim.isa.instruction import Instruction
from cusim.isa.matrix import FORMAT_BITS


def _bitop3(x: str, instruction: Instruction, _: str) -> VectorOp:
    truth = modifier_value(instruction, "bitop3")

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        result = np.zeros_like(a)
        for row in range(8):
            if truth >> row & 1:
                result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return result

    return VectorOp(f"{x}:{x * 3}", compute)


def _power_of_two(scale: Lanes) -> Lanes:
    """Scaled conversions look only at the exponent of their scale."""
    exponent = scale >> 23 & 0xFF
    return np.where(exponent == 0xFF, np.nan, np.exp2(exponent - 127.0))


def _widen(narrow: str, wide: str, count: int, scaled: bool, instruction: Instruction, target: str) -> VectorOp:
    """`count` neighbouring numbers of a dword. op_sel picks them; the forms with no scale use src0_sel."""
    bits, select = FORMAT_BITS[narrow], modifier_values(instruction, "op_sel")
    start = (select[0] + 2 * select[1]) * count * bits % 32

    def compute(packed: Lanes, *scale: Lanes) -> Any:
        factor = _power_of_two(scale[0]) if scaled else 1
        values = [
            values_of(narrow, target)[packed >> start + i * bits & (1 << bits) - 1] * factor for i in range(count)
        ]
        if wide != "f32":
            return encode(values[0], wide, target) | encode(values[1], wide, target) << 16
        dwords = [value.astype(np.float32).view(np.uint32) for value in values]
        return dwords[0] if count == 1 else dwords[0] | dwords[1].astype(np.uint64) << 32

    return VectorOp(f"{'U' if wide == 'f32' and count == 2 else 'u'}:{'uu' if scaled else 'u'}", compute)


def _narrow(narrow: str, wide: str, scaled: bool, instruction: Instruction, target: str) -> VectorOp:
    """Two numbers into the part of the destination that op_sel picks."""
    bits, select = FORMAT_BITS[narrow], modifier_values(instruction, "op_sel")
    sources = ("ff" if wide == "f32" else "u") + ("u" if scaled else "")
    start = 8 * (select[2] + 2 * select[3]) if bits == 4 else 16 * select[len(sources)]
    kept = np.uint32(~((1 << 2 * bits) - 1 << start) & 0xFFFF_FFFF)

    def compute(old: Lanes, saturate: Lanes, *given: Lanes) -> Lanes:
        pair = given[:2] if wide == "f32" else [values_of(wide, target)[given[0] >> at & 0xFFFF] for at in (0, 16)]
        factor = _power_of_two(given[-1]) if scaled else 1
        low, high = (encode(value / factor, narrow, target, bool(saturate[0])) for value in pair)
        return old & kept | (low | high << bits) << start

    return VectorOp(f"u:=uo{sources}", compute)


OPERATIONS: dict[str, Callable[[Instruction, str], VectorOp]] = {
    "v_bitop3_b32": partial(_bitop3, "u"),
    "v_bitop3_b16": partial(_bitop3, "w"),
    **{
        opcode: make
        for name in ("fp8", "bf8")
        for opcode, make in {
            f"v_cvt_f32_{name}": partial(_widen, name, "f32", 1, False),
            f"v_cvt_pk_f32_{name}": partial(_widen, name, "f32", 2, False),
            f"v_cvt_scalef32_f32_{name}": partial(_widen, name, "f32", 1, True),
            f"v_cvt_pk_{name}_f32": partial(_narrow, name, "f32", False),
        }.items()
    },
    **{
        opcode: make
        for name in ("fp8", "bf8", "fp4")
        for wide in ("f32", "f16", "bf16")
        for opcode, make in {
            f"v_cvt_scalef32_pk_{wide}_{name}": partial(_widen, name, wide, 2, True),
            f"v_cvt_scalef32_pk_{name}_{wide}": partial(_narrow, name, wide, True),
        }.items()
    },
}
# The modifiers that these functions read for themselves, where those mean something else elsewhere.
OWN_MODIFIERS = {
    **dict.fromkeys(("v_bitop3_b32", "v_bitop3_b16"), ("bitop3",)),
    **dict.fromkeys(("v_cvt_pk_fp8_f32", "v_cvt_pk_bf8_f32"), ("op_sel",)),
}
