"""Operations as the instructions of an NVIDIA SM. They are built directly, since nothing decodes SASS."""

from collections.abc import Sequence
from dataclasses import replace

from cusim.isa.instruction import VGPR, Instruction, Kind
from cusim.schedule.parse.steps import TRANSCENDENTALS
from cusim.schedule.plan.operations import (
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
    RaiseFlag,
    Read,
    Registers,
    Seldom,
    Store,
    Valu,
    Wait,
    Write,
)
from cusim.schedule.plan.registers import Allocation, address_of

_SIZE = 16  # bytes of code in every instruction
_COUNTERS = 5  # an instruction can name six, and groups of fetches keep one
_TEMPORARY = (VGPR + 1,)
_PAUSES = {"s_nop": Kind.NOP, "s_sleep": Kind.SLEEP}
# The functions of kernels/softmax.h that are not one plain instruction.
_FUNCTIONS = {
    "same": (),
    "power_of_2": (("ex2", Kind.TRANSCENDENTAL),),
    "inverse_of": (("rcp", Kind.TRANSCENDENTAL),),
    "mask": (("isetp", Kind.VALU), ("fsel", Kind.VALU)),
    "raise_maximum": (("fsetp", Kind.VALU), ("fsel", Kind.VALU)),
    "max_across": (("ds_read_b32", Kind.LDS_PERMUTE), ("fmnmx", Kind.VALU)),
    "sum_across": (("ds_read_b32", Kind.LDS_PERMUTE), ("fadd", Kind.VALU)),
}
Numbers = tuple[int, ...]


def is_fenced(before: Sequence[Operation], operation: Operation) -> bool:
    """Whether a kernel needs a fence between the operations so far and the next.

    ptxas would lift an access above the MFMAs before it, and spread a run of reads among the MFMAs after it.
    """
    if isinstance(operation, Mfma):
        return len(before) > 1 and all(isinstance(each, Read) for each in before[-2:])
    lifted = isinstance(operation, Fetch | Load | Read | Write | Wait | RaiseFlag | Await)
    return lifted and isinstance(next((each for each in reversed(before) if not isinstance(each, Valu)), None), Mfma)


