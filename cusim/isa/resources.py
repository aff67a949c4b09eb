"""A kernel's registers, LDS and starting state: from its metadata and descriptor, or else from its code."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cusim.isa.instruction import AGPR, VGPR, Instruction, Kind
from cusim.isa.kernel import Argument, Entry, Kernel
from cusim.isa.metadata import KernelMetadata, entry_state
from cusim.isa.operands import SGPRS

_FILE_SIZE = AGPR - VGPR
_GRANULE = 8  # in which the descriptor counts vector registers
_USER_SGPRS = 16
# What LLVM's calling convention passes besides the arguments.
_FUNCTION_ENTRY = Entry(
    {"dispatch_ptr": 4, "workgroup_id_x": 12, "workgroup_id_y": 13, "workgroup_id_z": 14},
    workitem_dimensions=3,
    workitem_vgpr=31,
)


def with_resources(
    kernel: Kernel, descriptor: Mapping[str, int] | None, metadata: KernelMetadata | None, *, is_function: bool
) -> Kernel:
    """`kernel` with everything filled in that is not code."""
    named = {number for instruction in kernel.code for number in (*instruction.reads, *instruction.writes)}
    sgprs, vgprs, agprs = (
        max((number - first + 1 for number in named if first <= number < first + count), default=0)
        for first, count in ((0, SGPRS), (VGPR, _FILE_SIZE), (AGPR, _FILE_SIZE))
    )
    kernel = replace(kernel, sgprs=sgprs, vgprs=max(vgprs, 1), agprs=agprs)
    if metadata is not None:
        kernel = _with_metadata(kernel, metadata)
    if descriptor is not None:
        return _with_descriptor(kernel, descriptor)
    if is_function:
        note = "The code is a function and no kernel: its arguments are unknown, and a wave ends when it returns."
        return replace(kernel, entry=_FUNCTION_ENTRY, assumptions=(*kernel.assumptions, note))
    if kernel.fragment:
        return kernel
    entry = _likely_entry(kernel.code)
    pointer = entry.sgprs["kernarg_segment_ptr"]
    note = (
        "The file has no kernel descriptor: registers are counted from the code, and a wave is taken to start with "
        f"the arguments' address in s[{pointer}:{pointer + 1}], the workgroup's id from "
        f"s{entry.sgprs['workgroup_id_x']} and the work-item's in v0."
    )
    return replace(kernel, entry=entry, assumptions=(*kernel.assumptions, note))


def _with_metadata(kernel: Kernel, metadata: KernelMetadata) -> Kernel:
    agprs = max(kernel.agprs, metadata.agpr_count)
    return replace(
        kernel,
        vgprs=max(kernel.vgprs, min(metadata.vgpr_count - agprs, _FILE_SIZE)),
        agprs=agprs,
        sgprs=max(kernel.sgprs, metadata.sgpr_count),
        lds_bytes=metadata.group_segment_fixed_size,
        scratch_bytes=metadata.private_segment_fixed_size,
        workgroup_size=metadata.reqd_workgroup_size,
        max_workgroup_size=metadata.max_flat_workgroup_size,
        arguments=tuple(Argument(each.offset, each.size, each.value_kind, each.name) for each in metadata.args),
        kernarg_bytes=metadata.kernarg_segment_size,
    )


def _with_descriptor(kernel: Kernel, descriptor: Mapping[str, int]) -> Kernel:
    """The hardware goes by the descriptor, so that wins where it asks for more."""
    kernel = replace(
        kernel,
        lds_bytes=max(kernel.lds_bytes, descriptor.get("group_segment_fixed_size", 0)),
        scratch_bytes=max(kernel.scratch_bytes, descriptor.get("private_segment_fixed_size", 0)),
        kernarg_bytes=max(kernel.kernarg_bytes, descriptor.get("kernarg_size", 0)),
        entry=entry_state(descriptor, 0),
    )
    reserved = -(-descriptor.get("next_free_vgpr", 0) // _GRANULE) * _GRANULE
    # Compilers also pad the count up to the occupancy that static LDS allows, and that padding limits nothing.
    if kernel.lds_bytes or reserved <= kernel.vgprs + kernel.agprs + _GRANULE + 2:
        return kernel
    vgprs = min((reserved - kernel.agprs) // 4 * 4, _FILE_SIZE)
    note = f"The descriptor reserves {reserved} vector registers, though the code uses {kernel.vgprs + kernel.agprs}."
    return replace(kernel, vgprs=vgprs, agprs=reserved - vgprs, assumptions=(*kernel.assumptions, note))


def _likely_entry(code: Sequence[Instruction]) -> Entry:
    """The arguments' address is the last pair of untouched SGPRs that scalar loads go through."""
    written: set[int] = set()
    pointer, used = 0, 2
    for index, instruction in enumerate(code):
        base = instruction.operands[1].register if instruction.opcode.startswith("s_load") else _USER_SGPRS
        if 0 <= base < _USER_SGPRS and base not in written:
            pointer = max(pointer, base)
        written.update(instruction.writes)
        following = code[index + 1].kind if index + 1 < len(code) else None
        if instruction.opcode == "s_branch" and following == Kind.NOP and index < _USER_SGPRS:
            used = max((number + 1 for number in written if number < _USER_SGPRS), default=0)  # a preload header
    used = max(used, pointer + 2)
    ids = {f"workgroup_id_{axis}": used + offset for offset, axis in enumerate("xyz")}
    return Entry({"kernarg_segment_ptr": pointer, **ids}, workitem_dimensions=3)
