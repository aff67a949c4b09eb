"""Packs a caller's values into a kernel's argument segment."""

import numbers
import struct
from collections.abc import Mapping, Sequence

import numpy as np

from cusim.emulator.execute.memory import Bytes
from cusim.errors import InputError
from cusim.isa.kernel import Argument, Kernel
from cusim.isa.triton import SCRATCH_POINTERS

_BUFFER_SPACING = 1 << 40  # so that no overrun lands in another buffer
_FLOAT_CODES = {2: "e", 4: "f", 8: "d"}
_HIDDEN_BYTES = 256


def number_bytes(value: float, size: int) -> bytes:
    """An integer or float as an argument of `size` bytes. Raises ValueError if it does not fit."""
    if isinstance(value, numbers.Integral):
        if not -(1 << 8 * size - 1) <= int(value) < 1 << 8 * size:
            raise ValueError(f"{value} does not fit its {size} bytes")
        return int(value).to_bytes(size, "little", signed=int(value) < 0)
    if size not in _FLOAT_CODES:
        raise ValueError(f"no float has {size} bytes")
    try:
        return struct.pack(f"<{_FLOAT_CODES[size]}", value)
    except OverflowError:
        raise ValueError(f"{value} does not fit its {size} bytes") from None


class Packer:
    """Gives each array an address as it goes."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.buffers: dict[str, tuple[int, Bytes]] = {}

    def segment(self, values: Sequence[object]) -> bytes:
        kernel = self._kernel
        if not isinstance(values, Sequence):
            raise InputError("give the kernel's arguments as a list, as in [a, b, n]", kernel.file)
        declared = [argument for argument in kernel.arguments if not argument.hidden]
        omitted = declared[len(values) :]
        if kernel.arguments and (
            len(values) > len(declared)
            or len(omitted) > SCRATCH_POINTERS
            or any(a.kind != "global_buffer" for a in omitted)
        ):
            kinds = ", ".join("pointer" if a.kind == "global_buffer" else f"{a.size} bytes" for a in declared)
            raise InputError(f"{kernel.name} takes {len(declared)} arguments ({kinds}), not {len(values)}", kernel.file)
        segment = bytearray(kernel.kernarg_bytes)
        try:
            if not kernel.arguments:
                return self._struct(values, "argument")[0]
            for index, (argument, value) in enumerate(zip(declared, values, strict=False)):
                packed = self._value(value, f"argument {index}", argument.size)
                if len(packed) != argument.size:
                    raise ValueError(f"argument {index} has {len(packed)} bytes, but the kernel takes {argument.size}")
                segment[argument.offset : argument.offset + argument.size] = packed
        except ValueError as error:
            raise InputError(f"cannot pass the arguments of {kernel.name}: {error}", kernel.file) from None
        return bytes(segment)

    def _value(self, value: object, name: str, size: int = 4) -> bytes:
        if isinstance(value, np.ndarray):
            if not value.flags.forc or value.dtype.hasobject:
                raise ValueError(f"{name} is not one contiguous block of numbers. Pass a copy of it.")
            address = (len(self.buffers) + 1) * _BUFFER_SPACING
            self.buffers[name] = address, value.ravel("K").view(np.uint8)
            return address.to_bytes(8, "little")
        if isinstance(value, np.generic):
            return value.tobytes()
        if isinstance(value, int | float):
            return number_bytes(value, size)
        if isinstance(value, tuple):
            return self._struct(value, f"{name}, field")[0]
        if isinstance(value, bytes) or value is None:
            return bytes(8) if value is None else value
        raise ValueError(f"{name} is a {type(value).__name__}, not an array, a number, a tuple, bytes or None")

    def _struct(self, fields: Sequence[object], name: str) -> tuple[bytes, int]:
        """Fields laid out as C does, and the alignment of the whole."""
        packed, widest = b"", 1
        for index, field in enumerate(fields):
            if isinstance(field, tuple):
                data, alignment = self._struct(field, f"{name} {index}, field")
            else:
                data = self._value(field, f"{name} {index}")
                alignment = 1 if isinstance(field, bytes) else len(data)
            packed, widest = packed + bytes(-len(packed) % alignment) + data, max(widest, alignment)
        return packed + bytes(-len(packed) % widest), widest


def _usual_hidden(start: int) -> list[Argument]:
    """Where code objects since version 5 have the sizes of the launch, for a file that does not say."""
    return [
        Argument(start + first + size * index, size, f"hidden_{kind}_{axis}")
        for kind, first, size in (("block_count", 0, 4), ("group_size", 12, 2))
        for index, axis in enumerate("xyz")
    ]


def with_hidden(kernel: Kernel, segment: bytes, hidden: Mapping[str, int]) -> bytes:
    """The segment with the runtime's arguments filled in, and with room for loads that are wider than they need be."""
    whole = bytearray(segment.ljust(max(kernel.kernarg_bytes, len(segment)) + _HIDDEN_BYTES, b"\0"))
    for argument in kernel.arguments or _usual_hidden(-(-len(segment) // 8) * 8):
        if argument.kind in hidden:
            whole[argument.offset : argument.offset + argument.size] = number_bytes(
                hidden[argument.kind], argument.size
            )
    return bytes(whole)
