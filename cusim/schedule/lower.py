"""A plan to workloads: its instructions, and each wave's path through them in each workgroup."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, Instruction, Kind
from cusim.schedule.accesses import PlanAccesses
from cusim.schedule.plan import operations as ops
from cusim.schedule.plan.registers import allocate
from cusim.schedule.targets.amd import AmdCode
from cusim.schedule.targets.nvidia import NvidiaCode
from cusim.schedule.targets.reorder import reordered
from cusim.schedule.targets.stalls import with_stalls
from cusim.schedule.targets.target import NVIDIA
from cusim.workload import NO_ACCESS, Segment, Wave, Workload

_RETRY_ONLY = 2  # the sleep and the branch back that end a poll's code
_TOUCHING = (LDS_KINDS | MEMORY_KINDS) - {Kind.LDS_PERMUTE}


class _Mask(Struct):
    """Code that runs before the step at `position` once K step `t + ahead` is masked."""

    position: int
    operation: ops.Seldom
    steps: range


class _Section(Struct):
    """The code of a prologue, a K step or an epilogue."""

    body: int | None = None  # a K step's number in its trip
    steps: list[int] = []
    only: list[tuple[slice, range]] = []  # steps that only some waves run
    touching: list[tuple[int, ops.Operation]] = []  # steps with an access
    retries: dict[int, tuple[int, ...]] = {}  # by the step of a poll's read
    masks: list[_Mask] = []

    def before(self, wave: int, position: int | None = None) -> int:
        """How many of its steps a wave runs, up to a position or in all, without any mask."""
        end = len(self.steps) if position is None else position
        return end - sum(part.stop - part.start for part, waves in self.only if part.stop <= end and wave not in waves)


class _ProgramCode(NamedTuple):
    prologue: _Section
    loop: list[_Section]
    left_over: list[_Section]  # the K steps after the last whole trip, as far as any workgroup has them
    epilogue: _Section


class GlobalAccess(NamedTuple):
    """An instruction that touches global memory."""

    instruction: int
    operation: ops.Fetch | ops.Load | ops.Store
    waves: range
    body: int | None  # its K step's number in the trip; None in the prologue and the epilogue
    repeats: bool  # it lies in the loop, and not before or after
    progress: NDArray[np.int64]  # for each time that the first workgroup runs it, the instructions before; masks aside


def lower(plan: ops.Plan) -> Workload:
    """The workload of the first workgroup, which has the most to do."""
    return Lowering(plan).workload(0)


class Lowering:
    """The code of a plan, and the paths that its workgroups take through it."""

    def __init__(self, plan: ops.Plan) -> None:
        self.plan = plan
        self._instructions: list[Instruction] = []
        self._labels: set[int] = set()
        self._programs = [_Compiler(plan, each, self._instructions, self._labels).compile() for each in plan.programs]
        self._workloads: dict[tuple[int, int], Workload] = {}

    @cached_property
    def _code(self) -> tuple[Instruction, ...]:
        machine = self.plan.machine
        if self.plan.target is not NVIDIA:
            return tuple(self._instructions)
        return tuple(with_stalls(reordered(self._instructions, self._labels, machine), machine))

    def _extent(self, names: dict[str, Any]) -> tuple[Any, Any]:
        """The K steps of the workgroups with these values, and the first that is masked."""
        return np.minimum(names["steps"], self.plan.steps), names.get("first_masked", 0)

    def workload(self, workgroup: int) -> Workload:
        """Workgroups that take the same path get the same object."""
        steps, first_masked = map(int, self._extent(self.plan.grid.values(workgroup)))
        if (steps, first_masked) not in self._workloads:
            self._workloads[steps, first_masked] = self._workload(steps, first_masked)
        return self._workloads[steps, first_masked]

    def _workload(self, steps: int, first_masked: int) -> Workload:
        plan, table, waves = self.plan, PlanAccesses(self.plan), []
        trips, left = divmod(steps, plan.unroll)
        for program, code in zip(plan.programs, self._programs, strict=True):
            reach = [(section.body or 0) + mask.operation.ahead for section in code.loop for mask in section.masks]
            plain = min(max(-((max(reach) - first_masked) // plan.unroll), 0), trips) if reach else trips
            stretches = [([code.prologue], 0, 1), (code.loop, 0, plain)]
            stretches += [(code.loop, trip, 1) for trip in range(plain, trips)]
            stretches.append(([*code.left_over[:left], code.epilogue], trips, 1))
            for wave in program.waves:
                segments = (
                    self._segment(sections, table, wave, (trip, repeats), first_masked)
                    for sections, trip, repeats in stretches
                    if repeats
                )
                waves.append(Wave(tuple(segments), head=code.loop[0].steps[0], role=program.role))
        return Workload(
            name=plan.name,
            target=plan.machine.target,
            code=self._code,
            groups=(tuple(waves),),
            accesses=tuple(table.accesses),
            resources=plan.resources,
            iterations_per_trip=plan.unroll,
            problem=plan.problem,
            file=plan.file,
            assumptions=plan.notes,
        )

    def _segment(
        self, sections: Sequence[_Section], table: PlanAccesses, wave: int, trips: tuple[int, int], first_masked: int
    ) -> Segment:
        """A wave's way through some sections. `trips` is the first trip of the loop, and how many there are."""
        (trip, repeats), pieces = trips, []
        for section in sections:
            both = np.array([section.steps, [NO_ACCESS] * len(section.steps)], np.int32)
            for position, operation in section.touching:
                both[1, position] = table.number(operation, wave, trip, section.retries.get(position, ()))
            for steps, waves in section.only:
                both[0, steps] = both[0, steps] if wave in waves else -1
            for mask in reversed(section.masks):
                if trip * self.plan.unroll + (section.body or 0) + mask.operation.ahead >= first_masked:
                    masking = np.array([mask.steps, [NO_ACCESS] * len(mask.steps)], np.int32)
                    both = np.hstack([both[:, : mask.position], masking, both[:, mask.position :]])
            pieces.append(both[:, both[0] >= 0])
        path, accesses = np.ascontiguousarray(np.hstack(pieces))
        return Segment(path, accesses, repeats)

    def path_lengths(self, names: dict[str, Any]) -> Any:
        """The instructions that the first wave runs, in the workgroups with these values."""
        (steps, first_masked), code, unroll = self._extent(names), self._programs[0], self.plan.unroll
        trips, left = np.divmod(steps, unroll)
        length = code.prologue.before(0) + code.epilogue.before(0) + trips * sum(each.before(0) for each in code.loop)
        length = length + sum(each.before(0) * (left > body) for body, each in enumerate(code.left_over))
        length = length + sum(len(each.steps) * (each.operation.ahead >= first_masked) for each in code.prologue.masks)
        for mask in code.loop[0].masks:
            length = length + len(mask.steps) * np.clip(steps + mask.operation.ahead - first_masked, 0, steps)
        return length

    def global_accesses(self) -> Iterator[GlobalAccess]:
        trips, left = divmod(self.plan.steps, self.plan.unroll)
        for program, code in zip(self.plan.programs, self._programs, strict=True):
            wave, done = program.waves.start, 0
            for sections in ([code.prologue], code.loop, code.left_over, [code.epilogue]):
                repeats, lengths = sections is code.loop, [section.before(wave) for section in sections]
                starts = done + sum(lengths) * np.arange(trips if repeats else 1)
                for number, section in enumerate(sections):
                    for position, operation in section.touching:
                        if isinstance(operation, ops.Fetch | ops.Load | ops.Store):
                            progress = starts + sum(lengths[:number]) + section.before(wave, position)
                            yield GlobalAccess(
                                section.steps[position], operation, program.waves, section.body, repeats, progress
                            )
                done += sum(lengths[:left]) if sections is code.left_over else sum(lengths) * len(starts)


