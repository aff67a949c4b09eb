"""Instructions whose register numbers move with m0: s_movrel, and the vector ones after an s_set_gpr_idx_on."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from cusim.emulator.semantics.indexing import Indexed
from cusim.emulator.symbolic.terms import Terms, Valuation, Value, support_of
from cusim.isa.instruction import AGPR, M0, VECTOR_KINDS, VGPR, Instruction, Operand

_LONGEST_ARRAY = 32  # of registers, that a compiler indexes
_MODE_BITS = ("SRC0", "SRC1", "SRC2", "DST")
_OPERANDS = ("DST", "SRC0", "SRC1", "SRC2")


def indexed_instructions(code: Sequence[Instruction]) -> dict[int, Indexed]:
    found, mode = {}, ""
    for index, step in enumerate(code):
        if step.opcode.startswith("s_set_gpr_idx_o"):
            bits = step.operands[-1].value if step.operands else 0
            named = (name for at, name in enumerate(_MODE_BITS) if int(bits or 0) >> at & 1)
            mode = step.text if bits is None else " ".join(named)
        elif step.opcode.startswith("s_movrel"):
            found[index] = Indexed(step, (int(step.opcode.startswith("s_movrels")),))
        elif mode and step.kind in VECTOR_KINDS:
            pairs = enumerate(zip(_OPERANDS, step.operands, strict=False))
            moved = (at for at, (name, operand) in pairs if name in mode and VGPR <= operand.register < AGPR)
            found[index] = Indexed(step, tuple(moved))
    return found


def reach(operand: Operand, length: int = VGPR) -> range:
    """The registers that an indexed operand may stand for."""
    return range(operand.register, min(operand.register + length, AGPR if operand.register >= VGPR else M0))


def unknown_destinations(move: Indexed) -> Sequence[int]:
    """The registers that it may write when its index is unknown."""
    return reach(move.instruction.operands[0], _LONGEST_ARRAY) if 0 in move.moved else move.instruction.writes


def at_index(move: Indexed, offset: int) -> Instruction:
    """The plain instruction that it stands for."""
    step = move.instruction
    operands = [
        replace(each, register=min(each.register + offset, reach(each).stop - each.count)) if at in move.moved else each
        for at, each in enumerate(step.operands)
    ]
    before, after = (
        [range(each.register, each.register + each.count) for each in listed] for listed in (step.operands, operands)
    )
    accumulates = before[0][0] in step.reads and not any(before[0][0] in run for run in before[1:])
    sources = (
        new for old, new in list(zip(before, after, strict=True))[not accumulates :] if old and old[0] in step.reads
    )
    reads = set(step.reads).difference(*before).union(*sources)
    writes = (*after[0], *step.writes[len(after[0]) :])
    return replace(step, operands=tuple(operands), reads=tuple(sorted(reads)), writes=writes)


def at_any_index(move: Indexed, indexes: Collection[Value], terms: Terms) -> Instruction:
    """With every register that it reads or writes at one of these values of m0. Those from variables are sampled."""
    offsets = set()
    for index in indexes:
        variables = list(terms.variables(support_of([index])))
        sampled = {
            Valuation(terms, dict.fromkeys(variables, value))(index) & 0xFF for value in range(_LONGEST_ARRAY + 1)
        }
        offsets |= sampled if len(sampled) <= _LONGEST_ARRAY else {min(sampled)}  # the array's length is unknown
    plain = [at_index(move, offset) for offset in offsets]
    reads, writes = {at for each in plain for at in each.reads}, {at for each in plain for at in each.writes}
    return replace(move.instruction, reads=tuple(sorted(reads)), writes=tuple(sorted(writes)))
