"""What a wave finds in its registers and in constant memory, with a variable for each thing that was not given."""

from collections.abc import Callable
from functools import cache

from cusim.emulator.entry import ARGUMENTS_ADDRESS, PACKET_ADDRESS, PLACEHOLDER_VALUE, Size
from cusim.emulator.paths.kernel_args import GRID_SIZES, WORKGROUP_IDS, KernelArgs, Values, given_size
from cusim.emulator.paths.unknowns import TrackedState
from cusim.emulator.semantics.registers import DWORD, signed
from cusim.emulator.symbolic.terms import Terms, Valuation, Value, Variable, VariableKind, as_constant, support_of
from cusim.isa.instruction import EXEC, REGISTERS, VGPR
from cusim.isa.kernel import Argument, Kernel

_PACKET_GRID = PACKET_ADDRESS + 12
_SPARE_WORKGROUPS = 255


@cache
def _field(size: int, shift: int) -> Callable[..., int]:
    """Puts `size` bytes of a number into a dword, starting `shift` bytes into it. That may be negative."""
    mask = (1 << 8 * size) - 1 << 8 * (shift + 8) >> 64 & DWORD
    return lambda dword, number: dword & ~mask | number << 8 * (shift + 8) >> 64 & mask


def _grid_size(workgroup: int, later: int) -> int:
    return workgroup + 1 + later


def _product(first: int, second: int) -> int:
    return first * second & DWORD


class OpenValues:
    """`names` has the terms that --arg could give, by its key."""

    def __init__(self, kernel: Kernel, args: Values, block: Size, lds: int, terms: Terms) -> None:
        self._kernel, self._block, self._terms = kernel, block, terms
        self._given = KernelArgs(kernel, args, block, lds, PLACEHOLDER_VALUE)
        self._declared = [argument for argument in kernel.arguments if not argument.hidden]
        self._grid = given_size(args, GRID_SIZES, kernel.file)
        self._ids: list[Value] = [self._workgroup_id(args, axis) for axis in range(3)]
        self.names: dict[str, Value] = dict(zip(WORKGROUP_IDS, self._ids, strict=True))

    def _workgroup_id(self, args: Values, axis: int) -> Value:
        name, limit = WORKGROUP_IDS[axis], self._grid[axis] if self._grid else 1 << 24
        if given := [int(value) & DWORD for key, value in args.items() if key == name]:
            return given[0]
        return self._terms.variable(name, VariableKind.ARGUMENT, 0, limit) if limit > 1 else 0

    def _workgroups(self, axis: int) -> Value:
        """The grid is the workgroup's id and some more, so that no choice of values puts the id outside it."""
        if self._grid:
            return self._grid[axis]
        later = self._terms.variable(GRID_SIZES[axis], VariableKind.ARGUMENT, _SPARE_WORKGROUPS * (axis == 0), 1 << 24)
        return self.names.setdefault(GRID_SIZES[axis], self._terms.call(_grid_size, self._ids[axis], later))

    def registers(self, wave: int, *, launched: bool) -> list[Value]:
        """As a wave starts. Unless it is `launched`, as in a pasted loop, only EXEC is known."""
        state, terms = TrackedState(), self._terms
        if launched:
            self._given.start(state, wave)
        values: list[Value] = [
            terms.variable(("at start", register), VariableKind.MEMORY, PLACEHOLDER_VALUE)
            if state.unknown[register]
            else value
            for register, value in enumerate(state.s)
        ]
        values += (terms.lane_data(("at start", register, wave)) for register in range(VGPR, REGISTERS))
        values[EXEC : EXEC + 2] = state.s[EXEC : EXEC + 2]
        if launched:
            entry = self._kernel.entry
            values[VGPR + entry.workitem_vgpr] = as_constant(state.v[entry.workitem_vgpr])
            for name, value in zip(WORKGROUP_IDS, self._ids, strict=True):
                if name in entry.sgprs:
                    values[entry.sgprs[name]] = value
            for n in range(entry.preload_length):
                values[entry.sgprs["kernarg_preload"] + n] = self._argument(4 * (entry.preload_offset + n))
        return values

    def constant(self, address: int) -> Value | None:
        """A dword of the arguments or of the dispatch packet. None for any other address."""
        if not self._given.is_constant(address):
            return None
        if address < PACKET_ADDRESS:
            return self._argument(address - ARGUMENTS_ADDRESS)
        if 0 <= (axis := (address - _PACKET_GRID) // 4) < 3:
            return self._terms.call(_product, self._workgroups(axis), self._block[axis])
        return self._given.constant(address, 0)[0]

    def _argument(self, offset: int) -> Value:
        dword: Value = self._given.constant(ARGUMENTS_ADDRESS + offset, 0)[0]
        for argument in self._kernel.arguments or [Argument(offset, 4, "by_value")]:
            start, size = (argument.offset, argument.size) if argument.size <= 8 else (offset, 4)
            overlaps = argument.offset < offset + 4 and offset < argument.offset + argument.size
            if overlaps and self._given.is_open(max(start, offset)):
                value = self._open_argument(argument, start, size)
                dword = (
                    value
                    if (start, size) == (offset, 4)
                    else self._terms.call(_field(size, start - offset), dword, value)
                )
        return dword

    def _open_argument(self, argument: Argument, start: int, size: int) -> Value:
        if argument.hidden:
            return self._workgroups("xyz".index(argument.kind[-1]))
        dwords = (self._given.constant(ARGUMENTS_ADDRESS + start + at, 0)[0] << 8 * at for at in range(0, size, 4))
        limit, is_pointer = 1 << 8 * size, argument.kind == "global_buffer"
        kind = VariableKind.POINTER if is_pointer else VariableKind.ARGUMENT
        is_whole = argument in self._declared and argument.size == size
        name = argument.name or str(self._declared.index(argument)) if is_whole else f"@{start}"
        variable = self._terms.variable(("argument", start), kind, sum(dwords) % limit, limit)
        return self.names.setdefault(name, variable)

    def arguments(self, valuation: Valuation, support: int) -> dict[str, int]:
        """The values for --arg of what `support` has. A pointer is left out unless it is null or unaligned."""
        found = {}
        for name, value in self.names.items():
            own = support_of([value]) & ~(support_of(self._ids) if name in GRID_SIZES else 0)
            if own & support:
                number = valuation(value)
                if isinstance(value, Variable) and value.limit >= 1 << 32:
                    if value.kind is VariableKind.POINTER and number == value.default:
                        continue
                    number = signed(number, value.limit.bit_length() - 1)
                found[name] = number
        return found