class _Compiler:
    """Appends one program to `code`, and to `labels` the places in it that a wave may come to from elsewhere."""

    def __init__(self, plan: ops.Plan, program: ops.Program, code: list[Instruction], labels: set[int]) -> None:
        self.plan, self.program, self.code, self.labels = plan, program, code, labels
        self.dialect = (NvidiaCode if plan.target is NVIDIA else AmdCode)(
            plan, program, allocate(program, plan.machine)
        )

    def compile(self) -> _ProgramCode:
        program, dialect = self.program, self.dialect
        body = program.loop[-1] or program.epilogue
        prologue = _Section()
        self._add(prologue, dialect.entry(ops.Origin("set up", (program.prologue or body)[0].origin.line)))
        self._section(prologue, program.prologue)
        loop = [self._section(_Section(number), each) for number, each in enumerate(program.loop)]
        self._add(loop[-1], dialect.trip_end(ops.Origin("next trip", body[-1].origin.line)))
        left = program.loop[: max(self.plan.left_over)]
        left_over = [self._section(_Section(number), each) for number, each in enumerate(left)]
        epilogue = self._section(_Section(), program.epilogue)
        self._add(epilogue, dialect.exit(ops.Origin("end", program.epilogue[-1].origin.line)))
        for mask in (mask for section in (prologue, *loop, *left_over) for mask in section.masks):
            mask.steps = mask.steps or self._place(mask.operation)
        return _ProgramCode(prologue, loop, left_over, epilogue)

    def _place(self, seldom: ops.Seldom) -> range:
        start = len(self.code)
        self.code += self.dialect.skipped(seldom)
        self.labels.add(len(self.code))
        return range(start, len(self.code))

    def _add(self, section: _Section, instructions: list[Instruction]) -> None:
        section.steps += range(len(self.code), len(self.code) + len(instructions))
        self.code += instructions

    def _section(self, section: _Section, operations: tuple[ops.Operation, ...]) -> _Section:
        """A lazy rescale is taken never to run: after the first K step, only unusual scores make it."""
        offsets: set[int] = set()
        self.labels.add(len(self.code))
        for operation in operations:
            if isinstance(operation, ops.Fetch | ops.Load) and operation.tile.ahead not in offsets:
                offsets.add(operation.tile.ahead)
                self._add(section, self.dialect.k_offset(operation.origin))
            if only := _only(operation):
                self._add(section, self.dialect.skip(operation.origin))
            start = len(section.steps)
            self._add(section, self.dialect.instructions(operation))
            if only:
                section.only.append((slice(start, len(section.steps)), only))
            if isinstance(operation, ops.Seldom):
                in_line = self._place(operation) if self.plan.target is NVIDIA else range(0)  # ptxas jumps over it
                section.masks += [] if operation.factors else [_Mask(len(section.steps), operation, in_line)]
            elif not isinstance(operation, ops.Mfma | ops.Valu):
                self._note_access(section, start, operation)
        return section

    def _note_access(self, section: _Section, start: int, operation: ops.Operation) -> None:
        """The steps from `start` on are one operation's."""
        steps = section.steps
        for position in range(start, len(steps)):
            if self.code[steps[position]].kind in _TOUCHING:
                section.touching.append((position, operation))
                if isinstance(operation, ops.Await):
                    section.retries[position] = tuple(steps[position + 1 :])
                    del steps[-_RETRY_ONLY:]
                return


def _only(operation: ops.Operation) -> range | None:
    if isinstance(operation, ops.ClearFlags):
        return range(1)
    return operation.waves if isinstance(operation, ops.Barrier | ops.Priority) else None
