"""From walks to the waves and LDS accesses of a Workload.

An access may depend on variables that its path leaves free. Then the path is listed again with other values, until the
access has had each of its few addresses, and each lane active. One with many addresses gets the range of them.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import islice, pairwise, product
from operator import or_
from random import Random

import numpy as np

from cusim.checker.lds_races import TOUCHING_LDS
from cusim.checker.paths.contents import Contents
from cusim.checker.paths.flags import Flags
from cusim.checker.paths.solver import candidates, random_value
from cusim.checker.paths.walk import Edge, SymbolicWalk, WavePath
from cusim.emulator.paths.segments import repeating_runs
from cusim.emulator.semantics.addresses import DROPPED_LDS
from cusim.emulator.semantics.registers import ALL_LANES, Lanes, lanes_of
from cusim.emulator.symbolic.masks import Mask
from cusim.emulator.symbolic.memory import NOT_LDS, SymbolicUse
from cusim.emulator.symbolic.program import SymbolicKernel
from cusim.emulator.symbolic.terms import LANE_DATA, Constant, Term, Valuation, Variable, VariableKind, support_of
from cusim.workload import NO_ACCESS, Access, Poll, Segment, Signal, Wave
from cusim.workload.coverage import BELOW_LDS, Reach, Witness

_FEW = 8  # addresses of one access, each of which is checked
_FEW_TESTS = 4
_MOST_REPEATS = 12  # of one path with other values
_VARIABLES_SAMPLED = 12
_EVALUATIONS_FOR_A_VARIABLE = 10_000
_LANE_DATA_SAMPLES = 5
_NEGATIVE = 1 << 20  # addresses this far below 0 are mistakes. Compilers switch lanes off with more distant ones


def _extent(use: SymbolicUse, seen: Iterable[tuple[Constant, int]]) -> Reach:
    assert use.place
    every = np.concatenate([use.addresses(base)[:, lanes_of(lanes)].ravel() for base, lanes in seen])
    return Reach(int(every.min(initial=DROPPED_LDS)), int(every.max(initial=0)) + use.place.size)


def _by_lane(use: SymbolicUse, seen: Sequence[tuple[Constant, int]]) -> Reach:
    """Lets each lane move as far as any did, in the same steps. That keeps rows or columns of their own apart."""
    assert use.place
    start, stop, _ = whole = _extent(use, seen)
    first, active = use.addresses(seen[0][0]), lanes_of(reduce(or_, (lanes for _, lanes in seen)))
    moves = np.concatenate([(use.addresses(base) - first)[0, active] for base, _ in seen])
    lowest, travel, step = int(moves.min(initial=0)), int(np.ptp(moves)) if len(moves) else 0, int(np.gcd.reduce(moves))
    if max(stop, travel) > DROPPED_LDS or not step or (step <= use.place.size and 2 * travel >= stop - start):
        return whole
    pattern = reduce(or_, ((1 << use.place.size) - 1 << move for move in range(0, travel + 1, step)))
    shifts = set((first[:, active] + lowest - start).ravel().tolist())
    return Reach(start, stop, reduce(or_, (pattern << at if at >= 0 else pattern >> -at for at in shifts)))


class AccessTable:
    """Collects the groups of a covering Workload."""

    def __init__(self, program: SymbolicKernel, flags: Flags) -> None:
        self._program, self._flags, self._contents = program, flags, Contents()
        self.accesses: list[Access] = []
        self.ranges: dict[int, Reach] = {}
        self.ranged_by = 0  # the support of the addresses that have ranges
        self.contents: dict[int, Callable[[], Lanes]] = {}
        self.groups: dict[tuple[tuple[Segment, ...], ...], Witness] = {}
        self._by_arguments: set[int] = set()  # the accesses whose addresses depend on variables
        self._numbers: dict[Hashable, int] = {}
        self._segments: dict[Hashable, Segment] = {}
        self._possible: dict[tuple[Mask, Valuation], int] = {}  # the lanes of masks, for the samples of one walk
        code, terms = program.kernel.code, program.terms
        self._uses_lds = np.array([step.kind in TOUCHING_LDS or step.opcode.startswith("flat_") for step in code], bool)
        self._steps = [np.arange(steps.start, steps.stop, dtype=np.int32) for steps in program.blocks.steps]
        self._data_samples = [Valuation(terms, {}, seed) for seed in range(_LANE_DATA_SAMPLES)]

    def add(self, walk: SymbolicWalk) -> None:
        self._possible.clear()
        terms, uses = self._program.terms, self._program.memory.uses
        numbers = sorted({number for path in walk.paths for number in path.state.uses} - {NOT_LDS})
        support = {number: support_of((uses[number].base, uses[number].lanes)) for number in numbers}
        varying = [
            number for number in numbers if support[number] & ~terms.lane_tests or isinstance(uses[number].base, Term)
        ]
        with_values = [Valuation(terms, walk.valuation.settled().values, seed) for seed in range(_LANE_DATA_SAMPLES)]
        ranges = {number: each for number in varying if (each := self._data_range(number, walk, with_values))}
        unbounded = {number for number, reach in ranges.items() if reach.stop > DROPPED_LDS}
        free = reduce(or_, (support[number] for number in varying if number not in unbounded), 0)
        samples = [walk.valuation, *self._samples(walk, free)]
        for number in varying:
            if number not in unbounded and (extent := self._range(number, samples, ranges.get(number))):
                ranges[number] = extent
        code, blocks = self._program.kernel.code, self._program.blocks
        free_lines = frozenset(code[blocks.steps[fork][-1]].line for path in walk.paths for fork in path.free_forks)
        for valuation in self._distinct([number for number in varying if number not in ranges], samples):
            table = {number: self._access(number, valuation, ranges.get(number)) for number in numbers}
            group = tuple(self._path(*each, table, valuation) for each in self._with_flags(walk, valuation))
            conditions = support_of(walk.decisions.outcomes)
            arguments = self._program.values.arguments(valuation, conditions | free)
            needs_data = bool(unbounded or (conditions | free) & (terms.memory | terms.lane_tests | LANE_DATA))
            if group not in self.groups or self.groups[group].forced:
                self.groups[group] = Witness(arguments, needs_data, bool(walk.forced), free_lines)

    def _samples(self, walk: SymbolicWalk, support: int) -> Iterator[Valuation]:
        """Other values with which the waves take the same path."""
        terms, uses, now, random = self._program.terms, self._program.memory.uses, walk.valuation, Random(0)
        masks = [uses[number].lanes for path in walk.paths for number in set(path.state.uses) - {NOT_LDS}]
        variables = list(islice(terms.variables(support & ~terms.lane_tests), _VARIABLES_SAMPLED))
        for variable in variables:
            tests = [
                mask for mask in dict.fromkeys(masks) if isinstance(mask, Term) and mask.support & variable.support
            ]
            limit = terms.evaluations + _EVALUATIONS_FOR_A_VARIABLE
            for value in candidates(variable, [*tests[:1], *tests[-1:], *walk.decisions.on(variable)[-2:]], now):
                is_plausible = variable.kind is VariableKind.MEMORY or value < variable.limit // 2
                if is_plausible and walk.decisions.hold(trial := now.trying({variable: value}), [variable]):
                    yield trial
                if terms.evaluations > limit:
                    break
        for _ in range(_FEW * (len(variables) > 1)):
            trial = now.trying({variable: random_value(variable, random) for variable in variables})
            if walk.decisions.hold(trial, variables):
                yield trial

    def _choices(self, use: SymbolicUse) -> list[dict[Variable, int]]:
        """Where a few tests of lane data choose between known addresses, each of their outcomes."""
        terms, support = self._program.terms, support_of([use.base])
        tests = list(terms.variables(support & terms.lane_tests))
        if support & LANE_DATA or not 0 < len(tests) <= _FEW_TESTS:
            return []
        return [dict(zip(tests, each, strict=True)) for each in product((ALL_LANES, 0), repeat=len(tests))]

    def _data_range(self, number: int, walk: SymbolicWalk, with_values: Sequence[Valuation]) -> Reach | None:
        """The bytes that an access may touch with any data in its lanes, if its addresses depend on that.

        They may only seem to: where a branch skips an arm that has no lanes, its register keeps some old data in none.
        """
        use, terms = self._program.memory.uses[number], self._program.terms
        support = support_of([use.base])
        if not use.place or not support & (LANE_DATA | terms.lane_tests) or self._choices(use):
            return None
        samples = self._data_samples if support == LANE_DATA else with_values
        if (extent := _extent(use, self._seen(use, samples[-1:]))).stop > DROPPED_LDS:
            return extent
        tests = list(terms.variables(support & terms.lane_tests))
        changed = [tests, *([test] for test in tests[:_FEW_TESTS])] if tests else []
        trials = (walk.valuation.trying(dict.fromkeys(some, lanes)) for some in changed for lanes in (0, ALL_LANES))
        seen = self._seen(use, [*samples, *(each for each in trials if walk.decisions.hold(each, tests))])
        return _by_lane(use, seen) if len({base for base, _ in seen}) > 1 else None

    def _range(self, number: int, samples: Sequence[Valuation], by_data: Reach | None) -> Reach | None:
        """The bytes that an access may touch, unless it has few addresses."""
        use, terms = self._program.memory.uses[number], self._program.terms
        if not use.place or not support_of([use.base]) & ~(LANE_DATA | terms.lane_tests):
            return by_data
        support = support_of((use.base, use.lanes))
        others = [each for each in samples[1:] if each.changed & support]
        if by_data:
            start, stop, _ = _extent(use, self._seen(use, [samples[0], *others[:: len(others) // _FEW + 1]]))
            return Reach(min(start, by_data.start), max(stop, by_data.stop))
        seen = self._seen(use, [samples[0], *others])
        return _extent(use, seen) if len({base for base, _ in seen}) > _FEW else None

    def _seen(self, use: SymbolicUse, samples: Sequence[Valuation]) -> list[tuple[Constant, int]]:
        """The bases and lanes that an access has in these samples."""
        return list(dict.fromkeys((each(use.base), self._lanes(use.lanes, each)) for each in samples))

    def _lanes(self, mask: Mask, valuation: Valuation) -> int:
        key = mask, valuation.deciding(mask)
        if key not in self._possible:
            self._possible[key] = self._program.masks.possible(*key)
        return self._possible[key]

    def _distinct(self, numbers: Sequence[int], samples: Sequence[Valuation]) -> Iterator[Valuation]:
        """The first sample, and the others that show most that is new."""
        uses = self._program.memory.uses
        yield samples[0]
        if not numbers:
            return
        shown = [
            [(each(uses[number].base), self._lanes(uses[number].lanes, each)) for number in numbers] for each in samples
        ]
        lanes_seen: dict[Hashable, int] = {}
        patterns: set[tuple[bool, ...]] = set()

        def news(at: int) -> int:
            pairs = zip(numbers, shown[at], strict=True)
            lanes = sum((lanes & ~lanes_seen.get((number, base), 0)).bit_count() for number, (base, lanes) in pairs)
            return lanes + (tuple(not lanes for _, lanes in shown[at]) not in patterns)

        best = 0
        for _ in range(_MOST_REPEATS):
            patterns.add(tuple(not lanes for _, lanes in shown[best]))
            for number, (base, lanes) in zip(numbers, shown[best], strict=True):
                lanes_seen[number, base] = lanes_seen.get((number, base), 0) | lanes
            if not news(best := max(range(len(samples)), key=news)):
                return
            yield samples[best]

    def _access(self, number: int, valuation: Valuation, extent: Reach | None) -> int:
        use = self._program.memory.uses[number]
        if not use.place:
            return NO_ACCESS
        lanes, choices = self._lanes(use.lanes, valuation), self._choices(use)
        bases = tuple(dict.fromkeys(valuation.trying(each)(use.base) for each in choices)) or (valuation(use.base),)
        if (key := (number, bases, lanes, extent)) not in self._numbers:
            addresses = np.concatenate([use.addresses(base) for base in bases])
            below = addresses >= (1 << 32) - _NEGATIVE
            reached = ((addresses < DROPPED_LDS) | below) & lanes_of(lanes)
            lds = np.where(reached, np.where(below, addresses - (1 << 32) + BELOW_LDS, addresses), -1).astype(np.int32)
            self._numbers[key] = len(self.accesses)
            if lanes and support_of([use.base]) & ~(LANE_DATA | self._program.terms.lane_tests):
                self._by_arguments.add(len(self.accesses))
            if extent:
                self.ranges[len(self.accesses)] = extent
                self.ranged_by |= support_of([use.base])
            if use.written and len(bases) == 1:
                self.contents[len(self.accesses)] = partial(self._contents.of_write, use)
            self.accesses.append(Access(lds, use.place.size))
        return self._numbers[key]

    def _with_flags(self, walk: SymbolicWalk, valuation: Valuation) -> list[tuple[WavePath, dict[int, Signal | Poll]]]:
        """A write that nobody waits for is no signal."""
        decided = support_of(walk.decisions.outcomes)
        flags = [dict(self._flags.of_wave(path.state, path.flags, valuation, decided)) for path in walk.paths]
        polled = {flag.address for each in flags for flag in each.values() if isinstance(flag, Poll)}
        kept = [{place: flag for place, flag in each.items() if flag.address in polled} for each in flags]
        return list(zip(walk.paths, kept, strict=True))

    def _flagged(self, number: int, flag: Signal | Poll) -> int:
        if (number, flag) not in self._numbers:
            self._numbers[number, flag], plain = len(self.accesses), self.accesses[number]
            signal, poll = (flag, None) if isinstance(flag, Signal) else (None, flag)
            self.accesses.append(Access(plain.lds, plain.size, signal=signal, poll=poll))
        return self._numbers[number, flag]

    def _path(
        self, path: WavePath, flags: dict[int, Signal | Poll], table: dict[int, int], valuation: Valuation
    ) -> tuple[Segment, ...]:
        """With its loops folded."""
        numbers = [self._elsewhere() if use == NOT_LDS else table[use] for use in path.state.uses]
        for place, flag in flags.items():
            numbers[place] = self._flagged(numbers[place], flag)
        ends = pairwise([(0, 0), *path.legs])
        legs = [(tuple(path.blocks[start[0] : end[0]]), tuple(numbers[start[1] : end[1]])) for start, end in ends]
        runs = repeating_runs(legs, [()] * len(legs))
        return tuple(self._segment(tuple(legs[first : first + period]), repeats) for first, period, repeats in runs)

    def _elsewhere(self) -> int:
        """The access of a flat instruction that touches no LDS."""
        if NOT_LDS not in self._numbers:
            self._numbers[NOT_LDS] = len(self.accesses)
            self.accesses.append(Access(np.full((1, 1), -1, np.int32), 1))
        return self._numbers[NOT_LDS]

    def _segment(self, legs: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...], repeats: int) -> Segment:
        if (legs, repeats) not in self._segments:
            steps = np.concatenate([self._steps[block] for blocks, _ in legs for block in blocks])
            accesses = np.full_like(steps, NO_ACCESS)
            accesses[self._uses_lds[steps]] = [number for _, numbers in legs for number in numbers]
            self._segments[legs, repeats] = Segment(steps, accesses, repeats)
        return self._segments[legs, repeats]

    def add_edge(self, edge: Edge) -> None:
        """A group of one wave that only takes a branch, so that the control flow of the groups has it."""
        blocks, fork = self._program.blocks, self._program.forks[edge[0]]
        steps = np.array([blocks.steps[edge[0]][-1], *blocks.steps[fork.targets[edge[1]]][:1]], np.int32)
        self.groups[((Segment(steps, np.full_like(steps, NO_ACCESS)),),)] = Witness({})

    def span(self, number: int) -> tuple[int, int]:
        """The bytes from and below which an access lies, on paths that are yet to be walked too."""
        if number in self._by_arguments:
            return 0, 1 << 30
        if number in self.ranges:
            return self.ranges[number][:2]
        access = self.accesses[number]
        assert access.lds is not None
        active = access.lds[access.lds >= 0]
        return (int(active.min()), int(active.max()) + access.size) if len(active) else (1 << 30, 0)

    def waves(self) -> tuple[tuple[Wave, ...], ...]:
        return tuple(tuple(map(Wave, group)) for group in self.groups)
