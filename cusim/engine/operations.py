"""Instructions priced for one machine, so that the run itself looks nothing up."""

from typing import Final

import numpy as np

from cusim.errors import InputError
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, SCC, VECTOR_KINDS, VGPR, Instruction, Kind
from cusim.machine.banks import bank_cycles, lds_form
from cusim.machine.description import Machine
from cusim.machine.occupancy import round_up
from cusim.memory.levels import Request
from cusim.memory.mix import typical_mix
from cusim.workload import NO_ACCESS, Access, Segment, Workload

# The ports: how an instruction issues. From LDS on, it touches something that the SIMDs share.
INTERNAL: Final = 0  # retires inside the wave, with no arbitration
MATRIX: Final = 1
VECTOR: Final = 2
SCALAR: Final = 3
BRANCH: Final = 4
LDS: Final = 5
SCALAR_LOAD: Final = 6
MEMORY: Final = 7
BARRIER: Final = 8
END: Final = 9


_PORTS: Final = (
    dict.fromkeys(VECTOR_KINDS, VECTOR)
    | dict.fromkeys(LDS_KINDS, LDS)
    | dict.fromkeys(MEMORY_KINDS, MEMORY)
    | {Kind.MFMA: MATRIX, Kind.SALU: SCALAR, Kind.SMEM: SCALAR_LOAD, Kind.BRANCH: BRANCH}
    | {Kind.BARRIER: BARRIER, Kind.END: END}
)
_UNKNOWN: Final = Access()
_CODE_LINE: Final = 64  # bytes
_LONGEST_WORD: Final = 8  # bytes; a longer MFMA is two instructions, of which the first loads its scales
# A record packs an operation's number above two states of four bits each.
TAG_SHIFT: Final = 8


class CodeLine:
    """A line of code that the instruction cache lacks: at first, or always, in a loop that outgrows the cache."""

    def __init__(self, miss_cycles: int, kept: bool) -> None:
        self._miss_cycles, self._kept, self._arrival = miss_cycles, kept, -1

    def arrival(self, asked: int) -> int:
        if self._arrival < 0 or not self._kept:
            self._arrival = asked + self._miss_cycles
        return self._arrival


