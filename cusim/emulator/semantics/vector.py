"""Applies the vector tables to a wave: operand types, input and output modifiers, SDWA, DPP and packed forms."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cusim.emulator.semantics import vector_modified
from cusim.emulator.semantics.floats import fma
from cusim.emulator.semantics.lanes import DPP_MODIFIERS, dpp_reader, dpp_writer, is_dpp
from cusim.emulator.semantics.modifiers import in_each_mode, require_modelled
from cusim.emulator.semantics.operands import (
    Reader,
    Writer,
    constant,
    is_register,
    lane_reader,
    lane_writer,
    modifier_values,
    row_of,
    scalar_reader,
    scalar_writer,
)
from cusim.emulator.semantics.registers import (
    DWORD,
    TYPES,
    Effect,
    Lanes,
    UnsupportedError,
    WaveState,
    lanes_of,
    mask_of,
)
from cusim.emulator.semantics.vector_table import KEEP_OTHER_HALF, OPERATIONS, VectorOp
from cusim.isa.instruction import VCC, Instruction, Operand
from cusim.isa.mode import SATURATE

# SDWA selectors: the first bit and the number of bits.
_PARTS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)} | {f"BYTE_{n}": (8 * n, 8) for n in range(4)}
_VCC = Operand("vcc", VCC, 2)
# These read 16-bit floats out of raw bits, so a float constant there has that format and leaves the high half 0.
_READS_NARROW_FLOATS = re.compile(r"v_(?:dot2c?_f32|cvt_f32|cvt_scalef32_pk_[bf]\w\d)_(b?f16)")
_PACKED_MODIFIERS = ("op_sel", "op_sel_hi", "clamp")


def _then(read: Reader, change: Callable[[Lanes], Lanes]) -> Reader:
    return lambda wave: change(read(wave))


def _part(read: Reader, selector: str, extend: bool) -> Reader:
    start, bits = _PARTS[selector]
    if bits == 32:
        return read
    if extend:
        return _then(read, lambda a: ((a << 32 - start - bits).view(np.int32) >> 32 - bits).view(np.uint32))
    return _then(read, lambda a: a >> start & (1 << bits) - 1)


def _typed(read: Reader, letter: str, absolute: bool, negate: bool) -> Reader:
    """Raw lanes as the type that `letter` names. abs and neg act on the sign bit, whatever the type."""
    dtype = TYPES[letter]
    sign = 1 << 8 * dtype.itemsize - 1
    if dtype.itemsize == 2:
        read = _then(read, lambda a: a.astype(np.uint16))
    if absolute:
        read = _then(read, lambda a: a & sign - 1)
    if negate:
        read = _then(read, lambda a: a ^ sign)
    return read if dtype.kind == "u" else lambda wave: read(wave).view(dtype)


def _bits_reader(operand: Operand, letter: str) -> Reader:
    """An operand's raw bits. Only a float of 16 bits gets a float constant in 16 bits."""
    if letter == "h":
        return lane_reader(operand, 16)
    return lane_reader(operand, max(8 * TYPES[letter].itemsize, 32), {"F": "f64", "I": "i64"}.get(letter, ""))


def _dot_signs(instruction: Instruction, position: int) -> int:
    """The sign bits that neg_lo and neg_hi flip in a source of a dot product. Its addend is one float, not a pair."""
    low, high = (modifier_values(instruction, name)[position] for name in ("neg_lo", "neg_hi"))
    if position == 2 and high > low:
        raise UnsupportedError("neg_hi alone on its addend")
    return low << 31 if position == 2 else low << 15 | high << 31


def _source(instruction: Instruction, position: int, letter: str, operand: Operand) -> Reader:
    if letter == "m":
        mask = scalar_reader(operand, 64)
        return lambda wave: lanes_of(mask(wave))
    bits = 8 * TYPES[letter].itemsize
    narrow = _READS_NARROW_FLOATS.fullmatch(instruction.opcode)
    is_narrow = narrow and position < 1 + instruction.opcode.startswith("v_dot")
    read = lane_reader(operand, 16, narrow[1]) if narrow and is_narrow else _bits_reader(operand, letter)
    if signs := _dot_signs(instruction, position):
        read = _then(read, lambda a: a ^ signs)
    if position == 0 and is_dpp(instruction):
        read = dpp_reader(instruction, read)
    high_half = bits == 16 and modifier_values(instruction, "op_sel")[position]
    selector = instruction.modifiers.get(f"src{position}_sel", "WORD_1" if high_half else "DWORD")
    return _typed(_part(read, selector, operand.sign_extend), letter, operand.absolute, operand.negate)


