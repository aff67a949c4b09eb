"""Spins on LDS flags, and the writes that may end them, on a symbolic wave."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cusim.checker.paths.solver import difference
from cusim.emulator.paths.spins import FLAG_WRITES, RELATIONS, Spins
from cusim.emulator.semantics.registers import DWORD, lanes_of, signed
from cusim.emulator.symbolic.memory import NOT_LDS
from cusim.emulator.symbolic.operations import OperationResult
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.emulator.symbolic.terms import LANE_DATA, Term, Valuation, Variable, lanes_in, parts_of, support_of
from cusim.emulator.symbolic.wave import Handler, SymbolicWave
from cusim.isa.control_flow import reachable
from cusim.workload import Poll, Signal


class _Spin(NamedTuple):
    flag: Variable  # the value that was read
    condition: Term
    leaves: int  # the condition's outcome that ends it


@dataclass
class WaveFlags:
    """By their places among the wave's LDS uses."""

    writes: dict[int, str] = field(default_factory=dict)  # the opcode
    spins: dict[int, _Spin] = field(default_factory=dict)
    reading: tuple[int, Variable] | None = None  # a read that no branch has yet tested


class Flags:
    """A path holds only the trip of a spin that succeeds."""

    def __init__(self, program: SymbolicKernel, spins: Spins) -> None:
        self._program, self._spins, self.watched = program, spins, spins.watched

    def execute(self, wave: SymbolicWave, flags: WaveFlags, index: int, handler: Handler) -> None:
        """Run one of the `watched` instructions."""
        instruction, place = self._program.kernel.code[index], len(wave.uses)
        wave.runs["polls"] += instruction.opcode not in FLAG_WRITES
        handler(wave)
        if wave.uses[place] == NOT_LDS:
            return
        if instruction.opcode in FLAG_WRITES:
            flags.writes[place] = instruction.opcode
        elif isinstance(flag := wave.read(instruction.writes[0]), Variable):
            flags.reading = place, flag

    def leave_spin(self, flags: WaveFlags, block: int, condition: Term) -> int | None:
        """The outcome that ends a spin, if this branch tests the flag that was just read."""
        if not flags.reading or not condition.support & flags.reading[1].support:
            return None
        (place, flag), flags.reading = flags.reading, None
        starts = [self._program.blocks.steps[target].start for target in self._program.forks[block].targets]
        reads, successors = self._spins.reads, self._program.blocks.flow.successors
        ahead = [reachable(successors, [start], lambda at: at in reads or self._spins.is_idle(at)) for start in starts]
        retries = [bool(each & reads) for each in ahead]
        if all(retries):  # another spin follows: the way that retries leads to the other, and not the reverse
            retries = [
                any(other in successors[at] for at in each) for each, other in zip(ahead, starts[::-1], strict=True)
            ]
        if sum(retries) != 1:
            return None
        flags.spins[place] = _Spin(flag, condition, retries.index(False))
        return retries.index(False)

    def of_wave(
        self, wave: SymbolicWave, flags: WaveFlags, valuation: Valuation, decided: int
    ) -> Iterator[tuple[int, Signal | Poll]]:
        """Each with its place among the wave's LDS uses. `decided` is the support of the walk's conditions."""
        for place in (*flags.writes, *flags.spins):
            use = self._program.memory.uses[wave.uses[place]]
            if not use.place or support_of((use.base, use.lanes, *use.written)) & LANE_DATA:
                continue
            if support_of(use.written) & self._program.terms.memory & ~decided:
                continue
            active = lanes_of(valuation(use.lanes))
            if len(addresses := set(use.addresses(valuation(use.base))[0, active].tolist())) != 1:
                continue
            if place in flags.writes:
                operation, factor = FLAG_WRITES[flags.writes[place]]
                values = lanes_in(valuation(use.written[-1]))[active].tolist()
                total = values[-1] if operation == "set" else factor * sum(values) if factor else len(values)
                yield place, Signal(addresses.pop(), operation, signed(total, 32))
            elif poll := _poll(addresses.pop(), flags.spins[place], valuation):
                yield place, poll


def _poll(address: int, spin: _Spin, valuation: Valuation) -> Poll | None:
    """What a spin waits for, from whether it ends with its flag just below, at and above what it is compared with."""

    def with_flag(value: int) -> Valuation:
        return valuation.trying({spin.flag: value & DWORD})

    for part in parts_of(spin.condition, spin.flag.support):
        if isinstance(part.compute, OperationResult) and part.compute.operation.difference:
            start = difference(part, with_flag(0))
            compared = start * (start - difference(part, with_flag(1)))
            ends = tuple(with_flag(compared + step)(spin.condition) == spin.leaves for step in (-1, 0, 1))
            if relation := RELATIONS.get(ends):
                return Poll(address, relation[0], compared + relation[1], ())
    return None
