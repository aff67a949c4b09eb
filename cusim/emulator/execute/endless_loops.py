"""Finds an endless loop by following a wave's path without its data, which is many times faster than running it."""

from contextlib import suppress

from cusim import limits
from cusim.emulator.entry import Size
from cusim.emulator.jumps import EndlessError
from cusim.emulator.paths.branches import PathFinder
from cusim.emulator.paths.kernel_args import GRID_SIZES, UNDECLARED_BYTES, WORKGROUP_IDS, KernelArgs
from cusim.errors import InputError
from cusim.isa.kernel import Kernel


def find_endless_loop(
    kernel: Kernel, segment: bytes, grid: Size, block: Size, lds: int, workgroup: Size, wave: int
) -> EndlessError | None:
    """The error that a wave would raise, if its path depends only on its ids and on the arguments in `segment`."""
    size = min(len(segment), kernel.kernarg_bytes or UNDECLARED_BYTES)
    values = {f"@{at}": int.from_bytes(segment[at : at + 4], "little") for at in range(0, size - 3, 4)}
    values |= zip((*GRID_SIZES, *WORKGROUP_IDS), (*grid, *workgroup), strict=True)
    finder = PathFinder(kernel, KernelArgs(kernel, values, block, lds, None), limits.EMULATED_INSTRUCTIONS)
    with suppress(InputError):  # a path that cannot be followed without data may still run with it
        try:
            finder.walk(wave)
        except EndlessError as error:
            return error if finder.is_certain else None
    return None
