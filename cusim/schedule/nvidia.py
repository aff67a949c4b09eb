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


def made(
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
    """One instruction."""
    text = f"{form} {detail}".strip() if detail or not writes else f"{form} r{writes[0] - VGPR}"
    fields = (reads, writes, width, immediate, vmcnt, None, _SIZE, -1, origin.line, origin.text)
    return Instruction(text, form, kind, form, (), {}, *fields)


def fence(origin: Origin) -> Instruction:
    """`stay_in_order` of kernels/nvidia.h."""
    return made(origin, "preexit", Kind.NOP)


def barrier(origin: Origin) -> list[Instruction]:
    """`barrier` of kernels/nvidia.h."""
    return [fence(origin), made(origin, "bar_sync", Kind.BARRIER), fence(origin)]


def fetch(origin: Origin, address: Numbers, width: int, first: bool) -> list[Instruction]:
    """A cp.async, after the two adds of its 64-bit address.

    Before the `first` that follows an LDS access or a barrier, ptxas puts three LDS reads that are switched off.
    """
    padding = [made(origin, "lds_padding", Kind.NOP)] * 3 * first
    adds = [made(origin, "iadd", Kind.VALU)] * 2
    return [*adds, *padding, made(origin, "cp_async", Kind.LOAD_LDS, (), address, width=width)]


class NvidiaCode:
    """Spells one program's operations. Its methods are those of AmdCode."""

    def __init__(self, plan: Plan, program: Program, allocation: Allocation) -> None:
        self.plan, self.program, self.allocation = plan, program, allocation
        self._previous: Operation | None = None
        self._fetching = False  # no LDS access or barrier has come since the last fetch

    def _numbers(self, registers: Registers) -> Numbers:
        first = VGPR + self.allocation.vectors[registers[:2]] + registers.first
        return tuple(range(first, first + registers.width))

    def entry(self, origin: Origin) -> list[Instruction]:
        count = sum(term.operations for address in self.allocation.addresses for term in address.terms)
        zeros = sum(array.length * array.width for array in self.program.arrays if array.use == "accumulator") // 2
        return [made(origin, "iadd", Kind.VALU)] * count + [made(origin, "clear", Kind.VALU)] * zeros

    def k_offset(self, origin: Origin) -> list[Instruction]:
        return [made(origin, "imad", Kind.VALU), made(origin, "imnmx", Kind.VALU)]

    def skip(self, origin: Origin) -> list[Instruction]:
        return [made(origin, "isetp", Kind.VALU), made(origin, "bra", Kind.BRANCH, detail="skip")]

    def trip_end(self, origin: Origin) -> list[Instruction]:
        branch = made(origin, "bra", Kind.BRANCH, detail="loop")
        return [made(origin, "uiadd", Kind.SALU), made(origin, "isetp", Kind.VALU), branch]

    def exit(self, origin: Origin) -> list[Instruction]:
        return [made(origin, "exit", Kind.END)]

    def instructions(self, operation: Operation) -> list[Instruction]:
        before = [fence(operation.origin)] if is_fenced(self._previous, operation) else []
        own = self._own(operation)
        self._previous = operation
        if isinstance(operation, Fetch | Read | Write | Barrier | Signal | Await):
            self._fetching = isinstance(operation, Fetch)
        return before + own

    def _own(self, operation: Operation) -> list[Instruction]:
        origin = operation.origin
        match operation:
            case Mfma(_, first, second, accumulator):
                sums = self._numbers(accumulator)
                reads = self._numbers(first) + self._numbers(second) + sums
                return [made(origin, self.plan.mfma_opcode, Kind.MFMA, sums, reads)]
            case Fetch() | Load() | Read() | Write():
                return self._access(operation)
            case Commit():
                return [made(origin, "cp_async_commit", Kind.NOP)]
            case Wait(_, vmcnt, _, groups):
                return [
                    made(origin, "cp_async_wait", Kind.WAIT, vmcnt=vmcnt, detail=f"{groups} groups, vmcnt({vmcnt})")
                ]
            case Barrier():
                return barrier(origin)
            case Store(_, registers):
                width, sums = registers.width * ELEMENT_BYTES[self.plan.output], self._numbers(registers)
                convert = [] if self.plan.output == "f32" else [made(origin, "cvt_pack", Kind.VALU, sums[:1], sums)]
                return [*convert, made(origin, "st_global", Kind.STORE, (), sums, width=width)]
            case Plain(_, opcode, registers, immediate):
                kind = _PAUSES.get(opcode, Kind.TRANSCENDENTAL if opcode in TRANSCENDENTALS else Kind.VALU)
                numbers = self._numbers(registers[0]) if registers else ()
                return [made(origin, opcode, kind, numbers, numbers, immediate=immediate)]
        return self._flag(operation)

    def _access(self, operation: Fetch | Load | Read | Write) -> list[Instruction]:
        origin, address = (
            operation.origin,
            (VGPR + self.allocation.addresses[address_of(operation, self.plan.machine)],),
        )
        if isinstance(operation, Fetch):
            return fetch(origin, address, operation.width, first=not self._fetching)
        data, width = self._numbers(operation.registers), 4 * operation.registers.width
        if isinstance(operation, Write):
            return [made(origin, "ds_write_b128", Kind.LDS_WRITE, (), address + data, width=width)]
        form, kind = ("ld_global", Kind.LOAD) if isinstance(operation, Load) else ("ldmatrix_x4", Kind.LDS_READ)
        return [made(origin, form, kind, data, address, width=width)]

    def _flag(self, operation: Operation) -> list[Instruction]:
        origin = operation.origin
        if isinstance(operation, ClearFlags):
            return [made(origin, "ds_write_b32", Kind.LDS_WRITE, width=4)]
        if isinstance(operation, Signal):
            return [made(origin, "warpsync", Kind.NOP), made(origin, "ds_atomic", Kind.LDS_ATOMIC, width=4)]
        assert isinstance(operation, Await)
        return [
            made(origin, "uiadd", Kind.SALU),
            made(origin, "ds_read_b32", Kind.LDS_READ, _TEMPORARY, width=4),
            made(origin, "isetp", Kind.VALU, (), _TEMPORARY),
            made(origin, "bra", Kind.BRANCH, detail="ready"),
            made(origin, "nanosleep", Kind.SLEEP),
            made(origin, "bra", Kind.BRANCH, detail="poll"),
        ]
