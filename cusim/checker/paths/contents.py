"""A number for the value that each lane writes to LDS, equal for two lanes only if their values surely are."""

from functools import reduce

import numpy as np

from cusim.emulator.semantics.registers import LANE, LANES, Lanes, lanes_of
from cusim.emulator.symbolic.masks import by_lane
from cusim.emulator.symbolic.memory import SymbolicUse
from cusim.emulator.symbolic.operations import OperationResult
from cusim.emulator.symbolic.terms import Term, Value, Variable, lanes_in

_ODD = np.uint64(0x9E37_79B9_7F4A_7C15)


def _mixed(first: Lanes, second: Lanes) -> Lanes:
    product = (first ^ first >> np.uint64(29)) * _ODD + second
    mixed: Lanes = (product ^ product >> np.uint64(32)) * _ODD
    return mixed


def _everywhere(thing: object) -> Lanes:
    return np.full(LANES, hash(thing) & (1 << 64) - 1, np.uint64)


class Contents:
    """Hashes how a value was computed, lane by lane, down to constants, variables and the addresses of loads."""

    def __init__(self) -> None:
        self._hashes: dict[Term, Lanes] = {}

    def of_write(self, use: SymbolicUse) -> Lanes:
        """In the shape of its addresses."""
        assert use.place
        half, *dwords = map(self._of, use.written)
        each = len(dwords) // len(use.place.offsets)
        return np.array([reduce(_mixed, dwords[at : at + each], half) for at in range(0, len(dwords), each)])

    def _of(self, value: Value) -> Lanes:
        if not isinstance(value, Term):
            return lanes_in(value).astype(np.uint64) if isinstance(value, bytes) else np.full(LANES, value, np.uint64)
        stack = [value]
        while stack:
            if missing := [each for each in stack[-1].inputs if isinstance(each, Term) and each not in self._hashes]:
                stack += missing
            elif (term := stack.pop()) not in self._hashes:
                self._hashes[term] = self._hash(term)
        return self._hashes[value]

    def _hash(self, term: Term) -> Lanes:
        if isinstance(term, Variable):
            return _everywhere((term.number, "variable"))
        if (
            term.compute is None
            and isinstance(term.inputs[-1:] and term.inputs[-1], bytes)
            and len(term.inputs[-1]) == 8 * LANES
        ):
            return _mixed(_everywhere(term.inputs[:-1]), np.frombuffer(term.inputs[-1], np.uint64))
        if term.compute is None:
            parts = [self._of(each).tobytes() if isinstance(each, Term) else each for each in term.inputs]
            return _mixed(_everywhere((*parts,) or term.number), LANE.astype(np.uint64))
        inputs = [self._of(each) for each in term.inputs]
        if term.compute is by_lane and isinstance(term.inputs[0], int):
            return np.where(lanes_of(term.inputs[0]), *inputs[1:])
        if term.compute is by_lane or (
            isinstance(term.compute, OperationResult) and not term.compute.operation.is_lanewise
        ):
            return _mixed(_everywhere((term.compute, *(each.tobytes() for each in inputs))), LANE.astype(np.uint64))
        return reduce(_mixed, inputs, _everywhere(term.compute))
