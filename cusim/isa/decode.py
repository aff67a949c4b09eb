"""One line of gfx942 or gfx950 assembly to an Instruction."""

import difflib
from dataclasses import replace
from functools import lru_cache

from cusim.errors import InputError
from cusim.isa.effects import effects
from cusim.isa.instruction import EXEC, M0, VCC, VGPR, Instruction, Kind, Operand
from cusim.isa.matrix import matrix_form
from cusim.isa.opcodes import TARGETS, Opcode, opcodes, split_mnemonic
from cusim.isa.operands import EXECZ, VCCZ, is_dpp, operand, split_operands
from cusim.isa.size import code_size
from cusim.isa.waitcnt import wait_counts
from cusim.words import counted

_LONGEST_LINE = 4096
_TESTS_OF_PAIRS = {VCCZ: (VCC, VCC + 1), EXECZ: (EXEC, EXEC + 1)}
_NUMERIC_MODIFIERS = ("offset", "offset0", "offset1", "cbsz", "abid", "blgp", "bitop3")
_APERTURES = range(235, 240)  # read as 32 or 64 bits


class UnknownOpcodeError(InputError):
    """An opcode that the target does not have."""


def decode(
    text: str,
    target: str,
    *,
    line: int = 0,
    address: int = -1,
    source: str = "",
    inlined_at: str = "",
    file: object = None,
    unknown_cost: int | None = None,
) -> Instruction:
    """Decode one instruction, given without label or comment.

    An opcode that `target` lacks is an error at `file` and `line`, unless `unknown_cost` gives its cost in cycles.
    """
    try:
        bare = _decode(text, target)
    except InputError as error:
        if unknown_cost is None or not isinstance(error, UnknownOpcodeError):
            raise type(error)(str(error), file, line) from None
        bare = _opaque(text, unknown_cost)
    return Instruction(
        bare.text,
        bare.opcode,
        bare.kind,
        bare.form,
        bare.operands,
        bare.modifiers,
        bare.reads,
        bare.writes,
        bare.width,
        bare.immediate,
        bare.vmcnt,
        bare.lgkmcnt,
        bare.size,
        address,
        line,
        source,
        inlined_at=inlined_at,
    )


def targets_with(mnemonic: str) -> tuple[str, ...]:
    """The targets that have an opcode; none if it is unknown."""
    row = opcodes().get(split_mnemonic(mnemonic)[0])
    return row.targets if row else ()


@lru_cache(maxsize=1 << 16)
def _decode(text: str, target: str) -> Instruction:
    if len(text) > _LONGEST_LINE:
        raise InputError(f"a line of {len(text):,} characters is too long to be an instruction")
    text = " ".join(text.split())
    mnemonic, _, rest = text.partition(" ")
    opcode, suffix, row = _look_up(mnemonic, target)
    if opcode == "s_waitcnt":
        vmcnt, lgkmcnt = wait_counts(rest)
        return Instruction(text, opcode, Kind.WAIT, opcode, vmcnt=vmcnt, lgkmcnt=lgkmcnt)

    operands, modifiers = split_operands(rest)
    kind, form, destinations, keeps_destination, reads, writes, width = effects(opcode)
    widths = row.widths
    if "lds" in modifiers and kind == Kind.LOAD:
        kind, destinations, reads = Kind.LOAD_LDS, 0, (M0,)
        widths = widths if len(operands) == len(widths) else widths[1:]  # older compilers print an unused destination
    elif "_atomic_" in opcode and "sc0" in modifiers:
        kind, destinations = Kind.SMEM if kind == Kind.SMEM else Kind.LOAD, 1
        keeps_destination = row.encoding != "FLAT"
        widths = widths if keeps_destination else (0, *widths)
    _complete(opcode, row, operands)
    _require_valid(text, opcode, widths, operands, modifiers)

    writes_part = modifiers.get("dst_sel", "DWORD") != "DWORD"
    preserves = writes_part and modifiers.get("dst_unused", "UNUSED_PRESERVE") == "UNUSED_PRESERVE"
    if suffix == "dpp" or is_dpp(modifiers) or preserves:
        keeps_destination = row.encoding != "VOPC"
    sources = operands[1:] if kind == Kind.LOAD_LDS and "lds" in modifiers and widths is row.widths else operands
    immediate = operands[0].value if kind in (Kind.NOP, Kind.SLEEP, Kind.PRIORITY) else 0
    if not isinstance(immediate, int) or not 0 <= immediate <= 0xFFFF:
        raise InputError(f"'{text}' needs a number from 0 to 65535")
    return Instruction(
        text,
        opcode,
        kind,
        matrix_form(opcode, modifiers) if kind == Kind.MFMA else form,
        tuple(operands),
        modifiers,
        _registers(sources if keeps_destination else sources[destinations:], reads),
        _registers(operands[:destinations], writes),
        width,
        immediate,
        size=code_size(opcode, row.encoding, suffix, operands, modifiers),
    )