class PricedStep:
    """One instruction with one access. Costs are cycles."""

    def __init__(
        self, number: int, index: int, access: int, workload: Workload, machine: Machine, address: int
    ) -> None:
        instruction = workload.code[index]
        touched = workload.accesses[access] if access != NO_ACCESS else _UNKNOWN
        self.tag = number << TAG_SHIFT
        self.index, self.access, self.instruction = index, access, instruction
        self.kind = instruction.kind
        self.port = _PORTS.get(self.kind, INTERNAL)
        self.poll, self.signal = touched.poll, touched.signal
        self.issue_cycles = machine.issue.period  # before this wave can issue again
        self.busy = 0  # on its ALU, matrix pipe or inbound bus; for a nop, the time before it retires
        self.side_busy = 0  # on the pipe for transcendentals, where that works beside the ALU
        self.latency = self.prefix = 0
        self.valu_after = self.packed_after = self.memory_after = 0  # the shadows of an MFMA
        self.vmcnt, self.lgkmcnt = instruction.vmcnt, instruction.lgkmcnt
        self.stall, self.writes = instruction.stall, list(instruction.writes) if machine.issue.scoreboard else []
        self.uses = list(instruction.reads + instruction.writes) if machine.issue.scoreboard else []
        self.to_memory = self.to_scalar = 0  # the interlocks that it starts
        self.banks = self.reply = self.overlap = self.matrix_delay = self.matrix_block = self.matrix_send = 0
        self.streak = 0  # MFMAs like this one that follow it in the code, if nothing but the pipe can hold them up
        self.address = 0  # cycles in the address unit
        self.request: Request | None = None  # of a global access that misses L1
        self.code_line: CodeLine | None = None  # where it is the first in a line that may miss the instruction cache
        self.queued = instruction.form in machine.lds.forms  # it passes through the LDS queue
        block = machine.issue.fetch_block
        self.crosses = bool(block) and address % block + instruction.size > block
        self.finishes = bool(block) and address % block + instruction.size >= block
        if self.kind in VECTOR_KINDS:
            self._price_vector(instruction, machine, workload.file)
        elif self.kind in MEMORY_KINDS:
            self._price_memory(instruction, touched, machine)
        elif self.kind in LDS_KINDS or self.queued:
            self._price_lds_bus(instruction, machine)
            self.port = LDS
            self.banks = bank_cycles(machine.lds, instruction.form, touched.lds, touched.size)[0]
            self.overlap = min(self.reply, self.banks)
        elif self.kind is Kind.NOP:
            self.busy = (instruction.immediate & 15) * machine.issue.period
        elif self.kind is Kind.SLEEP:
            self.busy = round_up(instruction.immediate * machine.issue.sleep, machine.issue.period)
        elif self.kind is Kind.OPAQUE:
            self.issue_cycles = max(self.issue_cycles, round_up(instruction.immediate, machine.issue.period))

    def _price_vector(self, instruction: Instruction, machine: Machine, file: str) -> None:
        issue = machine.issue
        costs = {Kind.TRANSCENDENTAL: issue.transcendental, Kind.PACKED: max(issue.packed, issue.valu)}
        self.busy = round_up(costs.get(self.kind, issue.valu), issue.period)
        if self.kind is Kind.MFMA:
            group = machine.matrix_group(instruction.form)
            if group is None:
                message = f"{machine.name} has no {instruction.opcode}. Choose a GPU that has it with --gpu."
                raise InputError(message, file or None, instruction.line)
            self.valu_after, self.packed_after = group.valu_after, group.packed_after
            self.memory_after = group.memory_after
            self.busy, self.latency = group.cycles, max(group.latency, group.cycles)
            self.issue_cycles = max(self.issue_cycles, round_up(group.hold, issue.period))
            if instruction.size > _LONGEST_WORD:
                self.prefix = round_up(issue.scale_prefix, issue.period)
            return
        self.latency = issue.valu_latency
        if self.kind is Kind.TRANSCENDENTAL and issue.transcendental_pipe:
            self.side_busy, self.busy = self.busy, round_up(issue.valu, issue.period)
            self.latency += self.side_busy
        if issue.valu_to_memory:
            self.to_memory = round_up(issue.valu_to_memory + self.busy - issue.valu, issue.period)
        if any(register < VGPR and register != SCC for register in instruction.writes):
            self.to_scalar = round_up(issue.valu_to_scalar, issue.period)

    def _price_lds_bus(self, instruction: Instruction, machine: Machine) -> None:
        form = lds_form(machine.lds, instruction.form)
        self.busy, self.reply = form.send, form.reply
        self.matrix_delay, self.matrix_block, self.matrix_send = form.matrix_delay, form.matrix_block, form.matrix_send
        self.issue_cycles = round_up(max(self.issue_cycles, form.send, form.hold), machine.issue.period)

    def _price_memory(self, instruction: Instruction, touched: Access, machine: Machine) -> None:
        memory, lds = machine.memory, machine.lds
        size = instruction.width * machine.unit.lanes
        lines = -(-size // memory.line) if touched.lines is None else touched.lines
        # Only single dwords coalesce; anything wider takes as long as the widest access.
        moved = (4 if instruction.width <= 4 else 16) * machine.unit.lanes
        self.address = max(round(moved / memory.address_rate), lines, 1)
        if self.queued:
            self._price_lds_bus(instruction, machine)
        request = Request(instruction, lines, touched.mix or typical_mix(instruction, machine), machine)
        self.request = request if request.size else None
        if request.posted:
            self.address = max(self.address, round(request.size / memory.write_rate))
        if self.kind is Kind.LOAD_LDS and not memory.direct_port:
            widest = max(form.banks for form in lds.forms.values())
            self.banks = -(-size // (widest * lds.bank_bytes))


class PricedCode:
    """The operations of a workload, each made once."""

    def __init__(self, workload: Workload, machine: Machine) -> None:
        self.workload, self.machine = workload, machine
        self.all: list[PricedStep] = []
        self._made: dict[tuple[int, int], PricedStep] = {}
        self._paths: dict[Segment, list[PricedStep]] = {}
        self._addresses = []
        address = 0
        for instruction in workload.code:
            address = instruction.address if instruction.address >= 0 else address
            self._addresses.append(address)
            address += instruction.size
        self._lines = self._missing_lines()
        self._streaks = [0] * len(workload.code)
        for index in range(len(workload.code) - 2, -1, -1):
            if workload.code[index].form == workload.code[index + 1].form:
                self._streaks[index] = self._streaks[index + 1] + 1

    def get(self, index: int, access: int = NO_ACCESS) -> PricedStep:
        operation = self._made.get((index, access))
        if operation is None:
            operation = PricedStep(len(self.all), index, access, self.workload, self.machine, self._addresses[index])
            self._made[index, access] = operation
            self.all.append(operation)
            operation.code_line = self._lines.get(index)
            if operation.port == MATRIX and self._streams(operation):
                operation.streak = 0 if self._lines else self._streaks[index]
        return operation

    def _missing_lines(self) -> dict[int, CodeLine]:
        """By the first instruction of each."""
        unit, workload = self.machine.unit, self.workload
        loops = [segment.steps for wave in workload.groups[0] for segment in wave.segments if segment.repeats > 1]
        lines = np.array(self._addresses, np.int64) // _CODE_LINE
        evicted: set[int] = set()
        if len(lines) and (lines.max() - lines.min() + 1) * _CODE_LINE > unit.instruction_cache:
            for steps in loops:
                if len(used := set(lines[steps].tolist())) * _CODE_LINE > unit.instruction_cache:
                    evicted |= used
        is_cold = workload.chip is not None and workload.chip.first_round
        if not (unit.instruction_miss and (is_cold or evicted)):
            return {}
        cycles = round_up(unit.instruction_miss, self.machine.issue.period)
        firsts = {index: int(lines[index]) for index in np.flatnonzero(np.diff(lines, prepend=-1)).tolist()}
        return {at: CodeLine(cycles, line not in evicted) for at, line in firsts.items() if is_cold or line in evicted}

    def _streams(self, mfma: PricedStep) -> bool:
        issue = self.machine.issue
        slowest = max(issue.fetch_interval, mfma.issue_cycles)
        return not (issue.scoreboard or issue.single or mfma.prefix or mfma.busy % issue.period or mfma.busy < slowest)

    def path(self, segment: Segment) -> list[PricedStep]:
        """One repeat of a segment."""
        if segment not in self._paths:
            pairs = (segment.steps.astype(np.int64) << 32) + (segment.accesses - NO_ACCESS)
            distinct, order = np.unique(pairs, return_inverse=True)
            made = [self.get(pair >> 32, (pair & 0xFFFFFFFF) + NO_ACCESS) for pair in distinct.tolist()]
            self._paths[segment] = [made[each] for each in order.tolist()]
        return self._paths[segment]
