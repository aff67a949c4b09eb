"""A compiled kernel: its code, and what its metadata says about launching it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cusim.isa.instruction import Instruction
from cusim.isa.mode import UNSTATED_MODE


@dataclass(frozen=True, slots=True)
class Argument:
    """One entry of the kernel argument segment."""

    offset: int
    size: int
    kind: str  # the metadata's value_kind: global_buffer, by_value, hidden_block_count_x...
    name: str = ""  # compilers often leave it out

    @property
    def hidden(self) -> bool:
        """Whether the runtime fills it in, and not the caller."""
        return self.kind.startswith("hidden_")


@dataclass(frozen=True, slots=True)
class Entry:
    """The registers that hold something when a wave starts. The defaults are those of a plain HIP kernel."""

    # The first SGPR of each value that is enabled. User SGPRs: private_segment_buffer (4 registers), dispatch_ptr,
    # queue_ptr, kernarg_segment_ptr, dispatch_id, flat_scratch_init (2 each), private_segment_size, kernarg_preload.
    # System SGPRs: workgroup_id_x, workgroup_id_y, workgroup_id_z, workgroup_info.
    sgprs: Mapping[str, int] = field(default_factory=lambda: {"kernarg_segment_ptr": 0, "workgroup_id_x": 2})
    preload_length: int = 0  # dwords of the argument segment that are in SGPRs from sgprs["kernarg_preload"] on
    preload_offset: int = 0  # the first of them, in dwords
    workitem_dimensions: int = 1  # v0 holds the work-item's x in bits 0-9, y in 10-19 and z in 20-29
    start: int = 0  # index into Kernel.code; past the header that loads the arguments where firmware cannot preload
    workitem_vgpr: int = 0  # a function finds those in v31
    mode: int = UNSTATED_MODE  # the MODE register: rounding, denormals and clamping


@dataclass(frozen=True, eq=False)
class Kernel:
    """Instructions in the order of the file, each with its address and line."""

    name: str
    target: str
    code: tuple[Instruction, ...]
    # From the index of each direct branch to the index that it jumps to. Running off the code, at len(code), ends
    # the wave; a fragment does that, and so does a function when it returns. A long branch by s_setpc_b64 is here too.
    branches: Mapping[int, int] = field(default_factory=dict)
    vgprs: int = 0  # without the AGPRs. All three counts come from the code itself if there is no metadata
    agprs: int = 0
    sgprs: int = 0
    lds_bytes: int = 0  # static; dynamic LDS comes on top
    scratch_bytes: int = 0  # for each lane
    workgroup_size: tuple[int, int, int] | None = None  # in work-items, if the kernel requires one
    max_workgroup_size: int | None = None  # __launch_bounds__, or Triton's num_warps * 64. HIP's default is 1024
    arguments: tuple[Argument, ...] = ()
    kernarg_bytes: int = 0
    entry: Entry = field(default_factory=Entry)
    fragment: bool = False  # a pasted piece with no metadata and no s_endpgm: no register holds a known value at first
    bare: bool = False  # only instructions, with no descriptor or metadata to say how it is launched
    file: str = ""
    assumptions: tuple[str, ...] = ()  # sentences for the user, on what was taken for granted in reading it

    @cached_property
    def indexes(self) -> Mapping[int, int]:
        """From the address of each instruction to its place in `code`."""
        return {instruction.address: index for index, instruction in enumerate(self.code)}
