"""A code object's metadata, which is YAML in assembly and MessagePack in a binary, and the kernel descriptor."""

import struct
from collections.abc import Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cusim import limits
from cusim.errors import InputError
from cusim.isa.kernel import Entry
from cusim.isa.mode import initial_mode

DESCRIPTOR_BYTES = 64

# In the order in which they fill the SGPRs, which is also that of their bits in the descriptor.
_USER_SGPRS = {
    "private_segment_buffer": 4,
    "dispatch_ptr": 2,
    "queue_ptr": 2,
    "kernarg_segment_ptr": 2,
    "dispatch_id": 2,
    "flat_scratch_init": 2,
    "private_segment_size": 1,
}
_SYSTEM_SGPRS = ("workgroup_id_x", "workgroup_id_y", "workgroup_id_z", "workgroup_info")

_Amount = Annotated[int, Meta(ge=0, le=1 << 32)]
_Extent = Annotated[int, Meta(ge=1, le=1024)]


class ArgumentMetadata(Struct, frozen=True, rename=lambda name: f".{name}"):
    """One of a kernel's `.args`."""

    offset: _Amount
    size: _Amount
    value_kind: str = "by_value"
    name: str = ""


class KernelMetadata(Struct, frozen=True, rename=lambda name: f".{name}"):
    """One of `amdhsa.kernels`."""

    name: str
    symbol: str = ""
    args: tuple[ArgumentMetadata, ...] = ()
    vgpr_count: _Amount = 0  # with the AGPRs
    agpr_count: _Amount = 0
    sgpr_count: _Amount = 0
    group_segment_fixed_size: _Amount = 0
    private_segment_fixed_size: _Amount = 0
    kernarg_segment_size: _Amount = 0
    max_flat_workgroup_size: _Extent | None = None
    reqd_workgroup_size: tuple[_Extent, _Extent, _Extent] | None = None

    @property
    def label(self) -> str:
        """The symbol at which its code starts."""
        return self.symbol.removesuffix(".kd") or self.name


class Metadata(Struct, frozen=True, rename=lambda name: f"amdhsa.{name}"):
    """The whole document."""

    kernels: tuple[KernelMetadata, ...] = ()
    target: str = ""


def parse_metadata(text: str, file: object, first_line: int) -> Metadata:
    """The YAML between .amdgpu_metadata, which is on `first_line`, and its end."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # it keeps every scalar as text: a kernel may be named `no`
    text = text.replace("\t", "  ")
    try:
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            limits.require_within(depth, limits.NESTING, "levels of metadata", file, first_line)
        document = next(yaml.load_all(text, loader), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "a character is not allowed"
        line = first_line + (mark.line if mark else 0)
        raise InputError(f"the metadata is not valid YAML: {problem}", file, line) from None
    return typed_metadata(document or {}, file, first_line)


def typed_metadata(document: object, file: object, line: int | None = None) -> Metadata:
    """Check a parsed document."""
    try:
        return msgspec.convert(document, Metadata, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the metadata is malformed: {error}", file, line) from None


def unpack_descriptor(data: bytes) -> dict[str, int]:
    """A binary kernel descriptor as the .amdhsa_ directives that would make it."""
    lds, scratch, kernarg = struct.unpack_from("<3I", data)
    rsrc3, rsrc1, rsrc2, properties, preload = struct.unpack_from("<3I2H", data, 44)
    return {
        "group_segment_fixed_size": lds,
        "private_segment_fixed_size": scratch,
        "kernarg_size": kernarg,
        "accum_offset": 4 * ((rsrc3 & 63) + 1),
        "next_free_vgpr": 8 * ((rsrc1 & 63) + 1),
        "float_round_mode_32": rsrc1 >> 12 & 3,
        "float_round_mode_16_64": rsrc1 >> 14 & 3,
        "float_denorm_mode_32": rsrc1 >> 16 & 3,
        "float_denorm_mode_16_64": rsrc1 >> 18 & 3,
        "dx10_clamp": rsrc1 >> 21 & 1,
        "ieee_mode": rsrc1 >> 23 & 1,
        "fp16_overflow": rsrc1 >> 26 & 1,
        "user_sgpr_count": rsrc2 >> 1 & 31,
        "user_sgpr_kernarg_preload_length": preload & 127,
        "user_sgpr_kernarg_preload_offset": preload >> 7,
        "system_vgpr_workitem_id": rsrc2 >> 11 & 3,
        **{f"user_sgpr_{name}": properties >> bit & 1 for bit, name in enumerate(_USER_SGPRS)},
        **{f"system_sgpr_{name}": rsrc2 >> bit & 1 for bit, name in enumerate(_SYSTEM_SGPRS, 7)},
    }


def entry_state(descriptor: Mapping[str, int], start: int) -> Entry:
    """The registers that a descriptor asks the hardware to fill."""
    sgprs, used = {}, 0
    for name, count in _USER_SGPRS.items():
        if descriptor.get(f"user_sgpr_{name}"):
            sgprs[name], used = used, used + count
    if length := min(descriptor.get("user_sgpr_kernarg_preload_length", 0), 31):
        sgprs["kernarg_preload"], used = used, used + length
    used = max(used, descriptor.get("user_sgpr_count", 0) & 31)
    for name in _SYSTEM_SGPRS:
        if descriptor.get(f"system_sgpr_{name}", name == "workgroup_id_x"):
            sgprs[name], used = used, used + 1
    dimensions = min(descriptor.get("system_vgpr_workitem_id", 0), 2) + 1
    return Entry(
        sgprs,
        length,
        descriptor.get("user_sgpr_kernarg_preload_offset", 0),
        dimensions,
        start,
        mode=initial_mode(descriptor),
    )
