"""Searches for values that turn one branch the other way, and keep earlier branches as they went.

It runs the kernel's own instructions on candidate values, so whatever it finds is a real launch.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from random import Random

import numpy as np

from cusim.emulator.semantics.registers import ALL_LANES, LANES, signed
from cusim.emulator.symbolic.operations import AluOperation, OperationResult
from cusim.emulator.symbolic.terms import Term, Terms, Valuation, Variable, VariableKind, parts_of
from cusim.isa.instruction import SCC

Decision = tuple[Term, int]  # a branch's condition, and the 0 or 1 that it has

_LARGEST_SIZE = 1 << 24  # past this, sizes overflow in ways that no kernel is written for
_USUAL_SIZE = 1 << 16
_LADDER = (1, 2, 3, 0, 4, 5, 7, 8, *(size + odd for size in (16, 64, 128, 256, 1024, 8192, 1 << 20) for odd in (0, 1)))
_FLOATS = (0x3F80_0000, 0xBF80_0000, 0x7F00_0000, 0xFF00_0000, 0x7FC0_0000)  # 1, -1, both extremes, NaN
_VARIABLES_TRIED = 8
_PARTS_READ = 64  # of a condition, from its end, for comparisons and constants
_CANDIDATES_IN_TURN = 9
_QUICK_EVALUATIONS, _EVALUATIONS = 2_000, 20_000  # for one search
_REPAIRS = 2
_TESTS_TURNED = 6
_RANDOM_TRIES = 48


class Decisions:
    """The conditions that a path has met, with their outcomes."""

    def __init__(self, terms: Terms, decisions: Iterable[Decision] = ()) -> None:
        self._terms = terms
        self.outcomes: dict[Term, int] = {}
        self._by_variable: dict[Variable, list[Term]] = defaultdict(list)
        for decision in decisions:
            self.add(*decision)

    def add(self, condition: Term, outcome: int) -> None:
        if condition not in self.outcomes:
            self.outcomes[condition] = outcome
            for variable in self._terms.variables(condition.support):
                self._by_variable[variable].append(condition)

    def on(self, variable: Variable) -> list[Term]:
        return self._by_variable.get(variable, [])

    def broken(self, valuation: Valuation, changed: Iterable[Variable]) -> Decision | None:
        """One that no longer holds once some variables have changed."""
        for condition in chain.from_iterable(reversed(self.on(variable)) for variable in changed):
            if valuation(condition) != self.outcomes[condition]:
                return condition, self.outcomes[condition]
        return None

    def hold(self, valuation: Valuation, changed: Iterable[Variable]) -> bool:
        """The earliest come first, since they take least to evaluate."""
        return all(valuation(each) == self.outcomes[each] for variable in changed for each in self.on(variable))


class Solver:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._obstacles: dict[tuple[Decision, bool], list[set[Decision]]] = defaultdict(list)  # of each failed search
        self._limit = 0  # of evaluations, for the present search

    def solve(
        self, wanted: Decision, decisions: Decisions, valuation: Valuation, *, quickly: bool = False
    ) -> Valuation | None:
        """Values near `valuation` that give `wanted` and keep `decisions`, if any are found."""
        if valuation(wanted[0]) == wanted[1]:
            return valuation
        if wanted[0] in decisions.outcomes:
            return None
        if any(decisions.outcomes.items() >= each for each in self._obstacles[wanted, quickly]):
            return None
        obstacles: set[Decision] = set()
        self._limit = self._terms.evaluations + (_QUICK_EVALUATIONS if quickly else _EVALUATIONS)
        found = self._repair([wanted], decisions, valuation, (), obstacles)
        if not found and not quickly:
            self._limit = self._terms.evaluations + _EVALUATIONS
            tests = [test for test, _ in islice(_tests_in(wanted[0]), _TESTS_TURNED)]
            found = self._by_parts(wanted, tests, decisions, valuation, ()) if len(tests) > 1 else None
        if not found and not obstacles and not quickly:
            found = self._at_random(wanted, decisions, valuation, obstacles)
        if not found:
            self._obstacles[wanted, quickly].append(obstacles)
        return found and found.settled()

    def _repair(
        self,
        wanted: list[Decision],
        decisions: Decisions,
        valuation: Valuation,
        changed: tuple[Variable, ...],
        obstacles: set[Decision],
    ) -> Valuation | None:
        """Change one variable so that the last of `wanted` holds. If that breaks a decision, repair that in turn."""
        near: dict[tuple[Variable, Decision], Valuation] = {}
        variables = islice(self._terms.variables(wanted[-1][0].support), 4 * _VARIABLES_TRIED)
        freest = sorted(variables, key=lambda each: len(decisions.on(each)))[:_VARIABLES_TRIED]
        for variable, value in _usual_first(freest, wanted[-1][0], valuation):
            trial = valuation.trying({variable: value})
            if all(trial(condition) == outcome for condition, outcome in reversed(wanted)):
                if not (broken := decisions.broken(trial, (variable, *changed))):
                    return trial
                obstacles.add(broken)
                near.setdefault((variable, broken), trial)
            if self._terms.evaluations > self._limit:
                return None
        others_first = sorted(near, key=lambda each: each[1][0].support == each[0].support)
        for variable, broken in others_first[: _REPAIRS - len(changed)]:
            trial = near[variable, broken]
            if found := self._repair([*wanted, broken], decisions, trial, (*changed, variable), obstacles):
                return found
        return None

    def _by_parts(
        self,
        wanted: Decision,
        tests: list[Term],
        decisions: Decisions,
        valuation: Valuation,
        changed: tuple[Variable, ...],
    ) -> Valuation | None:
        """For `a == 3 && b == 5` as one branch: turn any choice of its tests, each with a variable of its own."""
        if valuation(wanted[0]) == wanted[1]:
            return valuation
        for at, test in enumerate(tests):
            free = [
                each for each in islice(self._terms.variables(test.support), _VARIABLES_TRIED) if each not in changed
            ]
            for variable, value in _usual_first(free, test, valuation):
                if self._terms.evaluations > self._limit:
                    return None
                trial = valuation.trying({variable: value})
                if trial(test) != valuation(test) and decisions.hold(trial, [variable]):
                    if found := self._by_parts(wanted, tests[at + 1 :], decisions, trial, (*changed, variable)):
                        return found
                    break
        return None

    def _at_random(
        self, wanted: Decision, decisions: Decisions, valuation: Valuation, obstacles: set[Decision]
    ) -> Valuation | None:
        """For a condition that no single variable turns."""
        variables, random = list(self._terms.variables(wanted[0].support)), Random(wanted[0].number)
        for _ in range(_RANDOM_TRIES if len(variables) > 1 else 0):
            trial = valuation.trying({each: random_value(each, random) for each in variables})
            if trial(wanted[0]) == wanted[1]:
                if not (broken := decisions.broken(trial, variables)):
                    return trial
                obstacles.add(broken)
        return None


def _tests_in(condition: Term) -> Iterator[tuple[Term, AluOperation]]:
    """The parts that give SCC or a lane mask, the outermost first."""
    for part in parts_of(condition, condition.support):
        if isinstance(result := part.compute, OperationResult) and (
            result.destination.is_mask or result.destination.register == SCC
        ):
            yield part, result.operation


def is_settled(condition: Term, terms: Terms) -> bool:
    """Whether its comparisons all have sides that move together, as in `n - 1 + 1 != n`. Compilers leave such tests."""
    tests = list(_tests_in(condition))
    variables, random = list(terms.variables(condition.support)), Random(0)
    trials = [
        Valuation(terms, {each: random.getrandbits(bits) % each.limit for each in variables})
        for bits in range(0, 65, 2)
    ]
    return (
        bool(tests)
        and not condition.support & terms.lane_tests
        and all(
            operation.difference and len({difference(part, trial, lane) for trial in trials}) == 1
            for part, operation in tests
            for lane in (0, LANES - 1)
        )
    )


def _usual_first(variables: list[Variable], condition: Term, valuation: Valuation) -> Iterator[tuple[Variable, int]]:
    """Candidates for several variables in turn. Huge and negative numbers make odd launches, and so come last."""
    odd, each = [], [zip(repeat(variable), candidates(variable, [condition], valuation)) for variable in variables]
    while each:
        for count, (variable, value) in enumerate(islice(some := each.pop(0), _CANDIDATES_IN_TURN), 1):
            if value <= _USUAL_SIZE or variable.kind in (VariableKind.POINTER, VariableKind.LANE_TEST):
                yield variable, value
            else:
                odd.append((variable, value))
            each += [some] * (count == _CANDIDATES_IN_TURN)
    yield from sorted(odd, key=lambda candidate: candidate[1] > _LARGEST_SIZE)


def random_value(variable: Variable, random: Random) -> int:
    if variable.kind is VariableKind.LANE_TEST:
        return random.choice((0, ALL_LANES, random.getrandbits(LANES)))
    if variable.kind is VariableKind.POINTER:
        return random.choice((0, variable.default, variable.default))
    return random.randrange(1 << random.randrange(14)) % variable.limit


def candidates(variable: Variable, conditions: Iterable[Term], valuation: Valuation) -> Iterator[int]:
    """Other values of a variable that may turn these conditions, the likeliest first and the negative ones last."""
    now = valuation(variable)
    seen, negative = {now}, []
    for value in _guesses(variable, conditions, valuation):
        if value not in seen and value < variable.limit:
            seen.add(value)
            if value >= 0:
                yield value
            elif variable.limit & variable.limit - 1 == 0 and variable.limit != _LARGEST_SIZE:
                negative.append(value % variable.limit)
    yield from negative


def _guesses(variable: Variable, conditions: Iterable[Term], valuation: Valuation) -> Iterator[int]:
    now = valuation(variable)
    if variable.kind is VariableKind.LANE_TEST:
        random = Random(variable.number)
        yield from (ALL_LANES, 0, *(random.getrandbits(LANES) for _ in range(4)))
        return
    if variable.kind is VariableKind.POINTER:
        yield from (0, *(variable.default + offset for offset in (0, 8, 4, 2, 1)))
        return
    parts = [part for each in conditions for part in islice(parts_of(each, variable.support), _PARTS_READ)]
    operations = [(part, part.compute.operation) for part in parts if isinstance(part.compute, OperationResult)]
    for comparison in islice((part for part, operation in operations if operation.difference), 4):
        for root in _roots(comparison, variable, valuation):
            yield from (root + step for step in (0, 1, -1, 2, -2))
            yield from (rounded for size in (16, 256) for rounded in (root & -size, (root & -size) + size))
    yield from (now + step for step in (1, -1, 2, 3, 4, 8, 16, 32, 64, 128, 256, 512, -16, -64, -256))
    yield from _LADDER
    constants = {each.value for _, operation in operations for each in operation.instruction.operands}
    constants |= {each for part in parts for each in part.inputs if isinstance(each, int)}
    for constant in sorted(each for each in constants if isinstance(each, int) and 0 < each < 1 << 32)[-12:]:
        yield from (constant, now | constant, now & ~constant, constant + 1, constant - 1)
    if any(
        "bitcmp" in operation.instruction.opcode or "bfe" in operation.instruction.opcode for _, operation in operations
    ):
        yield from (now ^ 1 << bit for bit in range(32))
    if any("_cmp" in operation.instruction.opcode and not operation.difference for _, operation in operations):
        yield from (int(np.float32(each).view(np.uint32)) for each in constants if isinstance(each, float))
        yield from _FLOATS
    yield from (-1, -256, 1 << 48)


def _roots(comparison: Term, variable: Variable, valuation: Valuation) -> Iterator[int]:
    """Values at which the sides of a comparison meet, by the secant method. Lanes may each have their own."""
    now = signed(valuation(variable), 32)
    lanes = (0, LANES - 1) if any(isinstance(valuation(each), bytes) for each in comparison.inputs) else (0,)
    for lane in lanes:

        def distance(value: int, lane: int = lane) -> int:
            return difference(comparison, valuation.trying({variable: value % variable.limit}), lane)

        start = distance(now)
        for step in (1 << 14, 1, -1):
            if rise := distance(now + step) - start:
                root, left = now, start
                for _ in range(6):
                    root -= left * step // rise
                    if abs(root) > _LARGEST_SIZE or not (left := distance(root)):
                        break
                if abs(root) <= _LARGEST_SIZE:
                    yield root
                    if not left:
                        yield from _ends_of_step(root, max(abs(step // rise), 1), distance)
                        break


def _ends_of_step(root: int, width: int, distance: Callable[[int], int]) -> Iterator[int]:
    """Where a size is divided, a whole range of it makes the sides meet. Yields both ends of that."""
    for direction in (1, -1) if width > 1 else ():
        end = root
        for power in reversed(range(width.bit_length())):
            end += (direction << power) * (distance(end + (direction << power)) == 0)
        yield end


def difference(comparison: Term, valuation: Valuation, lane: int = 0) -> int:
    """One side of a comparison less the other."""
    assert isinstance(comparison.compute, OperationResult)
    assert comparison.compute.operation.difference
    return comparison.compute.operation.difference(list(map(valuation, comparison.inputs)), lane)
