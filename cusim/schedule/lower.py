"""A plan to a workload: one workgroup's instructions, each wave's path through them, and the bytes that they touch."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, Instruction
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.operations import (
    Await,
    Barrier,
    ClearFlags,
    Fetch,
    Load,
    Mfma,
    Operation,
    Origin,
    Plan,
    Priority,
    Program,
    RaiseFlag,
    Read,
    Store,
    Write,
)
from cusim.schedule.plan.registers import allocate
from cusim.schedule.targets.amd import AmdCode
from cusim.schedule.targets.nvidia import NvidiaCode
from cusim.schedule.targets.stalls import with_stalls
from cusim.schedule.targets.target import NVIDIA
from cusim.workload import FLAG_BYTES, NO_ACCESS, Access, Poll, Segment, Wave, Workload
from cusim.workload import Signal as FlagWrite

_RETRY_ONLY = 2  # the sleep and the branch back that end a poll's code
_TOUCHING = LDS_KINDS | MEMORY_KINDS


class _Section(Struct):
    """The code of a prologue, a loop, or what follows the loop."""

    steps: list[int] = []
    only: list[tuple[slice, range]] = []  # steps that only some waves run
    touching: list[tuple[int, Operation, int | None]] = []  # steps with an access, and their K step of the trip
    retries: dict[int, tuple[int, ...]] = {}  # by the step of a poll's read

    def before(self, position: int, wave: int) -> int:
        """How many of the steps before this one a wave runs."""
        return position - sum(
            part.stop - part.start for part, waves in self.only if part.stop <= position and wave not in waves
        )


class GlobalAccess(NamedTuple):
    """An instruction that touches global memory. Its arrays have an entry for each time that a wave runs it."""

    instruction: int
    operation: Fetch | Load | Store
    waves: range
    in_loop: bool  # it belongs to a K step, and not to the prologue or epilogue
    steps: NDArray[np.int64]  # the K step
    progress: NDArray[np.int64]  # how many instructions the wave has run


def lower(plan: Plan) -> Workload:
    """The workload of one workgroup."""
    return Lowering(plan).workload()


class Lowering:
    """The code of a plan, and the paths that its workgroups take through it."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.trips = plan, plan.steps // plan.unroll
        self._code: list[Instruction] = []
        self._sections = [_compile(plan, program, self._code) for program in plan.programs]

    def workload(self) -> Workload:
        plan, accesses, waves = self.plan, _AccessTable(self.plan), []
        for program, (prologue, loop, rest) in zip(plan.programs, self._sections, strict=True):
            for wave in program.waves:
                segments = [accesses.segment(prologue, wave)]
                segments += [accesses.segment(loop, wave, repeats=self.trips)] if self.trips else []
                segments += [accesses.segment(rest, wave, trip=self.trips)]
                waves.append(Wave(tuple(segments), head=loop.steps[0], role=program.role))
        return Workload(
            name=plan.name,
            target=plan.machine.target,
            code=tuple(with_stalls(self._code, plan.machine) if plan.target is NVIDIA else self._code),
            groups=(tuple(waves),),
            accesses=tuple(accesses.table),
            resources=plan.resources,
            iterations_per_trip=plan.unroll,
            problem=plan.problem,
            file=plan.file,
            assumptions=plan.notes,
        )

    def path_length(self) -> int:
        """The instructions that the first wave runs."""
        prologue, loop, rest = (each.before(len(each.steps), 0) for each in self._sections[0])
        return prologue + loop * self.trips + rest

    def global_accesses(self) -> Iterator[GlobalAccess]:
        for program, sections in zip(self.plan.programs, self._sections, strict=True):
            done, wave = 0, program.waves.start
            for section, trips in zip(sections, ([0], range(self.trips), [self.trips]), strict=True):
                length = section.before(len(section.steps), wave)
                steps, starts = np.array(trips, np.int64) * self.plan.unroll, done + length * np.arange(len(trips))
                for position, operation, body in section.touching:
                    if isinstance(operation, Fetch | Load | Store):
                        when = (body is not None, steps + (body or 0), starts + section.before(position, wave))
                        yield GlobalAccess(section.steps[position], operation, program.waves, *when)
                done += length * len(trips)


def _compile(plan: Plan, program: Program, code: list[Instruction]) -> tuple[_Section, _Section, _Section]:
    """Append a program to `code`: its prologue, its loop, and the K steps left over with its epilogue."""
    dialect = (NvidiaCode if plan.target is NVIDIA else AmdCode)(plan, program, allocate(program, plan.machine))
    prologue, loop, rest = _Section(), _Section(), _Section()

    def add(section: _Section, instructions: list[Instruction]) -> None:
        section.steps += range(len(code), len(code) + len(instructions))
        code.extend(instructions)

    def add_sections(section: _Section, *sections: tuple[Operation, ...], in_loop: bool = False) -> None:
        for body, operations in enumerate(sections):
            offsets: set[int] = set()
            for operation in operations:
                if isinstance(operation, Fetch | Load) and operation.tile.ahead not in offsets:
                    offsets.add(operation.tile.ahead)
                    add(section, dialect.k_offset(operation.origin))
                if _only(operation):
                    add(section, dialect.skip(operation.origin))
                start = len(section.steps)
                add(section, dialect.instructions(operation))
                if not isinstance(operation, Mfma):
                    _record(section, start, operation, body if in_loop else None, code)

    body = program.loop[-1] or program.epilogue
    add(prologue, dialect.entry(Origin("set up", (program.prologue or body)[0].origin.line)))
    add_sections(prologue, program.prologue)
    add_sections(loop, *program.loop, in_loop=True)
    add(loop, dialect.trip_end(Origin("next trip", body[-1].origin.line)))
    add_sections(rest, *program.loop[: plan.steps % plan.unroll], in_loop=True)
    add_sections(rest, program.epilogue)
    add(rest, dialect.exit(Origin("end", program.epilogue[-1].origin.line)))
    return prologue, loop, rest


