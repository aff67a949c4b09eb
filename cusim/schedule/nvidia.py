"""Operations as the instructions of an NVIDIA SM. They are built directly, since nothing decodes SASS."""

from cusim.isa.instruction import VGPR, Instruction, Kind
from cusim.schedule.operations import (
    Await,
    Barrier,
    ClearFlags,
    Commit,
    Fetch,
    Load,
    Mfma,
    Operation,
    Origin,
    Plain,
    Plan,
    Program,
    Read,
    Registers,
    Signal,
    Store,
    Wait,
    Write,
)
from cusim.schedule.registers import Allocation, address_of
from cusim.schedule.settings import ELEMENT_BYTES
from cusim.schedule.steps import TRANSCENDENTALS

_SIZE = 16  # bytes of code in every instruction
_TEMPORARY = (VGPR + 1,)
_PAUSES = {"s_nop": Kind.NOP, "s_sleep": Kind.SLEEP}
Numbers = tuple[int, ...]


def is_fenced(previous: Operation | None, operation: Operation) -> bool:
    """Whether a kernel needs a fence between the two, as ptxas would lift the second above the MFMAs before it."""
    return isinstance(previous, Mfma) and isinstance(operation, Fetch | Load | Read | Write | Wait | Signal | Await)


def _made(
    origin: Origin,
    form: str,
    kind: Kind,
    writes: Numbers = (),
    reads: Numbers = (),
    *,
    width: int = 0,
    immediate: int = 0,
    vmcnt: int | None = None,
    detail: str = "",
) -> Instruction:
    text = f"{form} {detail}".strip() if detail or not writes else f"{form} r{writes[0] - VGPR}"
    return Instruction(
        text,
        form,
        kind,
        form,
        (),
        {},
        reads,
        writes,
        width,
        immediate,
        vmcnt,
        None,
        _SIZE,
        -1,
        origin.line,
        origin.text,
    )


class NvidiaCode:
    """Spells one program's operations. Its methods are those of AmdCode."""

    def __init__(self, plan: Plan, program: Program, allocation: Allocation) -> None:
        self.plan, self.program, self.allocation = plan, program, allocation

    def _numbers(self, registers: Registers) -> Numbers:
        first = VGPR + self.allocation.vectors[registers[:2]] + registers.first
        return tuple(range(first, first + registers.width))

    def entry(self, origin: Origin) -> list[Instruction]:
        count = sum(term.operations for address in self.allocation.addresses for term in address.terms)
        zeros = sum(array.length * array.width for array in self.program.arrays if array.use == "accumulator") // 2
        return [_made(origin, "iadd", Kind.VALU)] * count + [_made(origin, "clear", Kind.VALU)] * zeros

    def k_offset(self, origin: Origin) -> list[Instruction]:
        return [_made(origin, "uiadd", Kind.SALU), _made(origin, "umin", Kind.SALU)]

    def skip(self, origin: Origin) -> list[Instruction]:
        return [_made(origin, "isetp", Kind.VALU), _made(origin, "bra", Kind.BRANCH, detail="skip")]

    def trip_end(self, origin: Origin) -> list[Instruction]:
        branch = _made(origin, "bra", Kind.BRANCH, detail="loop")
        return [_made(origin, "uiadd", Kind.SALU), _made(origin, "isetp", Kind.VALU), branch]

    def exit(self, origin: Origin) -> list[Instruction]:
        return [_made(origin, "exit", Kind.END)]

    def instructions(self, operation: Operation) -> list[Instruction]:
        origin = operation.origin
        match operation:
            case Mfma(_, first, second, accumulator):
                sums = self._numbers(accumulator)
                reads = self._numbers(first) + self._numbers(second) + sums
                return [_made(origin, self.plan.mfma_opcode, Kind.MFMA, sums, reads)]
            case Fetch() | Load() | Read() | Write():
                return [self._access(operation)]
            case Commit():
                return [_made(origin, "cp_async_commit", Kind.NOP)]
            case Wait(_, vmcnt, _, groups):
                return [
                    _made(origin, "cp_async_wait", Kind.WAIT, vmcnt=vmcnt, detail=f"{groups} groups, vmcnt({vmcnt})")
                ]
            case Barrier():
                return [_made(origin, "bar_sync", Kind.BARRIER)]
            case Store(_, registers):
                width, sums = registers.width * ELEMENT_BYTES[self.plan.output], self._numbers(registers)
                convert = [] if self.plan.output == "f32" else [_made(origin, "cvt_pack", Kind.VALU, sums[:1], sums)]
                return [*convert, _made(origin, "st_global", Kind.STORE, (), sums, width=width)]
            case Plain(_, opcode, registers, immediate):
                kind = _PAUSES.get(opcode, Kind.TRANSCENDENTAL if opcode in TRANSCENDENTALS else Kind.VALU)
                numbers = self._numbers(registers[0]) if registers else ()
                return [_made(origin, opcode, kind, numbers, numbers, immediate=immediate)]
        return self._flag(operation)

    def _access(self, operation: Fetch | Load | Read | Write) -> Instruction:
        origin, address = (
            operation.origin,
            (VGPR + self.allocation.addresses[address_of(operation, self.plan.machine)],),
        )
        if isinstance(operation, Fetch):
            return _made(origin, "cp_async", Kind.LOAD_LDS, (), address, width=operation.width)
        data, width = self._numbers(operation.registers), 4 * operation.registers.width
        if isinstance(operation, Write):
            return _made(origin, "ds_write_b128", Kind.LDS_WRITE, (), address + data, width=width)
        form, kind = ("ld_global", Kind.LOAD) if isinstance(operation, Load) else ("ldmatrix_x4", Kind.LDS_READ)
        return _made(origin, form, kind, data, address, width=width)

    def _flag(self, operation: Operation) -> list[Instruction]:
        origin = operation.origin
        if isinstance(operation, ClearFlags):
            return [_made(origin, "ds_write_b32", Kind.LDS_WRITE, width=4)]
        if isinstance(operation, Signal):
            return [_made(origin, "warpsync", Kind.NOP), _made(origin, "ds_atomic", Kind.LDS_ATOMIC, width=4)]
        assert isinstance(operation, Await)
        return [
            _made(origin, "uiadd", Kind.SALU),
            _made(origin, "ds_read_b32", Kind.LDS_READ, _TEMPORARY, width=4),
            _made(origin, "isetp", Kind.VALU, (), _TEMPORARY),
            _made(origin, "bra", Kind.BRANCH, detail="ready"),
            _made(origin, "nanosleep", Kind.SLEEP),
            _made(origin, "bra", Kind.BRANCH, detail="poll"),
        ]
