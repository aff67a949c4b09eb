"""Loads and reads whose registers nothing uses.

The compiler does not know that they are pending, and would hand their registers to another value at once. The kernel
has to hold them until they are filled again, or until the wait that ends the loop.
"""

from collections.abc import Sequence

from cusim.schedule.plan.operations import Load, Operation, Program, Read, Registers, register_uses


class UnusedLoads:
    """`after_body[n]` is the vectors that hold an unused value if the loop ends with K step n of a trip."""

    def __init__(self, program: Program) -> None:
        self._waiting: set[Registers] = set()
        self._overwriting: set[int] = set()
        self._follow(program.prologue)
        ends: list[set[Registers]] = [set() for _ in program.loop]
        for body, end in zip(program.loop * 2, ends * 2, strict=True):
            self._follow(body)
            end |= {Registers(each.array, each.element, 0, 0) for each in self._waiting}
        self.after_body = [sorted(end) for end in ends]

    def overwritten_by(self, fill: Load | Read) -> bool:
        """Whether the registers that `fill` writes may hold an unused value."""
        return id(fill) in self._overwriting

    def _follow(self, operations: Sequence[Operation]) -> None:
        for operation in operations:
            if isinstance(operation, Load | Read):
                if operation.registers in self._waiting:
                    self._overwriting.add(id(operation))
                self._waiting.add(operation.registers)
            elif used := {use.registers[:2] for use in register_uses(operation)}:
                self._waiting -= {filled for filled in self._waiting if filled[:2] in used}