def _only(operation: Operation) -> range | None:
    if isinstance(operation, ClearFlags):
        return range(1)
    return operation.waves if isinstance(operation, Barrier | Priority) else None


def _record(section: _Section, start: int, operation: Operation, body: int | None, code: list[Instruction]) -> None:
    """Record what the steps from `start` on, which are one operation's, touch and who runs them."""
    steps = section.steps
    if only := _only(operation):
        section.only.append((slice(start, len(steps)), only))
    for position in range(start, len(steps)):
        if code[steps[position]].kind in _TOUCHING:
            section.touching.append((position, operation, body))
            if isinstance(operation, Await):
                section.retries[position] = tuple(steps[position + 1 :])
                del steps[-_RETRY_ONLY:]
            return


class _AccessTable:
    """The table of accesses, each held once."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.lanes = plan.machine.unit.lanes
        self.row_bytes = {buffer.name: buffer.row_bytes for buffer in plan.buffers}
        self.table: list[Access] = []
        self.numbers: dict[Hashable, int] = {}
        self.values: dict[tuple[int, int], tuple[NDArray[np.int32], bytes]] = {}

    def segment(self, section: _Section, wave: int, repeats: int = 1, trip: int = 0) -> Segment:
        """A wave's way through a section, starting in a given trip of the loop."""
        accesses = np.full(len(section.steps), NO_ACCESS, np.int32)
        for position, operation, _ in section.touching:
            accesses[position] = self._number(operation, wave, trip, section.retries.get(position, ()))
        taken = np.ones(len(accesses), bool)
        for steps, waves in section.only:
            taken[steps] = wave in waves
        return Segment(np.array(section.steps, np.int32)[taken], accesses[taken], repeats)

    def _number(self, operation: Operation, wave: int, trip: int, retry: tuple[int, ...]) -> int:
        key: Hashable
        if isinstance(operation, Read | Write | Fetch):
            key = (
                isinstance(operation, Fetch),
                operation.tile.buffer,
                self._lanes(operation.lds, wave)[1],
                operation.offset,
            )
        elif isinstance(operation, Load):
            key = operation.tile.buffer
        else:
            key = Store if isinstance(operation, Store) else (id(operation), trip, retry)
        if key not in self.numbers:
            self.numbers[key] = len(self.table)
            self.table.append(self._access(operation, wave, trip, retry))
        return self.numbers[key]

    def _lanes(self, index: Index, wave: int) -> tuple[NDArray[np.int32], bytes]:
        """The value of a formula in a wave, and the same as a key. The plan keeps the formula alive."""
        if (id(index), wave) not in self.values:
            value = index.at(wave, self.lanes)[None]
            self.values[id(index), wave] = (value, value.tobytes())
        return self.values[id(index), wave]

    def _lines(self, buffer: str, width: int) -> int:
        """A row shorter than a cache line still takes a whole one."""
        return -(-self.lanes * width // min(self.row_bytes[buffer], self.plan.machine.memory.line))

    def _access(self, operation: Operation, wave: int, trip: int, retry: tuple[int, ...]) -> Access:
        if isinstance(operation, Read | Write):
            return Access(self._lanes(operation.lds, wave)[0] + operation.offset, 4 * operation.registers.width)
        lane = np.arange(self.lanes, dtype=np.int32)[None]
        match operation:
            case Fetch(_, tile, _, width, lds, offset):
                landing, lines = self._lanes(lds, wave)[0] + offset + lane * width, self._lines(tile.buffer, width)
                return Access(landing, width, lines)
            case Load(_, tile, _, registers):
                lines = self._lines(tile.buffer, 4 * registers.width)
                return Access(lines=lines)
            case Store(_, _, row):
                return Access(lines=len(set(row.at(wave, self.lanes).tolist())))
            case ClearFlags(_, address, count):
                return Access(np.where(lane < count, address + FLAG_BYTES * lane, -1).astype(np.int32), FLAG_BYTES)
            case RaiseFlag(_, address):
                one_lane = np.where(lane == 0, address, -1).astype(np.int32)
                return Access(one_lane, FLAG_BYTES, signal=FlagWrite(address, "add", 1))
        assert isinstance(operation, Await)
        poll = Poll(operation.address, ">=", operation.value + operation.stride * trip, retry, operation.stride)
        return Access(np.full_like(lane, operation.address), FLAG_BYTES, poll=poll)
