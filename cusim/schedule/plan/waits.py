"""Wait counts, derived from the tiles that a wait names."""

from bisect import bisect_left
from collections.abc import Iterator

from cusim.isa.waitcnt import FIELD_LIMITS, LGKM, VM
from cusim.machine.description import Machine
from cusim.schedule.parse.steps import Name
from cusim.schedule.plan.operations import (
    Await,
    Commit,
    Fetch,
    Load,
    Mfma,
    Operation,
    Origin,
    RaiseFlag,
    Read,
    Registers,
    Store,
    Valu,
    Wait,
    Write,
    register_uses,
)
from cusim.schedule.targets.target import target_of

GROUPS = 2  # after VM and LGKM
Counts = list[int | None]  # by VM, LGKM and GROUPS


class NamedWait(Operation):
    """A wait as the scenario gives it, before its counts are known."""

    names: tuple[Name, ...]
    vmcnt: int | None
    lgkmcnt: int | None


class Counters:
    """Follows one wave's accesses, which complete in order on each counter, and finds the loosest safe waits.

    One wait instruction serves every trip of the loop, so it takes the lowest count that any trip needs.
    """

    def __init__(self, machine: Machine, auto_wait: bool) -> None:
        self.target = target_of(machine)
        self.auto_wait = auto_wait and self.target.register_waits
        self.loosest = (machine.memory.counter_limit - 1, FIELD_LIMITS["lgkmcnt"] - 1)  # the limit itself means no wait
        self.issued = [0, 0]
        self.done = [0, 0]
        self.commits: list[int] = []  # the number of loads issued at each commit
        self.tiles: dict[tuple[str, int, int], dict[tuple[int, int | None], int]] = {}  # -> (counter, slice) -> access
        self.vectors: dict[tuple[str, int], dict[int, tuple[int, int]]] = {}  # -> register -> (counter, access)
        self.counts: dict[int, Counts] = {}  # by the id of the operation that waits
        self.met: set[tuple[Origin, Name]] = set()  # the names that stood for some access

    def follow(self, operations: list[Operation], t: int) -> None:
        """Go through a section in K step `t`."""
        for operation in operations:
            if isinstance(operation, Mfma | Valu):
                if self.auto_wait:
                    self._use(operation, *(use.registers for use in register_uses(operation)))
            elif isinstance(operation, NamedWait):
                self._need(operation, t)
            elif isinstance(operation, Fetch | Load | Write | Read):
                self._access(operation, t)
            elif isinstance(operation, Commit):
                self.commits.append(self.issued[VM])
            elif isinstance(operation, Store | RaiseFlag):
                self.issued[VM if isinstance(operation, Store) else LGKM] += 1
            elif isinstance(operation, Await):
                self.done[LGKM] = self.issued[LGKM]

    def resolved(self, operations: list[Operation]) -> Iterator[Operation]:
        """A section with its waits in place. A wait for what earlier waits have covered is left out."""
        for operation in operations:
            if counts := self.counts.get(id(operation)):
                yield Wait(operation.origin, *counts)
            if not isinstance(operation, NamedWait):
                yield operation

    def _access(self, operation: Fetch | Load | Write | Read, t: int) -> None:
        if isinstance(operation, Write) and self.auto_wait:
            self._use(operation, operation.registers)
        counter = VM if isinstance(operation, Fetch | Load) else LGKM
        self.issued[counter] += isinstance(operation, Fetch) or self.target.register_waits
        buffer, part, ahead = operation.tile
        accesses = self.tiles.setdefault((buffer, part, t + ahead), {})
        if isinstance(operation, Fetch) or self.target.register_waits:
            accesses[counter, operation.k_slice if isinstance(operation, Read | Load) else None] = self.issued[counter]
        if self.auto_wait and isinstance(operation, Load | Read):
            array, element, first, _ = operation.registers
            self.vectors.setdefault((array, element), {})[first] = (counter, self.issued[counter])

    def _use(self, operation: Operation, *operands: Registers) -> None:
        for operand in operands:
            for counter, access in self.vectors.get(operand[:2], {}).values():
                self._cover(operation, counter, access)

    def _need(self, need: NamedWait, t: int) -> None:
        literal = (need.vmcnt, need.lgkmcnt)
        for name in need.names:
            accesses = self.tiles.get((name.buffer, name.part or 0, t + name.ahead))
            if accesses is not None:
                self.met.add((need.origin, name))
            for (counter, k_slice), access in (accesses or {}).items():
                if literal[counter] is None and (k_slice is None or name.k_slice in (None, k_slice)):
                    self._cover(need, counter, access)
        for counter, count in enumerate(literal):
            if count is not None and (self.target.register_waits or counter == VM):
                self._wait(need, counter, count)

    def _cover(self, operation: Operation, counter: int, access: int) -> None:
        if access > self.done[counter]:
            self._wait(operation, counter, min(self.issued[counter] - access, self.loosest[counter]))

    def _wait(self, operation: Operation, counter: int, count: int) -> None:
        counts = self.counts.setdefault(id(operation), [None, None, None])
        found = {counter: count}
        if self.target.fetch_groups:
            needed = self.issued[VM] - found[VM]
            group = bisect_left(self.commits, needed) if needed > 0 else -1
            found[GROUPS] = max(len(self.commits) - 1 - group, 0)
            if 0 <= group < len(self.commits):
                found[VM] = self.issued[VM] - self.commits[group]
        self.done[counter] = max(self.done[counter], self.issued[counter] - found[counter])
        for key, value in found.items():
            earlier = counts[key]
            counts[key] = value if earlier is None else min(earlier, value)
