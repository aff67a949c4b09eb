"""Unpacking packed f32 instructions, which use the matrix pipe's adders and so cannot hide under an MFMA."""

import re
from collections.abc import Iterator

from cusim.isa.instruction import AGPR, VCC, VGPR, Instruction, Kind, Operand
from cusim.optimize.advice.edits import Edit, Proposal, Spot, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.timeline import State

_PLAIN = {f"v_pk_{name}": f"v_{name}" for name in ("add_f32", "mul_f32", "fma_f32", "mov_b32")}
_PACKED_IN_STEP = re.compile(r"(?:(\d+)\s+)?v_pk_(\w+_f32)", re.IGNORECASE)


def packed_proposals(hot: HotLoop) -> Iterator[Proposal]:
    """Unpack the instructions that MFMAs delay for long, or those in an MFMA's shadow, or all of them."""
    edits = {spot: edit for spot in hot.spots() if (edit := _unpacking(spot, hot))}
    held = {spot: hot.cycles(spot, State.MATRIX_BUSY) for spot in edits}
    long = [spot for spot in edits if held[spot] > hot.timeline.machine.issue.valu]
    if any(held.values()):
        for spots in dict.fromkeys((tuple(long), tuple(_near_mfmas(hot, edits)), tuple(edits))):
            if spots:
                yield Proposal(Topic.PACKED, "unpack", spots, tuple(edits[spot] for spot in spots))


def _near_mfmas(hot: HotLoop, edits: dict[Spot, Edit]) -> list[Spot]:
    """The packed instructions that would issue within the shadow of an MFMA of their own wave, once unpacked."""
    machine, near = hot.timeline.machine, set()
    for trip in hot.trips:
        shadow = 0
        for spot in trip:
            if mfmas := hot.instructions(spot, Kind.MFMA):
                group = machine.matrix_group(mfmas[-1].form)
                shadow = group.packed_after if group else 0
            if shadow > 0:
                near.add(spot)
            shadow -= machine.issue.period * (1 + (spot in edits))
    return [spot for spot in edits if spot in near]


def _unpacking(spot: Spot, hot: HotLoop) -> Edit | None:
    packed = hot.instructions(spot, Kind.PACKED)
    if not packed:
        return None
    if not hot.timeline.workload.compiled:
        step = _PACKED_IN_STEP.sub(lambda strand: f"{2 * int(strand[1] or 1)} v_{strand[2]}", spot.text)
        return Edit("replace", spot, (step,))
    texts = unpacked(packed[0]) if all(each.text == spot.text for each in packed) else ()
    return Edit("replace", spot, texts) if texts else None


def unpacked(instruction: Instruction) -> tuple[str, ...]:
    """Two plain instructions that compute the same, or none if no two can."""
    if instruction.opcode not in _PLAIN:
        return ()
    destination, *sources = instruction.operands
    selects = [_bits(instruction, "op_sel", 0), _bits(instruction, "op_sel_hi", 1)]
    negations = [_bits(instruction, "neg_lo", 0), _bits(instruction, "neg_hi", 0)]
    halves = [list(zip(sources, selects[high], negations[high], strict=False)) for high in (0, 1)]
    if instruction.opcode == "v_pk_mov_b32":
        halves = [[(sources[high], selects[0][high], 0)] for high in (0, 1)]
    texts, reads = [], []
    for high, half in enumerate(halves):
        names = [_half(*each) for each in half]
        reads.append({source.register + select for source, select, _ in half if source.count})
        if None in names or sum(register < VGPR for register in reads[high]) > 1:  # one SGPR fits the constant bus
            return ()
        operands = ", ".join(name for name in (_half(destination, high, 0), *names) if name)
        texts.append(f"{_PLAIN[instruction.opcode]} {operands}{' clamp' * ('clamp' in instruction.modifiers)}")
    if destination.register not in reads[1]:
        return texts[0], texts[1]
    return (texts[1], texts[0]) if destination.register + 1 not in reads[0] else ()


def _bits(instruction: Instruction, modifier: str, default: int) -> list[int]:
    given = [int(bit) for bit in re.findall("[01]", instruction.modifiers.get(modifier, ""))]
    return [*given, default, default, default]


def _half(operand: Operand, high: int, negated: int) -> str | None:
    """One half of an operand as an operand. None for the upper half of a constant, and for special registers."""
    number = operand.register + high
    if operand.negate or operand.absolute:
        return None
    if not operand.count:
        name = operand.text if operand.value == 0 or (not high and operand.value is not None) else None
        return f"neg({name})" if name and negated else name
    if VGPR <= number < AGPR or number < VCC - 4:
        return "-" * negated + (f"v{number - VGPR}" if number >= VGPR else f"s{number}")
    return None
