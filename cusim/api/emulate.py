"""Computing a kernel's results with no GPU."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Literal

from cusim.emulator.execute.launch import launch
from cusim.errors import InputError
from cusim.isa.read import decode_kernel
from cusim.isa.triton import CompiledTriton, kernel_file
from cusim.machine.load import load_machine


def emulate(
    path: str | PathLike[str] | CompiledTriton,
    args: Sequence[object],
    *,
    grid: int | Sequence[int] = 1,
    block: int | Sequence[int] | None = None,
    lds: int | None = None,
    kernel: str | None = None,
    gpu: str | None = None,
    completion: Literal["early", "late", "late-reads", "late-writes"] = "early",
    order: Literal["forward", "reverse"] | int = "forward",
) -> None:
    """Run the kernel in assembly, a code object or Triton's object on `args`, and leave its results in their arrays.

    An array is passed as a pointer and None as a null pointer. An int or float takes the size that the kernel declares,
    a NumPy scalar keeps its own, and a tuple is a struct. `grid` counts workgroups, and `block` their work-items, by
    default the most that the kernel was compiled for. `lds` is the dynamic LDS in bytes, by default all that is left.

    `completion` says which accesses finish only when a wait demands it, and `order` in which order the waves run
    between barriers; an integer seeds a shuffle. A correct kernel gives the same results for every choice.

    Raises InputError for an access out of bounds, an instruction that the emulator lacks, or a deadlock.
    """
    target = load_machine(gpu).target if gpu else None
    file = kernel_file(path if isinstance(path, CompiledTriton) else Path(path), kernel, target)
    code = decode_kernel(file.data, file.path, kernel, target, None)
    lds = file.triton.lds if lds is None and file.triton else lds
    block = block if block is not None else code.workgroup_size or code.max_workgroup_size
    if block is None:
        raise InputError("the file does not say how large a workgroup is. Pass block=.", file.path)
    launch(code, grid, block, args, lds=lds, completion=completion, order=order)
