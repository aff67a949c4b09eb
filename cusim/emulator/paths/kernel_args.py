"""The arguments of a kernel that runs without data: those that the user gave, and placeholders for the rest."""

import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral

from cusim.emulator.arguments import number_bytes, with_hidden
from cusim.emulator.entry import (
    ARGUMENTS_ADDRESS,
    PACKET_ADDRESS,
    Size,
    dispatch_packet,
    hidden_arguments,
    start_wave,
)
from cusim.emulator.paths.unknowns import NO_VALUE, PLACEHOLDERS, TrackedState, placeholder_mask
from cusim.errors import InputError
from cusim.isa.instruction import VGPR
from cusim.isa.kernel import Argument, Kernel

Values = Mapping[str, float] | Mapping[int, float] | Mapping[str | int, float]

BLOCK_SIZES = tuple(f"block_{axis}" for axis in "xyz")  # these are not arguments, but are given with them

GRID_SIZES = tuple(f"grid_{axis}" for axis in "xyz")
_GRID = (256, 1, 1)  # the placeholder for the real one
UNDECLARED_BYTES = 1024  # of arguments, where there is no metadata
WORKGROUP_IDS = tuple(f"workgroup_id_{axis}" for axis in "xyz")
_POINTER_BITS = 40  # the placeholders for pointers lie this far apart
_PACKET_GRID = range(12, 24)


def given_size(values: Values, keys: Sequence[str], file: str) -> Size | None:
    """The size that `keys` have among `values`, with 1 for those left out; None if all are."""
    given = {str(key): value for key, value in values.items() if key in keys}
    for key, value in given.items():
        if not isinstance(value, Integral) or not 0 < int(value) < 1 << 31:
            raise InputError(f"{key} must be a positive 32-bit integer, not {value}", file)
    x, y, z = (int(given.get(key, 1)) for key in keys)
    return (x, y, z) if given else None


