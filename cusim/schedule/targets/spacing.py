"""The wait states that AMD code needs between MFMAs and VALU instructions that depend on each other."""

from collections.abc import Iterable

from cusim.isa.decode import decode
from cusim.isa.hazards import RULES, mfma_waits
from cusim.isa.instruction import LONGEST_NOP
from cusim.isa.register_roles import RegisterRole
from cusim.schedule.plan.operations import Mfma, Operation, Plan, Valu, register_uses

VALU_WRITE_TO_MFMA = next(
    int(rule.wait_states) for rule in RULES if rule[:2] == (RegisterRole.VALU_VGPR_RESULT, RegisterRole.MFMA_SOURCE)
)


def nops(states: int) -> list[str]:
    return [f"s_nop {min(left, LONGEST_NOP) - 1}" for left in range(states, 0, -LONGEST_NOP)]


class Spacing:
    """Follows one wave of an attention plan, operation by operation."""

    def __init__(self, plan: Plan) -> None:
        (m, n, k), target = plan.mfma, plan.machine.target
        sums, factor = f"v[0:{m * n // 64 - 1}]", f"v[32:{32 + m * k // 128 - 1}]"
        self._after_mfma = mfma_waits(
            decode(f"{plan.mfma_opcode} {sums}, {factor}, {factor}, 0", target), target
        ).result
        self._now = 0
        self._readable: dict[tuple[str, int, int], tuple[int, int]] = {}  # from when VALU, and an MFMA, may read it

    def missing(self, operations: Iterable[Operation]) -> int:
        """The wait states that must pass before any of these could run. They are then taken to have passed."""
        missing = 0
        for operation in operations:
            for registers, _, fills in register_uses(operation) if isinstance(operation, Mfma | Valu) else ():
                for word in range(registers.first, registers.first + registers.width) if not fills else ():
                    ready = self._readable.get((registers.array, registers.element, word), (0, 0))
                    missing = max(ready[isinstance(operation, Mfma)] - self._now, missing)
        self._now += missing
        return missing

    def passed(self, operation: Operation, instructions: int) -> None:
        """An operation has run, as at least so many instructions."""
        self._now += instructions
        if isinstance(operation, Mfma):
            array, element, _, width = operation.accumulator
            self._readable |= {(array, element, word): (self._now + self._after_mfma, 0) for word in range(width)}
        elif isinstance(operation, Valu):
            slow = operation.function in ("power_of_2", "inverse_of")
            self._readable[operation.result[:3]] = (self._now + slow, self._now + VALU_WRITE_TO_MFMA)

    def join(self, other: "Spacing") -> None:
        """Another path leads here too."""
        for word, (valu, mfma) in other._readable.items():
            own, shift = self._readable.get(word, (0, 0)), self._now - other._now
            self._readable[word] = max(own[0], valu + shift), max(own[1], mfma + shift)
