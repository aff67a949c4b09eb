"""What scalar ALU instructions and branch conditions compute."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cusim.emulator.semantics.indexing import enabled_operands
from cusim.emulator.semantics.operands import ScalarReader, scalar_reader, scalar_writer
from cusim.emulator.semantics.registers import ALL_LANES, DWORD, Effect, UnsupportedError, WaveState, signed
from cusim.isa.instruction import EXEC, M0, SCC, VCC, Instruction, Operand
from cusim.isa.mode import MODE, ROUNDING, SKIP_VECTOR, register_field


class ScalarOp(NamedTuple):
    """`sources` has a letter for each argument of `compute`.

    u and i are unsigned and signed dwords, U and I are pairs, k and K are signed and unsigned 16-bit immediates.
    The rest take no operand: c is SCC, and d and D are the destination's old value as i and as U.
    """

    sources: str
    compute: Callable[..., int]
    scc: Callable[..., bool] | None = None  # of the result before it is cut to size, and the arguments


def _nonzero(result: int, *_: int) -> bool:
    return result & DWORD != 0


def _nonzero_pair(result: int, *_: int) -> bool:
    return result & ALL_LANES != 0


def _carry(result: int, *_: int) -> bool:
    return result >> 32 != 0


def _overflow(result: int, *_: int) -> bool:
    return result + (1 << 31) >> 32 != 0


def _field(value: int, control: int, bits: int, sign: bool) -> int:
    width = control >> 16 & 127
    field = value >> (control & bits - 1) & (1 << width) - 1
    return signed(field, width) if sign and width else field


def _used_quads(value: int) -> list[int]:
    """The first bit of each group of four that is not 0."""
    return [at for at in range(0, 64, 4) if value >> at & 15]


BITWISE: dict[str, Callable[[int, int], int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "andn2": lambda a, b: a & ~b,
    "orn2": lambda a, b: a | ~b,
    "andn1": lambda a, b: ~a & b,
    "orn1": lambda a, b: ~a | b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
}
_RELATIONS = {name: getattr(operator, name) for name in ("eq", "gt", "ge", "lt", "le")} | {"lg": operator.ne}


def _of_width(bits: int) -> dict[str, ScalarOp]:
    """The operations that exist for dwords and for pairs alike."""
    u, i, old, nonzero = ("u", "i", "d", _nonzero) if bits == 32 else ("U", "I", "D", _nonzero_pair)
    top = bits - 1
    return {f"s_{name}_b{bits}": ScalarOp(u + u, compute, nonzero) for name, compute in BITWISE.items()} | {
        f"s_mov_b{bits}": ScalarOp(u, lambda a: a),
        f"s_cmov_b{bits}": ScalarOp(f"{u}{old}c", lambda a, d, c: a if c else d),
        f"s_cselect_b{bits}": ScalarOp(f"{u}{u}c", lambda a, b, c: b ^ (a ^ b) & -c),
        f"s_not_b{bits}": ScalarOp(u, operator.invert, nonzero),
        f"s_lshl_b{bits}": ScalarOp(u + "u", lambda a, n: a << (n & top), nonzero),
        f"s_lshr_b{bits}": ScalarOp(u + "u", lambda a, n: a >> (n & top), nonzero),
        f"s_ashr_i{bits}": ScalarOp(i + "u", lambda a, n: a >> (n & top), nonzero),
        f"s_bfe_u{bits}": ScalarOp(u + "u", lambda a, control: _field(a, control, bits, False), nonzero),
        f"s_bfe_i{bits}": ScalarOp(i + "u", lambda a, control: _field(a, control, bits, True), nonzero),
        f"s_bfm_b{bits}": ScalarOp("uu", lambda width, at: (1 << (width & top)) - 1 << (at & top)),
        f"s_brev_b{bits}": ScalarOp(u, lambda a: int(f"{a:0{bits}b}"[::-1], 2)),
        f"s_bcnt0_i32_b{bits}": ScalarOp(u, lambda a: bits - a.bit_count(), _nonzero),
        f"s_bcnt1_i32_b{bits}": ScalarOp(u, int.bit_count, _nonzero),
        f"s_ff1_i32_b{bits}": ScalarOp(u, lambda a: (a & -a).bit_length() - 1),
        f"s_ff0_i32_b{bits}": ScalarOp(u, lambda a: (~a & a + 1 & (1 << bits) - 1).bit_length() - 1),
        f"s_wqm_b{bits}": ScalarOp(u, lambda a: sum(15 << at for at in _used_quads(a)), nonzero),
        f"s_quadmask_b{bits}": ScalarOp(u, lambda a: sum(1 << at // 4 for at in _used_quads(a)), nonzero),
        f"s_flbit_i32_b{bits}": ScalarOp(u, lambda a: bits - a.bit_length() if a else -1),
        f"s_bitset0_b{bits}": ScalarOp("u" + old, lambda n, d: d & ~(1 << (n & top))),
        f"s_bitset1_b{bits}": ScalarOp("u" + old, lambda n, d: d | 1 << (n & top)),
    }


def _shift_add(shift: int) -> ScalarOp:
    return ScalarOp("uu", lambda a, b: (a << shift) + b, _carry)


OPERATIONS = {
    **_of_width(32),
    **_of_width(64),
    **{f"s_lshl{shift}_add_u32": _shift_add(shift) for shift in (1, 2, 3, 4)},
    "s_add_u32": ScalarOp("uu", operator.add, _carry),
    "s_sub_u32": ScalarOp("uu", operator.sub, _carry),
    "s_add_i32": ScalarOp("ii", operator.add, _overflow),
    "s_sub_i32": ScalarOp("ii", operator.sub, _overflow),
    "s_addc_u32": ScalarOp("uuc", lambda a, b, c: a + b + c, _carry),
    "s_subb_u32": ScalarOp("uuc", lambda a, b, c: a - b - c, _carry),
    "s_mul_i32": ScalarOp("uu", operator.mul),
    "s_mul_hi_u32": ScalarOp("uu", lambda a, b: a * b >> 32),
    "s_mul_hi_i32": ScalarOp("ii", lambda a, b: a * b >> 32),
    "s_min_i32": ScalarOp("ii", min, lambda _, a, b: a < b),
    "s_min_u32": ScalarOp("uu", min, lambda _, a, b: a < b),
    "s_max_i32": ScalarOp("ii", max, lambda _, a, b: a >= b),
    "s_max_u32": ScalarOp("uu", max, lambda _, a, b: a >= b),
    "s_abs_i32": ScalarOp("i", abs, _nonzero),
    "s_absdiff_i32": ScalarOp("ii", lambda a, b: abs(signed(a - b, 32)), _nonzero),
    "s_sext_i32_i8": ScalarOp("u", lambda a: signed(a, 8)),
    "s_sext_i32_i16": ScalarOp("u", lambda a: signed(a, 16)),
    "s_flbit_i32": ScalarOp("i", lambda a: 32 - max(a, ~a).bit_length() if max(a, ~a) else -1),
    "s_flbit_i32_i64": ScalarOp("I", lambda a: 64 - max(a, ~a).bit_length() if max(a, ~a) else -1),
    "s_bitreplicate_b64_b32": ScalarOp("u", lambda a: 3 * int(f"{a:b}", 4)),
    "s_pack_ll_b32_b16": ScalarOp("uu", lambda a, b: a & 0xFFFF | b << 16),
    "s_pack_lh_b32_b16": ScalarOp("uu", lambda a, b: a & 0xFFFF | b & ~0xFFFF),
    "s_pack_hh_b32_b16": ScalarOp("uu", lambda a, b: a >> 16 | b & ~0xFFFF),
    "s_movk_i32": ScalarOp("k", lambda k: k),
    "s_cmovk_i32": ScalarOp("kdc", lambda k, d, c: k if c else d),
    "s_addk_i32": ScalarOp("kd", operator.add, _overflow),
    "s_mulk_i32": ScalarOp("kd", operator.mul),
}

COMPARISONS = {
    f"s_{prefix}_{name}_{suffix}": ScalarOp(sources, relation)
    for name, relation in _RELATIONS.items()
    for prefix, suffix, sources in [
        ("cmp", "i32", "ii"),
        ("cmp", "u32", "uu"),
        ("cmp", "u64", "UU"),
        ("cmpk", "i32", "ik"),
        ("cmpk", "u32", "uK"),
    ]
} | {
    "s_bitcmp0_b32": ScalarOp("uu", lambda a, n: ~a >> (n & 31) & 1),
    "s_bitcmp1_b32": ScalarOp("uu", lambda a, n: a >> (n & 31) & 1),
    "s_bitcmp0_b64": ScalarOp("Uu", lambda a, n: ~a >> (n & 63) & 1),
    "s_bitcmp1_b64": ScalarOp("Uu", lambda a, n: a >> (n & 63) & 1),
}


class Condition(NamedTuple):
    """A branch is taken when "any of `registers` is not zero" equals `when`."""

    registers: tuple[int, ...]
    when: bool

    def holds(self, wave: WaveState) -> bool:
        registers = self.registers
        return not registers or bool(wave.s[registers[0]] or wave.s[registers[-1]]) == self.when


CONDITIONS = {
    "s_branch": Condition((), False),
    "s_cbranch_scc0": Condition((SCC,), False),
    "s_cbranch_scc1": Condition((SCC,), True),
    "s_cbranch_vccz": Condition((VCC, VCC + 1), False),
    "s_cbranch_vccnz": Condition((VCC, VCC + 1), True),
    "s_cbranch_execz": Condition((EXEC, EXEC + 1), False),
    "s_cbranch_execnz": Condition((EXEC, EXEC + 1), True),
}

# Bits in the operand, and bits from which its sign extends (0 if it has none).
_SOURCES = {"u": (32, 0), "i": (32, 32), "U": (64, 0), "I": (64, 64), "k": (32, 16), "K": (32, 0)}


def _source(letter: str, operand: Operand) -> ScalarReader:
    bits, sign = _SOURCES[letter]
    if operand.register < 0 and letter in "kK" and isinstance(operand.value, int):
        operand = replace(operand, value=operand.value & 0xFFFF)
    read = scalar_reader(operand, bits, "i64" if letter == "I" else "")
    return (lambda wave: signed(read(wave), sign)) if sign else read


def _sources(letters: str, operands: tuple[Operand, ...], destination: Operand) -> list[ScalarReader]:
    implicit = {"c": ("u", Operand("scc", SCC, 1)), "d": ("i", destination), "D": ("U", destination)}
    given = iter(operands)
    return [_source(*(implicit.get(letter) or (letter, next(given)))) for letter in letters]


def bind_operation(instruction: Instruction, _: str) -> Effect:
    letters, compute, scc = OPERATIONS[instruction.opcode]
    destination = instruction.operands[0]
    sources = _sources(letters, instruction.operands[1:], destination)
    write = scalar_writer(destination.register, destination.count)

    def effect(wave: WaveState) -> None:
        values = [read(wave) for read in sources]
        result = compute(*values)
        write(wave, result)
        if scc:
            wave.s[SCC] = scc(result, *values) * 1

    return effect


def bind_comparison(instruction: Instruction, _: str) -> Effect:
    letters, compute, _scc = COMPARISONS[instruction.opcode]
    left, right = _sources(letters, instruction.operands, instruction.operands[0])

    def effect(wave: WaveState) -> None:
        wave.s[SCC] = compute(left(wave), right(wave)) * 1

    return effect


def bind_saveexec(instruction: Instruction, _: str) -> Effect:
    compute = BITWISE[instruction.opcode.split("_")[1]]
    saves_old = "saveexec" in instruction.opcode
    write, read = scalar_writer(instruction.operands[0].register, 2), scalar_reader(instruction.operands[1], 64)

    def effect(wave: WaveState) -> None:
        old = wave.exec
        new = compute(read(wave), old) & ALL_LANES
        write(wave, old if saves_old else new)
        wave.set_exec(new)
        wave.s[SCC] = int(new != 0)

    return effect


def bind_setreg(instruction: Instruction, _: str) -> Effect:
    """Only the MODE register is modelled, and only rounding to nearest."""
    register, first_bit, mask = register_field(instruction)
    source = instruction.operands[-1]
    if register != MODE:
        raise UnsupportedError("this hardware register")
    if mask & ROUNDING and (not isinstance(source.value, int) or source.value << first_bit & mask & ROUNDING):
        raise UnsupportedError("another rounding mode")
    read = scalar_reader(source)

    def effect(wave: WaveState) -> None:
        wave.mode = wave.mode & ~mask | read(wave) << first_bit & mask

    return effect


def bind_getreg(instruction: Instruction, _: str) -> Effect:
    register, first_bit, mask = register_field(instruction)
    if register != MODE:
        raise UnsupportedError("this hardware register")
    write = scalar_writer(instruction.operands[0].register, 1)
    return lambda wave: write(wave, (wave.mode & mask & DWORD) >> first_bit)


def bind_setvskip(instruction: Instruction, _: str) -> Effect:
    bits, position = (scalar_reader(operand) for operand in instruction.operands)

    def effect(wave: WaveState) -> None:
        wave.mode = wave.mode & ~SKIP_VECTOR | SKIP_VECTOR * (bits(wave) >> (position(wave) & 31) & 1)

    return effect


def bind_getpc(instruction: Instruction, _: str) -> Effect:
    write = scalar_writer(instruction.operands[0].register, 2)
    return lambda wave: write(wave, instruction.address + instruction.size)


def bind_index(instruction: Instruction, _: str) -> Effect:
    """m0 takes the index in its low byte, and in bits 12-15 the operands that it applies to."""
    read, enabled = scalar_reader(instruction.operands[0]), enabled_operands(instruction)
    return lambda wave: wave.s.__setitem__(M0, wave.s[M0] & ~0xF0FF | enabled << 12 | read(wave) & 0xFF)


BINDERS = {
    "s_set_gpr_idx_on": bind_index,
    "s_getreg_b32": bind_getreg,
    "s_setvskip": bind_setvskip,
    "s_getpc_b64": bind_getpc,
    **dict.fromkeys(OPERATIONS, bind_operation),
    **dict.fromkeys(COMPARISONS, bind_comparison),
    **{f"s_{name}_{form}_b64": bind_saveexec for name in BITWISE for form in ("saveexec", "wrexec")},
    **dict.fromkeys(("s_setreg_b32", "s_setreg_imm32_b32"), bind_setreg),
}
