"""What a wave finds in its registers and argument segment when it starts."""

import math
import struct
from collections.abc import Callable, Sequence

import numpy as np

from cusim.emulator.semantics.registers import DWORD, LANE, LANES, Lanes, WaveState, mask_of
from cusim.errors import InputError
from cusim.isa.instruction import VGPR, Instruction
from cusim.isa.kernel import Kernel

Size = tuple[int, int, int]

PLACEHOLDER_VALUE = 4096  # for a number that nobody gave: as a size it makes a long loop, and as a stride it is aligned
ARGUMENTS_ADDRESS = 1 << 32
PACKET_ADDRESS = 2 << 32


def workitem_ids(block: Size, wave: int) -> Lanes:
    """v0 of one wave of a workgroup."""
    flat = wave * LANES + LANE
    x, y, z = flat % block[0], flat // block[0] % block[1], flat // (block[0] * block[1])
    ids: Lanes = (x | y << 10 | z << 20).astype(np.uint32)
    return ids


def guess_block(code: Sequence[Instruction], waves: int) -> Size:
    """A kernel that unpacks a y from v0 before it changes v0 is taken to have one row of its block for each wave."""
    for step in code:
        if step.opcode == "v_bfe_u32" and [operand.text for operand in step.operands[1:]] == ["v0", "10", "10"]:
            return LANES, waves, 1
        if VGPR in step.writes:
            break
    return LANES * waves, 1, 1


def wave_count(block: Size) -> int:
    return -(-math.prod(block) // LANES)


def hidden_arguments(grid: Size, block: Size, dynamic_lds: int) -> dict[str, int]:
    """What the runtime puts in the hidden arguments, by kind. Those that are left out hold 0."""
    values = {"hidden_dynamic_lds_size": dynamic_lds}
    values["hidden_grid_dims"] = max((n + 1 for n in range(3) if grid[n] * block[n] > 1), default=1)
    for axis, workgroups, size in zip("xyz", grid, block, strict=True):
        values |= {f"hidden_block_count_{axis}": workgroups, f"hidden_group_size_{axis}": size}
    return values


def dispatch_packet(kernel: Kernel, grid: Size, block: Size, lds: int) -> bytes:
    """The HSA packet of a launch, from which some kernels read their sizes."""
    items = [workgroups * size & DWORD for workgroups, size in zip(grid, block, strict=True)]
    return struct.pack("<HH3HH3III8xQ16x", 0, 3, *block, 0, *items, kernel.scratch_bytes, lds, ARGUMENTS_ADDRESS)


def start_wave(
    state: WaveState, kernel: Kernel, block: Size, workgroup: Size, wave: int, argument: Callable[[int], int]
) -> None:
    """Set the registers that the kernel's descriptor asks for. `argument` gives a dword from its byte offset."""
    entry = kernel.entry
    values = {
        "kernarg_segment_ptr": [ARGUMENTS_ADDRESS & DWORD, ARGUMENTS_ADDRESS >> 32],
        "dispatch_ptr": [PACKET_ADDRESS & DWORD, PACKET_ADDRESS >> 32],
        "kernarg_preload": [argument(4 * (entry.preload_offset + n)) for n in range(entry.preload_length)],
        **{f"workgroup_id_{axis}": [index] for axis, index in zip("xyz", workgroup, strict=True)},
    }
    for name, first in entry.sgprs.items():
        for register, value in enumerate(values.get(name, ()), first):
            state.s[register] = value
    state.mode = entry.mode
    state.v[entry.workitem_vgpr] = workitem_ids(block, wave) & (1 << 10 * entry.workitem_dimensions) - 1
    state.set_exec(mask_of(wave * LANES + LANE < math.prod(block)))


def as_size(size: int | Sequence[int], what: str) -> Size:
    """One to three positive integers, padded with ones."""
    given = list(size) if isinstance(size, Sequence) else [size]
    if not 1 <= len(given) <= 3 or not all(isinstance(n, int | np.integer) and n > 0 for n in given):
        raise InputError(f"the {what} must be one to three positive integers, not {size!r}")
    x, y, z = (*map(int, given), 1, 1)[:3]
    return x, y, z
