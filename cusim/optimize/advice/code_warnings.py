"""Signs of trouble in the code that no small edit cures."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cusim.isa.instruction import Instruction, Kind
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.words import counted


class CodeWarning(NamedTuple):
    type: str
    message: str
    lines: tuple[int, ...] = ()


def code_warnings(hot: HotLoop) -> Iterator[CodeWarning]:
    """Spills, accumulator copies, and a loop that does not fit the instruction cache."""
    yield from _spills(hot)
    if not hot.steady.pacers:
        return
    if copies := [index for index in hot.indexes if hot.code[index].opcode.startswith("v_accvgpr_")]:
        yield CodeWarning(
            "accumulator-copy",
            f"The loop copies registers to or from AGPRs, {_cost(copies, hot)}. Keep VALU work on accumulators out of "
            "the loop, or hold them in VGPRs (-mllvm -amdgpu-mfma-vgpr-form). If registers are short, use a smaller "
            "tile.",
            _lines(copies, hot),
        )
    size, cache = sum(hot.code[index].size for index in hot.indexes), hot.timeline.machine.unit.instruction_cache
    if size > cache:
        yield CodeWarning(
            "instruction-cache",
            f"The loop is {size:,} bytes of code, and the instruction cache holds {cache:,}. Its misses are not "
            "simulated, so the kernel will be slower than predicted. Unroll less.",
        )


def _spills(hot: HotLoop) -> Iterator[CodeWarning]:
    resources = hot.timeline.workload.resources
    scratch = resources.scratch_bytes if resources else 0
    remedy = "Use a smaller tile for each wave, fewer stages in registers, or launch bounds that allow more registers."
    if spills := [index for index in hot.indexes if hot.code[index].private]:
        yield CodeWarning(
            "spill", f"Registers spill to scratch memory, {_cost(spills, hot)}. {remedy}", _lines(spills, hot)
        )
    elif (outside := [index for index, each in enumerate(hot.code) if each.private]) or scratch:
        amount = f"{scratch:,} bytes of scratch memory for each lane" if scratch else "scratch memory"
        message = f"The kernel spills or keeps an array in {amount}, though not in the loop. {remedy}"
        yield CodeWarning("spill", message, _lines(outside, hot))
    homes = {each.operands[0].register for each in hot.code if _fixed_lane(each, "v_writelane_b32")}
    moves = [
        index
        for index in hot.indexes
        if _fixed_lane(each := hot.code[index], "v_writelane_b32")
        or (_fixed_lane(each, "v_readlane_b32") and each.operands[1].register in homes)
    ]
    if moves and hot.steady.pacers:
        message = f"Scalar registers spill to lanes of a VGPR, {_cost(moves, hot)}. Keep fewer uniform values alive."
        yield CodeWarning("spill", message, _lines(moves, hot))


def _fixed_lane(instruction: Instruction, opcode: str) -> bool:
    return instruction.kind == Kind.VALU and instruction.opcode == opcode and instruction.operands[2].value is not None


def _cost(indexes: Sequence[int], hot: HotLoop) -> str:
    runs, cycles = (float(column[list(indexes)].sum()) for column in (hot.profile.hits, hot.profile.cycles))
    return (
        f"with {counted(round(runs), 'instruction')} at which a wave spends {cycles:,.0f} cycles"
        f"{' in each iteration' if hot.steady.pacers else ''}"
    )


def _lines(indexes: Sequence[int], hot: HotLoop) -> tuple[int, ...]:
    return tuple(sorted({spot.line for index in indexes if (spot := hot.origins[index])}))
