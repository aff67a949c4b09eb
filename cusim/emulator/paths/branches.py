"""Finds the path of each wave of a workgroup, deciding the branches that depend on what nobody knows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from cusim import limits
from cusim.emulator.jumps import endless, indirect_jump
from cusim.emulator.paths.kernel_args import KernelArgs
from cusim.emulator.paths.spins import Spins
from cusim.emulator.paths.steps import take_step
from cusim.emulator.paths.unknowns import NO_VALUE, PLACEHOLDERS, DivergedError, TrackedState
from cusim.emulator.paths.walk import Walk, WalkTables
from cusim.emulator.semantics.effects import refusal
from cusim.emulator.semantics.registers import UnsupportedError
from cusim.emulator.semantics.scalar import CONDITIONS
from cusim.errors import InputError
from cusim.isa.control_flow import CodeLoop, ControlFlow, reachable
from cusim.isa.instruction import EXEC, VGPR, Kind
from cusim.isa.kernel import Kernel
from cusim.words import name_lines

ASSUMED_TRIPS = 64  # of a hot loop whose end depends on data
_OTHER_TRIPS = 2
_PLAUSIBLE_TRIPS = 1024  # a placeholder that leads to more is not the size that it was taken for

Decision = Callable[[TrackedState], bool]  # whether a branch is taken


class ImplausibleTripsError(Exception):
    """The placeholders lead to a very long path."""


def starts_from_ids(fragment: Kernel) -> bool:
    """Whether a fragment computes from v0, with integer instructions, before any loop and any other work."""
    first_loop = min((target for index, target in fragment.branches.items() if target <= index), default=None)
    for step in fragment.code[:first_loop]:
        if step.kind not in (Kind.SALU, Kind.SMEM, Kind.VALU, Kind.WAIT, Kind.NOP):
            break
        if VGPR in (*step.reads, *step.writes):
            return VGPR in step.reads and not step.opcode.endswith(("f16", "f32"))
    return False


def is_loop_body(kernel: Kernel) -> bool:
    """Whether it is a pasted piece of a loop, without the branch that repeats it."""
    has_loop = any(target <= index for index, target in kernel.branches.items())
    return kernel.fragment and not has_loop and not starts_from_ids(kernel)


class PathFinder:
    """Walks waves of one kernel, and keeps note of what it had to take for granted."""

    def __init__(self, kernel: Kernel, given: KernelArgs, most_trips: int) -> None:
        self.kernel, self.given, self.flow = kernel, given, ControlFlow(kernel)
        self._most_trips = most_trips
        self.tables = WalkTables(kernel.code, kernel.target, given.constant)
        self.assumed = 0  # the placeholders that decided a branch, or which lanes run
        self.guesses: dict[int, str] = {}  # by instruction: a clause, with {} for the lines that it holds for
        self.toss_ups: list[int] = []  # the guessed branches with as much work ahead on either side
        self.also_taken: Collection[int] = ()  # those of them to take
        self._spins = Spins(kernel, self.flow)
        self._assumed_trips = False  # whether a placeholder has decided that a loop goes on
        self._decisions: dict[int, Decision] = {}
        self._multiplies = {index for index, step in enumerate(kernel.code) if step.kind is Kind.MFMA}
        self._sets_exec = {index for index, step in enumerate(kernel.code) if EXEC in step.writes}
        self._loop_starts = [target for index, target in kernel.branches.items() if target <= index]

    @property
    def has_matrix_loop(self) -> bool:
        return any(loop.body & self._multiplies for loop in self.flow.loops)

    @property
    def is_certain(self) -> bool:
        """Whether the paths so far are the real ones. A spin is given a value that ends it, and may read another."""
        return not (self.guesses or self.assumed or self._spins.reads or self.kernel.fragment)

    def assumptions(self) -> Iterator[str]:
        """Sentences for all its guesses."""
        kernel = self.kernel
        if kernel.fragment and starts_from_ids(kernel):
            yield "v0 is taken to hold the work-item id, as it does when a kernel starts."
        if is_loop_body(kernel):
            yield f"The code has no loop and no end, so it is taken as the body of {ASSUMED_TRIPS} trips."
        if clauses := self._clauses(self.guesses):
            yield f"The path depends on unknown values. Assumed: {'; '.join(clauses)}."

    def guessed_trips(self) -> list[str]:
        """Clauses for the loops that it has run at length with no count to go by."""
        ending = f" {ASSUMED_TRIPS} times"
        return self._clauses({index: clause for index, clause in self.guesses.items() if clause.endswith(ending)})

    def _clauses(self, guesses: dict[int, str]) -> list[str]:
        lines = defaultdict[str, list[int]](list)
        for index, clause in sorted(guesses.items()):
            lines[clause].append(self.kernel.code[index].line)
        return [clause.format(name_lines(each)) for clause, each in lines.items()]

    def walk(self, number: int) -> Walk:
        kernel, walk = self.kernel, Walk(self.tables, number)
        if not kernel.fragment or starts_from_ids(kernel):
            self.given.start(walk, number)
        for _ in range(ASSUMED_TRIPS if is_loop_body(kernel) else 1):
            self._walk_to_end(walk)
        return walk

    def _walk_to_end(self, walk: Walk) -> None:
        kernel, at = self.kernel, self.kernel.entry.start
        while at < len(kernel.code):
            if self._assumed_trips and len(walk.legs) > _PLAUSIBLE_TRIPS:
                raise ImplausibleTripsError
            if len(walk.legs) > self._most_trips:
                raise endless(kernel, at, f"{self._most_trips:,} trips")
            if walk.length > limits.EMULATED_INSTRUCTIONS:
                raise endless(kernel, at, f"{limits.EMULATED_INSTRUCTIONS:,} instructions")
            following = walk.replay(at)
            at = self._walk_leg(walk, at) if following is None else following

    def _walk_leg(self, walk: Walk, start: int) -> int:
        """Go on up to a backward jump or the end, and say where that leads."""
        code, at, watched = self.kernel.code, start, self._spins.watched
        while at < len(code):
            index, kind = at, code[at].kind
            if index in watched:
                self._spins.execute(walk, index)
            else:
                take_step(walk, index)
            at = self._branch(walk, index) if kind is Kind.BRANCH else len(code) if kind is Kind.END else index + 1
            if index in self._sets_exec:
                self._note_lanes(walk, index)
            if at <= index:
                break
        walk.end_leg(start, at)
        return at

    def _note_lanes(self, walk: Walk, index: int) -> None:
        if walk.unknown[EXEC] & NO_VALUE:
            self.guesses[index] = "every lane passes the test at {}"
        else:
            self.assumed |= walk.unknown[EXEC] & PLACEHOLDERS

    def _branch(self, walk: Walk, index: int) -> int:
        condition = CONDITIONS.get(self.kernel.code[index].opcode)
        if condition is None or index not in self.kernel.branches:
            return self._jump(walk, index)
        unknown, decide = walk.unknown_in(condition.registers), condition.holds
        if not unknown & NO_VALUE:
            self.assumed |= unknown & PLACEHOLDERS
            self._assumed_trips |= self.given.is_guessed_number(unknown) and self._loop_exited_by(index) is not None
            taken = self._decide(walk, decide) if condition.registers else True
        else:
            if index not in self._decisions:
                self._decisions[index] = self._guess(index)
            taken = self._decide(walk, self._decisions[index])
        return self.kernel.branches[index] if taken else index + 1

    @staticmethod
    def _decide(walk: Walk, decide: Decision) -> bool:
        taken = decide(walk)

        def same_way(wave: TrackedState) -> None:
            if decide(wave) != taken:
                raise DivergedError

        walk.effects.append(same_way)
        return taken

    def _jump(self, walk: Walk, index: int) -> int:
        kernel, instruction = self.kernel, self.kernel.code[index]
        try:
            jump = indirect_jump(kernel, index)
        except UnsupportedError as error:
            raise refusal(instruction, error, kernel.file) from None
        if index in kernel.branches and not instruction.writes:
            return kernel.branches[index]
        if walk.unknown_in(instruction.reads) & NO_VALUE:
            message = f"cannot tell where '{instruction.text}' goes. Inline the functions that the kernel calls."
            raise InputError(message, kernel.file, instruction.line)
        for register in instruction.reads:
            walk.pin(register)
        target = jump(walk)
        walk.effects.append(jump)
        walk.mark(instruction.writes, 0)
        return target

    def _loop_exited_by(self, index: int) -> CodeLoop | None:
        """The loop that a branch either leaves or stays in."""
        loop = self.flow.loop_around(index)
        return loop if loop and (self.kernel.branches[index] in loop.body) != (index + 1 in loop.body) else None

    def _guess(self, index: int) -> Decision:
        """Stay in a loop for a stated number of trips; otherwise go where the work is."""
        instruction, target = self.kernel.code[index], self.kernel.branches[index]
        if loop := self._loop_exited_by(index):
            trips, stays = self._trips(loop), target in loop.body
            self.guesses[index] = f"a loop that ends at {{}} runs {'once' if trips == 1 else f'{trips} times'}"

            def count(wave: TrackedState) -> bool:
                wave.tests[index] = tests = (wave.tests.get(index, 0) + 1) % trips
                return stays == (tests != 0)

            return count
        if "exec" in instruction.opcode:
            return CONDITIONS[instruction.opcode].holds
        if_taken, otherwise = self._work_ahead(index, target), self._work_ahead(index, index + 1)
        if if_taken == otherwise and if_taken[0]:
            self.toss_ups.append(index)
        taken = if_taken > otherwise or index in self.also_taken
        self.guesses[index] = f"a branch at {{}} is {'taken' if taken else 'not taken'}"
        return lambda _: taken

    def _trips(self, loop: CodeLoop) -> int:
        if not loop.own & self._multiplies and loop.own & self._spins.reads:
            return 1
        kinds = {self.kernel.code[index].kind for index in loop.own}
        feeds_lds = bool(kinds & {Kind.LOAD_LDS, Kind.LDS_WRITE}) and (Kind.BARRIER in kinds or loop.own != loop.body)
        inner_work = (loop.body - loop.own) & self._multiplies
        if self.has_matrix_loop:
            return ASSUMED_TRIPS if (Kind.MFMA in kinds or feeds_lds) and not inner_work else _OTHER_TRIPS
        return ASSUMED_TRIPS if loop.own == loop.body else _OTHER_TRIPS

    def _work_ahead(self, branch: int, start: int) -> tuple[int, int]:
        """The MFMAs and the loops that lie ahead."""
        ahead = reachable(self.flow.successors, [start], lambda index: index != branch)
        return len(ahead & self._multiplies), len(ahead.intersection(self._loop_starts))
