"""The few instructions of a kernel that its branches and LDS accesses depend on."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from cusim.emulator.semantics.addresses import lds_place, memory_place
from cusim.emulator.semantics.effects import decoding
from cusim.emulator.semantics.indexing import Indexed
from cusim.emulator.semantics.registers import UnsupportedError
from cusim.emulator.symbolic.blocks import Blocks
from cusim.emulator.symbolic.indexed import reach
from cusim.isa.control_flow import reachable
from cusim.isa.instruction import BANKED_KINDS, EXEC, M0, REGISTERS, VGPR, Instruction, Kind
from cusim.isa.kernel import Kernel

_SCRATCH = 1 << REGISTERS  # among registers, as a bit of a mask
_EXEC = 3 << EXEC
_SCALARS = (1 << VGPR) - 1
_REJOINING = ("s_or_b64", "s_mov_b64", "s_mov_b32")  # as writes of EXEC


class Depth(NamedTuple):
    """How much to follow beyond paths and addresses."""

    written_values: Collection[int] = ()  # the LDS writes whose data is wanted
    through_mfma: bool = False  # also what an MFMA multiplies
    # A vector write keeps a part of the old value if lanes are off. Unless this is set, that is expected only between
    # a test of lanes and the next rejoining, since otherwise nearly all instructions are needed.
    masks_anywhere: bool = False


class Needed(NamedTuple):
    instruction: int
    for_results: bool  # and not only for the LDS that it touches
    in_all_lanes: bool  # the slice holds only if it runs with all lanes on


class _Flow(NamedTuple):
    """How an instruction takes part in the slice, as masks of registers."""

    always: int  # that it needs even if nobody needs its results
    reads: int
    writes: int
    replaces: int  # the part of `writes` whose old value is gone in every lane


def slice_blocks(kernel: Kernel, blocks: Blocks, indexed: Mapping[int, Indexed], depth: Depth) -> list[list[Needed]]:
    """For each block, the instructions that must run, by backward data flow."""
    code = kernel.code
    writers = {index for index, step in enumerate(code) if EXEC in step.writes or EXEC + 1 in step.writes}
    narrowing = {index for index in writers if code[index].opcode not in _REJOINING}
    masked = reachable(blocks.flow.successors, narrowing, lambda index: index in narrowing or index not in writers)
    flows = [
        _indexed_flow(indexed[index])
        if index in indexed
        else _flow(step, index, depth.masks_anywhere or index in masked, depth)
        for index, step in enumerate(code)
    ]
    live = dict.fromkeys(blocks.successors, 0)  # as each block starts
    needed: list[list[Needed]] = [[] for _ in blocks.steps]
    pending = dict.fromkeys(range(blocks.end))
    while pending:
        block, registers = pending.popitem()[0], _EXEC
        for successor in blocks.successors[block]:
            registers |= live[successor]
        needed[block] = kept = []
        for index in reversed(blocks.steps[block]):
            always, reads, writes, replaces = flows[index]
            if writes & registers or always:
                kept.append(Needed(index, bool(writes & registers), replaces & registers > _SCALARS))
                registers = always | (registers & ~replaces | reads | _EXEC if writes & registers else registers)
        kept.reverse()
        if registers != live[block]:
            live[block] = registers
            pending.update(dict.fromkeys(blocks.predecessors[block]))
    return needed


@cache
def _mask(registers: tuple[int, ...] | range) -> int:
    return sum(1 << number for number in set(registers))


def _flow(step: Instruction, index: int, masked: bool, depth: Depth) -> _Flow:
    reads, writes, is_flat = _mask(step.reads), _mask(step.writes), step.opcode.startswith("flat_")
    replaces, always = writes & _SCALARS if masked else writes, 0
    if step.kind in (Kind.BRANCH, Kind.LOAD_LDS, *BANKED_KINDS) or is_flat:
        always = reads | _EXEC
        with suppress(UnsupportedError), decoding():
            if step.kind is not Kind.BRANCH and index not in depth.written_values:
                always = _mask(memory_place(step).registers) if is_flat else 1 << lds_place(step).register
    if is_flat or step.private:
        return _Flow(always, reads | _SCRATCH, writes | _SCRATCH * (step.kind is Kind.STORE), replaces)
    return _Flow(always, reads * (step.kind is not Kind.MFMA or depth.through_mfma), writes, replaces)


def _indexed_flow(move: Indexed) -> _Flow:
    step, moved = move.instruction, [_mask(reach(move.instruction.operands[at])) for at in move.moved] or [0]
    return _Flow(1 << M0, _mask(step.reads) | max(moved), _mask(step.writes) | moved[0] * (0 in move.moved), 0)