@lru_cache(maxsize=1 << 12)
def _look_up(mnemonic: str, target: str) -> tuple[str, str, Opcode]:
    if target not in TARGETS:
        raise InputError(f"cannot read assembly for '{target}'. The targets are {' and '.join(TARGETS)}.")
    opcode, suffix = split_mnemonic(mnemonic)
    row = opcodes().get(opcode)
    if row and target in row.targets:
        return opcode, suffix, row
    remedy = "To accept it at a cost in cycles that you state, pass --unknown-cost."
    if row:
        raise UnknownOpcodeError(f"'{opcode}' is an opcode of {row.targets[0]}, not of {target}. {remedy}")
    nearest = difflib.get_close_matches(opcode[:60], opcodes(), n=1, cutoff=0.8)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    raise UnknownOpcodeError(f"unknown opcode {mnemonic[:60]!r} for {target}.{hint} {remedy}")


def _complete(opcode: str, row: Opcode, operands: list[Operand]) -> None:
    """Put in an operand that the assembler lets one leave out, and drop one that means nothing."""
    if opcode == "s_endpgm":
        operands.clear()
    elif len(operands) == len(row.widths) - 1:
        if row.encoding == "SMEM":
            operands.append(operand("0"))
        elif row.encoding == "VOPC" and operands[0].register not in (VCC, EXEC):
            operands.insert(0, operand("vcc"))
        elif opcode == "v_cndmask_b32":
            operands.append(operand("vcc"))


def _require_valid(
    text: str, opcode: str, widths: tuple[int, ...], operands: list[Operand], modifiers: dict[str, str]
) -> None:
    if len(operands) != len(widths):
        raise InputError(f"'{text}' has {len(operands)} operands, but {opcode} takes {len(widths)}")
    for given, width in zip(operands, widths, strict=True):
        if width and given.count and given.count != width and given.register not in _APERTURES:
            raise InputError(f"in '{text}', '{given.text}' should be {counted(width, 'register')} wide")
        if width and opcode.startswith("ds_") and given.register < VGPR:
            raise InputError(f"in '{text}', '{given.text}' should be a register of the vector file")
        if width and opcode[0] == "v" and not given.count and given.value is None and "@" not in given.text:
            raise InputError(f"in '{text}', '{given.text}' is no register or number. Is a symbol undefined?")
    if effects(opcode).destinations and not operands[0].count and "lds" not in modifiers:
        raise InputError(f"in '{text}', the destination '{operands[0].text}' is not a register")
    for name, value in modifiers.items():
        if name in _NUMERIC_MODIFIERS and not value.lstrip("-").isdecimal() and opcode != "ds_swizzle_b32":
            raise InputError(f"in '{text}', '{name}:{value}' is not a number. Is a symbol undefined?")


def _registers(operands: list[Operand], implicit: tuple[int, ...]) -> tuple[int, ...]:
    numbers: list[int] = []
    for given in operands:
        if given.register in _TESTS_OF_PAIRS:
            numbers += _TESTS_OF_PAIRS[given.register]
        elif given.count:
            numbers += range(given.register, given.register + given.count)
    return tuple(dict.fromkeys((*numbers, *implicit)))


def _opaque(text: str, cost: int) -> Instruction:
    """An unknown instruction. It is taken to read every register that it names and to write its first operand."""
    mnemonic, *rest = text.split()
    bare = Instruction(" ".join(text.split()), mnemonic, Kind.OPAQUE, mnemonic, immediate=cost, size=8)
    try:
        operands, modifiers = split_operands(" ".join(rest))
    except InputError:
        return bare
    reads, writes = _registers(operands, ()), _registers(operands[:1], ())
    return replace(bare, operands=tuple(operands), modifiers=modifiers, reads=reads, writes=writes)