def _sources(instruction: Instruction, letters: str, operands: tuple[Operand, ...]) -> list[Reader]:
    readers: list[Reader] = []
    given = iter(enumerate((*operands, _VCC)))  # the short encodings may leave their mask unwritten
    for letter in re.findall("=?.", letters):
        if letter == "o":
            readers.append(lambda wave: np.array([wave.mode & SATURATE]))
        elif letter[0] == "=":
            destination = instruction.operands[0]
            readers.append(_typed(lane_reader(destination, 32 * destination.count), letter[1], False, False))
        else:
            position, operand = next(given)
            readers.append(_source(instruction, position, letter, operand))
    return readers


def _mask_writer(operand: Operand, to_exec: bool) -> Writer:
    store = scalar_writer(operand.register, 2)

    def write(wave: WaveState, lanes: Lanes) -> None:
        mask = mask_of(lanes) & wave.exec
        store(wave, mask)
        if to_exec:
            wave.set_exec(mask)

    return write


def _part_writer(operand: Operand, selector: str, unused: str) -> Writer:
    """Stores the low bits of a result in a byte or word of its register. `unused` says what the rest becomes."""
    store, (start, bits), row = lane_writer(operand), _PARTS[selector], row_of(operand)
    if bits == 32:
        return store
    field = (1 << bits) - 1 << start
    if unused == "UNUSED_PRESERVE":
        return lambda wave, a: store(wave, wave.v[row] & (DWORD ^ field) | a << start & field)
    if unused == "UNUSED_SEXT":
        return lambda wave, a: store(wave, (a << 32 - bits).view(np.int32) >> 32 - bits << start)
    return lambda wave, a: store(wave, a << start & field)


def _result(instruction: Instruction, letter: str, operand: Operand) -> Writer:
    if letter == "m":
        return _mask_writer(operand, instruction.opcode.startswith("v_cmpx"))
    dtype, modifiers = TYPES[letter], instruction.modifiers
    if modifiers.get("dst_unused", "UNUSED_PAD") not in ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"):
        raise UnsupportedError(f"dst_unused:{modifiers['dst_unused']}")
    if instruction.opcode in KEEP_OTHER_HALF:
        half = modifier_values(instruction, "op_sel")[len(instruction.operands) - 1]
        store = _part_writer(operand, f"WORD_{half}", "UNUSED_PRESERVE")
    else:
        store = _part_writer(operand, modifiers.get("dst_sel", "DWORD"), modifiers.get("dst_unused", "UNUSED_PRESERVE"))
    if is_dpp(instruction):
        store = dpp_writer(instruction, store)
    if dtype.itemsize == 8:
        return lambda wave, a: store(wave, np.ascontiguousarray(a, dtype).view(np.uint32).reshape(-1, 2).T)
    if dtype.itemsize == 2:
        return lambda wave, a: store(wave, a.astype(dtype, copy=False).view(np.uint16).astype(np.uint32))
    if letter == "u":
        return lambda wave, a: store(wave, a.astype(dtype, copy=False))
    return lambda wave, a: store(wave, a.astype(dtype, copy=False).view(np.uint32))


def _modelled_modifiers(instruction: Instruction, op: VectorOp) -> list[str]:
    """The modifiers that the readers and writers of a plain operation act on."""
    opcode, (results, letters) = instruction.opcode, op.signature.split(":")
    letters = re.sub("=.|o", "", letters)
    allowed = ["clamp", "mul", "div", *(DPP_MODIFIERS if is_dpp(instruction) else ())]
    if opcode.startswith("v_dot"):
        if instruction.operands[1].negate or instruction.operands[2].negate:
            raise UnsupportedError("a negated pair")
        if modifier_values(instruction, "op_sel_hi", 1) == [1] * 4:
            allowed.append("op_sel_hi")
        return [*allowed, "neg_lo", "neg_hi"] if opcode.startswith("v_dot2_f32") else allowed
    # op_sel has a bit for each source and then one for the result. Only those of 16 bits have two halves.
    halves = [*(letter in "wsh" for letter in letters), opcode in KEEP_OTHER_HALF]
    selected = [position for position, bit in enumerate(modifier_values(instruction, "op_sel")) if bit]
    if all(position < len(halves) and halves[position] for position in selected) or "v_cvt_scalef32" in opcode:
        allowed.append("op_sel")
    allowed += vector_modified.OWN_MODIFIERS.get(opcode, ())
    allowed += [f"src{position}_sel" for position in range(len(letters))]
    return allowed if results == "m" or opcode in KEEP_OTHER_HALF else [*allowed, "dst_sel", "dst_unused"]


def bind_operation(instruction: Instruction, target: str) -> Effect:
    op = OPERATIONS.get(instruction.opcode) or vector_modified.OPERATIONS[instruction.opcode](instruction, target)
    require_modelled(instruction, _modelled_modifiers(instruction, op), operand_modifiers=True)
    results, letters = op.signature.split(":")
    sources = _sources(instruction, letters, instruction.operands[len(results) :])
    writers = [_result(instruction, *pair) for pair in zip(results, instruction.operands, strict=False)]
    in_mode, write = in_each_mode(instruction, op), writers[0]
    if len(writers) > 1:

        def effect(wave: WaveState) -> None:
            for store, value in zip(writers, in_mode(wave.mode)(*[read(wave) for read in sources]), strict=True):
                store(wave, value)

        return effect
    if len(sources) == 2:
        first, second = sources
        return lambda wave: write(wave, in_mode(wave.mode)(first(wave), second(wave)))
    return lambda wave: write(wave, in_mode(wave.mode)(*[read(wave) for read in sources]))