class KernelArgs:
    """Constant memory, and the registers with which waves start.

    `number` is the placeholder for the numbers that nobody gave. If it is None, only pointers have a value.
    """

    def __init__(self, kernel: Kernel, values: Values, block: Size, lds: int, number: int | None) -> None:
        self._kernel, self._block, self._number = kernel, block, number
        self._declared = [argument for argument in kernel.arguments if not argument.hidden]
        self._assumptions: list[str] = []  # by the number of the placeholder
        self._numbers = 0  # the placeholders that are not pointers
        size = kernel.kernarg_bytes or UNDECLARED_BYTES
        grid = given_size(values, GRID_SIZES, kernel.file)
        self._segment = bytearray(with_hidden(kernel, bytes(size), hidden_arguments(grid or _GRID, block, lds)))
        self._unknown = [0] * len(self._segment)  # for each byte
        self._packet = dispatch_packet(kernel, grid or _GRID, block, kernel.lds_bytes + lds)
        self._grid = 0 if grid else self._new_placeholder(f"the grid has {_GRID[0]} workgroups (--arg grid_x=N)")
        first = self._new_placeholder("this is the first workgroup (--arg workgroup_id_x=N)")
        self._workgroup = dict.fromkeys(WORKGROUP_IDS, (0, first))
        for argument in kernel.arguments or [Argument(0, size, "by_value")]:
            self._leave_open(argument)
        for key, value in values.items():
            if key not in BLOCK_SIZES + GRID_SIZES:
                self._give(str(key), value)

    def _new_placeholder(self, assumption: str, *, pointer: bool = False) -> int:
        self._assumptions.append(assumption)
        bit = placeholder_mask(len(self._assumptions) - 1)
        self._numbers |= 0 if pointer else bit
        return bit if self._number or pointer else NO_VALUE

    def _put(self, offset: int, data: bytes, unknown: int) -> None:
        self._segment[offset : offset + len(data)] = data
        self._unknown[offset : offset + len(data)] = [unknown] * len(data)

    def _leave_open(self, argument: Argument) -> None:
        offset, size, number = argument.offset, argument.size, self._number or 0
        if argument.hidden:
            if argument.kind.startswith("hidden_block_count"):
                self._unknown[offset : offset + size] = [self._grid] * size
            return
        index = self._declared.index(argument) if argument in self._declared else -1
        key = argument.name or index
        if argument.kind == "global_buffer":
            unknown = self._new_placeholder(f"argument {key} is an aligned pointer", pointer=True)
            self._put(offset, number_bytes(index + 1 << _POINTER_BITS, 8)[:size], unknown)
        elif index >= 0 and 0 < size <= 8:
            value = number if size > 1 else 1
            self._put(
                offset, number_bytes(value, size), self._new_placeholder(f"argument {key} is {value} (--arg {key}=N)")
            )
        else:
            for at in range(offset, min(offset + size, offset + UNDECLARED_BYTES), 4):
                unknown = self._new_placeholder(f"the argument at byte {at} is {number} (--arg @{at}=N)")
                self._put(at, number_bytes(number, 4)[: offset + size - at], unknown)

    def _give(self, key: str, value: float) -> None:
        try:
            if key in WORKGROUP_IDS:
                self._workgroup[key] = int.from_bytes(number_bytes(value, 4), "little"), 0
            else:
                offset, size = self._place(key)
                self._put(offset, number_bytes(value, size), 0)
        except ValueError as error:
            raise InputError(f"cannot pass argument {key}: {error}", self._kernel.file) from None

    def _place(self, key: str) -> tuple[int, int]:
        """The offset and size of the argument with this name, index or @offset."""
        by_key = {str(index): argument for index, argument in enumerate(self._declared)}
        by_key |= {argument.name: argument for argument in self._declared if argument.name}
        if key in by_key:
            return by_key[key].offset, by_key[key].size
        if re.fullmatch(r"@(0|[1-9]\d{0,8}|0x[\da-fA-F]+)", key):
            offset = int(key[1:], 0)
            if offset + 4 > (self._kernel.kernarg_bytes or UNDECLARED_BYTES):
                raise ValueError("that is past the end of the arguments")
            return offset, 4
        listed = ", ".join(
            f"{argument.name or index} ({'pointer' if argument.kind == 'global_buffer' else f'{argument.size} bytes'})"
            for index, argument in enumerate(self._declared)
        )
        if any(argument.name for argument in self._declared):
            remedy = f"Give a name, a position from 0, or a byte offset such as @24: {listed}."
        elif listed:
            remedy = f"The compiler kept no names, so give a position, or a byte offset such as @24: {listed}."
        else:
            remedy = "The file declares none, so give a byte offset, as in @24."
        raise InputError(f"{self._kernel.name} has no argument '{key}'. {remedy}", self._kernel.file)

    def constant(self, address: int, unknown: int) -> tuple[int, int]:
        """Return (value, unknown mask) for a dword of constant memory. All but the launch's own is unknown data."""
        if not unknown & NO_VALUE:
            if 0 <= (offset := address - ARGUMENTS_ADDRESS) <= len(self._segment) - 4:
                for byte in self._unknown[offset : offset + 4]:
                    unknown |= byte
                return int.from_bytes(self._segment[offset : offset + 4], "little"), unknown
            if 0 <= (offset := address - PACKET_ADDRESS) <= len(self._packet) - 4:
                unknown |= self._grid if offset in _PACKET_GRID else 0
                return int.from_bytes(self._packet[offset : offset + 4], "little"), unknown
        return 0, NO_VALUE

    def is_constant(self, address: int) -> bool:
        """Whether a dword lies in the arguments or in the dispatch packet."""
        return not self.constant(address, 0)[1] & NO_VALUE

    def is_open(self, offset: int) -> bool:
        """Whether a byte of the arguments is one that nobody gave."""
        return bool(self._unknown[offset])

    def start(self, wave: TrackedState, number: int) -> None:
        entry = self._kernel.entry
        x, y, z = (self._workgroup[name][0] for name in WORKGROUP_IDS)
        start_wave(wave, self._kernel, self._block, (x, y, z), number, lambda at: self._argument(at)[0])
        masks = {
            "kernarg_segment_ptr": [0, 0],
            "dispatch_ptr": [0, 0],
            "kernarg_preload": [self._argument(4 * (entry.preload_offset + n))[1] for n in range(entry.preload_length)],
            **{name: [unknown] for name, (_, unknown) in self._workgroup.items()},
        }
        for name, first in entry.sgprs.items():
            for register, unknown in enumerate(masks.get(name, ()), first):
                wave.unknown[register] = unknown
        wave.unknown[VGPR + self._kernel.entry.workitem_vgpr] = 0

    def _argument(self, offset: int) -> tuple[int, int]:
        return self.constant(ARGUMENTS_ADDRESS + offset, 0)

    def buffer_at(self, address: int) -> str | None:
        """The pointer argument whose placeholder an address was computed from."""
        index = (address + (1 << _POINTER_BITS - 1) >> _POINTER_BITS) - 1
        if 0 <= index < len(self._declared) and self._declared[index].kind == "global_buffer":
            return self._declared[index].name or f"argument {index}"
        return None

    def is_guessed_number(self, unknown: int) -> bool:
        return bool(unknown & self._numbers & PLACEHOLDERS)

    def guessed_numbers(self, placeholders: int) -> tuple[str, ...]:
        """A clause for each of `placeholders` that is no pointer."""
        return tuple(self.assumptions(placeholders & self._numbers))

    def unknown_arguments(self) -> list[str]:
        """The declared numbers that have no value at all, by name or position."""
        return [
            argument.name or str(index)
            for index, argument in enumerate(self._declared)
            if self._unknown[argument.offset] & NO_VALUE
        ]

    def assumptions(self, placeholders: int) -> Iterator[str]:
        """A clause for each of `placeholders`."""
        return (
            clause
            for index, clause in enumerate(self._assumptions)
            if placeholders & placeholder_mask(index) & PLACEHOLDERS
        )