def emit(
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
    """An instruction of this form, which reads and writes these registers."""
    text = f"{form} {detail}".strip() if detail or not writes else f"{form} r{writes[0] - VGPR}"
    fields = (reads, writes, width, immediate, vmcnt, None, _SIZE, -1, origin.line, origin.text)
    return Instruction(text, form, kind, form, (), {}, *fields)


def fence(origin: Origin) -> Instruction:
    """`stay_in_order` of kernels/nvidia.h."""
    return emit(origin, "preexit", Kind.NOP)


def barrier(origin: Origin) -> list[Instruction]:
    """`barrier` of kernels/nvidia.h."""
    return [fence(origin), emit(origin, "bar_sync", Kind.BARRIER), fence(origin)]


def wait(origin: Origin, vmcnt: int | None, detail: str = "") -> Instruction:
    """A wait for groups of fetches."""
    return emit(origin, "cp_async_wait", Kind.WAIT, vmcnt=vmcnt, detail=detail)


def fetch(origin: Origin, width: int, first: bool) -> list[Instruction]:
    """A cp.async. Before the `first` after an LDS access or a barrier, ptxas puts three reads that are switched off."""
    padding = [emit(origin, form, Kind.NOP) for form in ("lds_padding", "lds_padding", "lds_drain")]
    return [*padding * first, emit(origin, "cp_async", Kind.LOAD_LDS, width=width)]


def signal(origin: Origin, after_mfma: bool = False) -> list[Instruction]:
    """`flag_signal` of kernels/nvidia.h, with the stalls that ptxas gives it.

    Its release is a MEMBAR, which holds the wave until reads that are switched off have passed through the LDS queue.
    """
    return [
        replace(emit(origin, "warpsync", Kind.NOP), stall=7),
        replace(emit(origin, "bra", Kind.BRANCH, detail="lane 0"), stall=15 if after_mfma else 5),
        emit(origin, "lds_drain", Kind.NOP),
        emit(origin, "ds_read_b32", Kind.NOP, _TEMPORARY, width=4, detail="off"),
        replace(emit(origin, "membar", Kind.NOP, (), _TEMPORARY), stall=6),
        replace(emit(origin, "ds_atomic", Kind.LDS_ATOMIC, width=4), stall=6),
    ]


def poll(origin: Origin, after_mfma: bool = False) -> list[Instruction]:
    """`flag_await` of kernels/nvidia.h. The last two run only if it fails."""
    return [
        replace(emit(origin, "ulea", Kind.SALU), stall=23 * after_mfma),
        emit(origin, "ds_read_b32", Kind.LDS_READ, _TEMPORARY, width=4),
        emit(origin, "setp", Kind.VALU, (), _TEMPORARY),
        emit(origin, "vote", Kind.VALU),
        replace(emit(origin, "bra", Kind.BRANCH, detail="ready"), stall=5),
        emit(origin, "nop", Kind.NOP),
        emit(origin, "bra", Kind.BRANCH, detail="poll"),
    ]


def trip_end(origin: Origin, cursors: int, pending: Numbers = ()) -> list[Instruction]:
    """The cursor of each fetch moves on. ptxas lets neither that nor the branch pass the `pending` reads."""
    branch = emit(origin, "bra", Kind.BRANCH, (), pending, detail="loop")
    count = [emit(origin, "uiadd", Kind.SALU), emit(origin, "isetp", Kind.VALU)]
    return [*count, *[emit(origin, "iadd_64", Kind.VALU, (), pending)] * cursors, branch]


class _Counters:
    """How ptxas spends a wave's scoreboard counters on a run of LDS reads.

    Each read that an MFMA has to wait for takes one. The last counter must serve all that remain, and a counter can
    only be awaited whole.
    """

    def __init__(self) -> None:
        self._pending: list[Numbers] = []
        self._spent = 0

    def issued(self, registers: Numbers) -> None:
        self._pending.append(registers)
        self._spent = 0

    def last(self) -> Numbers:
        """The registers of the newest read that nothing has waited for."""
        return self._pending[-1] if self._pending else ()

    def also_awaited(self, operands: Numbers) -> Numbers:
        """The registers that an MFMA waits for without needing them."""
        needed = [at for at, registers in enumerate(self._pending) if not set(registers).isdisjoint(operands)]
        if not needed:
            return ()
        self._spent += 1
        last = self._pending[-1] if self._spent >= _COUNTERS else ()
        del self._pending[: None if last else needed[-1] + 1]
        return last


class NvidiaCode:
    """Spells one program's operations. Its methods are those of AmdCode."""

    def __init__(self, plan: Plan, program: Program, allocation: Allocation) -> None:
        self.plan, self.program, self.allocation = plan, program, allocation
        self._previous: list[Operation] = []
        self._counters = _Counters()
        self._fetching = False  # no LDS access or barrier has come since the last fetch

    def _numbers(self, registers: Registers) -> Numbers:
        first = VGPR + self.allocation.vectors[registers[:2]] + registers.first
        return tuple(range(first, first + registers.width))

    def entry(self, origin: Origin) -> list[Instruction]:
        count = sum(term.operations for address in self.allocation.addresses for term in address.terms)
        zeros = sum(array.length * array.width for array in self.program.arrays if array.use == "accumulator") // 2
        return [emit(origin, "iadd", Kind.VALU)] * count + [emit(origin, "clear", Kind.VALU)] * zeros

    def k_offset(self, origin: Origin) -> list[Instruction]:
        """Right after a barrier, ptxas has nothing with which to hide the wait for this predicate."""
        exposed = bool(self._previous) and isinstance(self._previous[-1], Barrier)
        return [emit(origin, "uiadd", Kind.SALU), emit(origin, "setp" if exposed else "isetp", Kind.VALU)]

    def skip(self, origin: Origin) -> list[Instruction]:
        return [emit(origin, "isetp", Kind.VALU), emit(origin, "bra", Kind.BRANCH, detail="skip")]

    def trip_end(self, origin: Origin) -> list[Instruction]:
        cursors = sum(isinstance(each, Fetch) and self.plan.has_cursor(each) for each in self.program.loop[0])
        return trip_end(origin, cursors, self._counters.last())

    def skipped(self, seldom: Seldom) -> list[Instruction]:
        return [each for operation in seldom.operations for each in self._valu(operation)]

    def _valu(self, valu: Valu) -> list[Instruction]:
        result = self._numbers(valu.result)
        sources = tuple(number for each in (*valu.sources, valu.carried) if each for number in self._numbers(each))
        forms = _FUNCTIONS.get(valu.function, ((valu.function, Kind.VALU),))
        return [
            emit(valu.origin, form, kind, result, sources + result * at, width=4)
            for at, (form, kind) in enumerate(forms)
        ]

    def exit(self, origin: Origin) -> list[Instruction]:
        return [emit(origin, "exit", Kind.END)]

    def instructions(self, operation: Operation) -> list[Instruction]:
        before = [fence(operation.origin)] if is_fenced(self._previous, operation) else []
        own = self._own(operation)
        self._previous.append(operation)
        if isinstance(operation, Fetch | Read | Write | Barrier | RaiseFlag | Await):
            self._fetching = isinstance(operation, Fetch)
        return before + own

    def _own(self, operation: Operation) -> list[Instruction]:
        origin = operation.origin
        match operation:
            case Mfma(_, first, second, accumulator):
                sums = self._numbers(accumulator)
                operands = self._numbers(first) + self._numbers(second)
                reads = operands + sums * (not operation.fresh) + self._counters.also_awaited(operands)
                return [emit(origin, self.plan.mfma_opcode, Kind.MFMA, sums, reads)]
            case Fetch() | Load() | Read() | Write():
                return self._access(operation)
            case Valu():
                return self._valu(operation)
            case Seldom(factors=factors):
                tested = tuple(number for each in factors for number in self._numbers(each))
                tests = [
                    emit(origin, form, Kind.VALU, _TEMPORARY, tested + _TEMPORARY)
                    for form in ["setp"] * max(len(factors), 1) + ["vote"] * bool(factors)
                ]
                awaited = _TEMPORARY + self._counters.last()  # ptxas lets no branch pass a pending read
                return [*tests, emit(origin, "bra", Kind.BRANCH, (), awaited, detail="seldom")]
            case Commit():
                return [emit(origin, "cp_async_commit", Kind.NOP, detail="group")]
            case Wait(_, vmcnt, _, groups):
                return [wait(origin, vmcnt, f"{groups} groups, vmcnt({vmcnt})")]
            case Barrier():
                return barrier(origin)
            case Store(_, registers):
                output, sums = self.plan.tensors[-1].format, self._numbers(registers)
                convert = [] if output.bits == 32 else [emit(origin, "cvt_pack", Kind.VALU, sums[:1], sums)]
                return [*convert, emit(origin, "st_global", Kind.STORE, (), sums, width=output.bytes(registers.width))]
            case Plain(_, opcode, registers, immediate):
                kind = _PAUSES.get(opcode, Kind.TRANSCENDENTAL if opcode in TRANSCENDENTALS else Kind.VALU)
                numbers = self._numbers(registers[0]) if registers else ()
                return [emit(origin, opcode, kind, numbers, numbers, immediate=immediate)]
        return self._flag(operation)

    def _access(self, operation: Fetch | Load | Read | Write) -> list[Instruction]:
        origin = operation.origin
        if isinstance(operation, Fetch):
            clamp = (
                [emit(origin, "iadd", Kind.VALU, _TEMPORARY, _TEMPORARY)] * 4 * (not self.plan.has_cursor(operation))
            )
            return clamp + fetch(origin, operation.width, first=not self._fetching)
        address = (VGPR + self.allocation.addresses[address_of(operation, self.plan.target)],)
        data, width = self._numbers(operation.registers), 4 * operation.registers.width
        if isinstance(operation, Write):
            return [emit(origin, "ds_write_b128", Kind.LDS_WRITE, (), address + data, width=width)]
        form, kind = ("ld_global", Kind.LOAD) if isinstance(operation, Load) else ("ldmatrix_x4", Kind.LDS_READ)
        if isinstance(operation, Read):
            self._counters.issued(data)
        return [emit(origin, form, kind, data, address, width=width)]

    def _flag(self, operation: Operation) -> list[Instruction]:
        origin = operation.origin
        if isinstance(operation, ClearFlags):
            return [emit(origin, "ds_write_b32", Kind.LDS_WRITE, width=4)]
        return (signal if isinstance(operation, RaiseFlag) else poll)(origin, is_fenced(self._previous, operation))