def _half(operand: Operand, letter: str, high: int, negate: bool) -> Reader:
    """One half of a packed operand."""
    if TYPES[letter].itemsize == 2:
        read = _part(_bits_reader(operand, letter), f"WORD_{high}", False)
    elif is_register(operand):
        read = lane_reader(Operand(operand.text, operand.register + high, 1))
    else:
        bits = constant(operand, 32 if isinstance(operand.value, float) else 64)
        read = lane_reader(Operand(operand.text, value=bits >> 32 * high))
    return _typed(read, letter, False, negate)


def bind_packed(instruction: Instruction, _: str) -> Effect:
    """The plain operation of the same name, once for the low halves and once for the high."""
    if instruction.opcode == "v_pk_fmac_f16":
        instruction = replace(
            instruction, opcode="v_pk_fma_f16", operands=(*instruction.operands, instruction.operands[0])
        )
    op = OPERATIONS[instruction.opcode.replace("v_pk_", "v_")]
    result, letters = op.signature.split(":")
    require_modelled(instruction, (*_PACKED_MODIFIERS, *(("neg_lo", "neg_hi") if result in "hf" else ())))
    in_mode, dtype = in_each_mode(instruction, op), TYPES[result]
    write, selects = lane_writer(instruction.operands[0]), modifier_values(instruction, "op_sel")
    if instruction.opcode == "v_pk_mov_b32":
        low, high = ([_half(instruction.operands[1 + n], "u", selects[n], False)] for n in (0, 1))
    else:
        low, high = (
            [_half(instruction.operands[1 + n], x, select[n], bool(negate[n])) for n, x in enumerate(letters)]
            for select, negate in [
                (selects, modifier_values(instruction, "neg_lo")),
                (modifier_values(instruction, "op_sel_hi", 1), modifier_values(instruction, "neg_hi")),
            ]
        )

    def effect(wave: WaveState) -> None:
        halves, compute = np.empty((2, 64), dtype), in_mode(wave.mode)
        halves[0] = compute(*[read(wave) for read in low])
        halves[1] = compute(*[read(wave) for read in high])
        write(wave, halves.view(np.uint32) if dtype.itemsize == 4 else halves.T.copy().view(np.uint32)[:, 0])

    return effect


def bind_mixed(instruction: Instruction, _: str) -> Effect:
    """An fma whose sources are each f32, or the f16 half that op_sel picks."""
    destination, *operands = instruction.operands
    is_half, selects = modifier_values(instruction, "op_sel_hi"), modifier_values(instruction, "op_sel")
    sources = [
        _typed(
            _part(lane_reader(operand, 16), f"WORD_{selects[n]}", False) if is_half[n] else lane_reader(operand),
            "h" if is_half[n] else "f",
            operand.absolute,
            operand.negate,
        )
        for n, operand in enumerate(operands)
    ]
    selector, dtype = _MIXED[instruction.opcode], TYPES["f" if instruction.opcode.endswith("f32") else "h"]
    store = _part_writer(destination, selector, "UNUSED_PRESERVE")
    require_modelled(instruction, _PACKED_MODIFIERS, operand_modifiers=True)
    in_mode = in_each_mode(instruction, VectorOp("f:" + "".join("fh"[half] for half in is_half[:3]), fma))

    def effect(wave: WaveState) -> None:
        result = in_mode(wave.mode)(*[read(wave) for read in sources]).astype(np.float32).astype(dtype)
        store(wave, result.view(f"u{dtype.itemsize}").astype(np.uint32))

    return effect


_MIXED = {"v_fma_mix_f32": "DWORD", "v_fma_mixlo_f16": "WORD_0", "v_fma_mixhi_f16": "WORD_1"}
_PACKED = (
    "mov_b32 add_f32 mul_f32 fma_f32 add_f16 mul_f16 fma_f16 fmac_f16 min_f16 max_f16 minimum3_f16 maximum3_f16 "
    "add_u16 sub_u16 add_i16 sub_i16 mul_lo_u16 mad_u16 mad_i16 min_u16 max_u16 min_i16 max_i16 "
    "lshlrev_b16 lshrrev_b16 ashrrev_i16"
)
BINDERS = {
    **dict.fromkeys((*OPERATIONS, *vector_modified.OPERATIONS), bind_operation),
    **{f"v_pk_{name}": bind_packed for name in _PACKED.split()},
    **dict.fromkeys(_MIXED, bind_mixed),
}
