"""Expressions of a launch's open values, and their evaluation.

Equal expressions are one object, so two waves or two branches that compute the same thing hold the same term.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from cusim.emulator.semantics.registers import LANES, Lanes

Constant = int | bytes  # one number, which a vector register has in all lanes; or the dwords of 64 lanes
LANE_DATA = 1  # the bit of Term.support that all data shares which differs from lane to lane


class VariableKind(Enum):
    """Where a variable's value comes from."""

    ARGUMENT = auto()  # a number that --arg can give, the workgroup's id and the grid included
    POINTER = auto()
    MEMORY = auto()  # one number for the whole wave, from memory or from a register that nothing has set
    LANE_TEST = auto()  # the lanes in which a comparison of lane data holds


class Term:
    """`compute` of `inputs`. With no `compute` it is a Variable, or else lane data."""

    __slots__ = ("compute", "inputs", "number", "support")

    def __init__(self, number: int, compute: Callable[..., Constant] | None, inputs: tuple[Any, ...], support: int):
        self.number = number  # later terms have higher numbers
        self.compute = compute
        self.inputs = inputs
        self.support = support  # a bit for each variable that it depends on


class Variable(Term):
    """A value from 0 to below `limit`, which the search for paths may choose."""

    __slots__ = ("default", "kind", "limit")

    def __init__(self, number: int, bit: int, kind: VariableKind, default: int, limit: int) -> None:
        super().__init__(number, None, (), bit)
        self.kind, self.default, self.limit = kind, default, limit


Value = Constant | Term


class Terms:
    """Makes each term once."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}
        self._variables: list[Variable] = []
        self.lane_tests = 0  # the support bits of all variables from VariableKind.LANE_TEST
        self.memory = 0  # and from VariableKind.MEMORY
        self.evaluations = 0  # of terms so far, as a measure of work

    def call(self, compute: Callable[..., Constant], *inputs: Value) -> Value:
        """The term for `compute(*inputs)`, or the result itself if all are constants."""
        support = support_of(inputs)
        return self.term(compute, inputs, support) if support else compute(*inputs)

    def term(self, compute: Callable[..., Constant], inputs: tuple[Value, ...], support: int) -> Term:
        term: Term | None = self._made.get((compute, inputs))
        if term is None:
            term = self._made[compute, inputs] = Term(len(self._made), compute, inputs, support)
        return term

    def variable(self, key: Hashable, kind: VariableKind, default: int, limit: int = 1 << 32) -> Variable:
        variable: Variable | None = self._made.get(key)
        if variable is None:
            variable = self._made[key] = Variable(len(self._made), 2 << len(self._variables), kind, default, limit)
            self._variables.append(variable)
            self.lane_tests |= variable.support * (kind is VariableKind.LANE_TEST)
            self.memory |= variable.support * (kind is VariableKind.MEMORY)
        return variable

    def lane_data(self, key: Hashable, *identity: object) -> Term:
        """Data that may differ in every lane. `identity` is kept as its inputs."""
        term: Term | None = self._made.get(key)
        if term is None:
            term = self._made[key] = Term(len(self._made), None, identity, LANE_DATA)
        return term

    def variables(self, support: int) -> Iterator[Variable]:
        """The latest first."""
        while support > LANE_DATA:
            variable = self._variables[support.bit_length() - 2]
            support ^= variable.support
            yield variable


class Valuation:
    """A value for every variable. Lane data is all zeros for `seed` 0, all ones for 1, and otherwise random."""

    def __init__(self, terms: Terms, values: Mapping[Variable, int], seed: int = 2) -> None:
        self.terms, self.values, self.seed = terms, values, seed
        self._results: dict[Term, Constant] = {}
        self._base: Valuation | None = None  # which agrees on all terms that do not depend on `changed`
        self.changed = 0  # the support of the variables in which it differs from that

    def trying(self, changes: Mapping[Variable, int]) -> "Valuation":
        """With some variables changed. It is quick to make, and borrows this one's results."""
        trial = Valuation(self.terms, changes, self.seed)
        trial._base, trial.changed = self, support_of(changes)
        return trial

    def deciding(self, value: Value) -> "Valuation":
        """The one that this borrows from, if they agree on a value; otherwise this one."""
        return self._base if self._base and not support_of([value]) & self.changed else self

    def settled(self) -> "Valuation":
        """The same values, borrowing nothing."""
        if self._base is None:
            return self
        return Valuation(self.terms, {**self._base.settled().values, **self.values}, self.seed)

    def __call__(self, value: Value) -> Any:
        if not isinstance(value, Term):
            return value
        results, base, changed, stack = self._results, self._base, self.changed, [value]
        if value in results:
            return results[value]
        if base and not value.support & changed:
            return base(value)
        while stack:
            term = stack[-1]
            if term.compute is None:
                results[stack.pop()] = self._leaf(term)
                continue
            inputs = []
            for each in term.inputs:
                if not isinstance(each, Term):
                    inputs.append(each)
                elif each in results:
                    inputs.append(results[each])
                elif base and not each.support & changed:
                    inputs.append(base(each))
                else:
                    stack.append(each)
                    break
            else:
                self.terms.evaluations += 1
                results[stack.pop()] = term.compute(*inputs)
        return results[value]

    def _leaf(self, term: Term) -> Constant:
        if isinstance(term, Variable):
            return self.values.get(term, term.default)
        return self.seed * 0xFFFF_FFFF if self.seed < 2 else random_lanes(term.number, self.seed)


class Fingerprints(Valuation):
    """Gives each number its own odd value, so that terms that evaluate alike almost surely mean the same."""

    def _leaf(self, term: Term) -> Constant:
        if isinstance(term, Variable) and term.kind is not VariableKind.POINTER:
            return (hash((term.number, 1)) % 0xF_FFFF | 1) % term.limit
        return super()._leaf(term)


def support_of(values: Iterable[Value]) -> int:
    support = 0
    for value in values:
        if isinstance(value, Term):
            support |= value.support
    return support


def parts_of(term: Term, support: int) -> Iterator[Term]:
    """The terms within one that depend on any of `support`, the outermost first."""
    queue, seen = [term], {term}
    for each in queue:
        yield each
        for part in each.inputs if each.compute else ():
            if isinstance(part, Term) and part.support & support and part not in seen:
                seen.add(part)
                queue.append(part)


def lanes_in(constant: Constant) -> Lanes:
    return np.full(LANES, constant, np.uint32) if isinstance(constant, int) else np.frombuffer(constant, np.uint32)


def as_constant(lanes: Lanes) -> Constant:
    data = lanes.tobytes()
    return int.from_bytes(data[:4], "little") if data[4:] == data[:-4] else data


def random_lanes(*seeds: int) -> bytes:
    return np.random.default_rng(seeds).bytes(4 * LANES)
