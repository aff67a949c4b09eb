"""The paths that only an edited kernel needs checked. The checker leaves out a path that a wait makes surely safe."""

from cusim.checker.findings import Insertion
from cusim.isa.instruction import Kind
from cusim.machine.description import Machine
from cusim.optimize.advice.edits import Edits, Subject
from cusim.optimize.advice.kernel import KernelSubject, runs_of
from cusim.optimize.advice.safety import SafetyCheck
from cusim.workload import Workload


class FurtherPaths:
    """Its methods are those of a SafetyCheck. Paths that have shown a fault are the telling ones."""

    def __init__(self, subject: Subject, machine: Machine) -> None:
        self._subject, self._machine = subject, machine
        self._checks: dict[SafetyCheck, Workload] = {}
        self._telling: list[SafetyCheck] = []

    def accepts(self, edits: Edits, *, quickly: bool = False) -> bool:
        subject = self._subject
        eases = any(edit.spot.kind in (Kind.WAIT, Kind.BARRIER) for edit in edits)
        if not (eases and isinstance(subject, KernelSubject)):
            return True
        if not quickly and not self._extend(subject, edits):
            return False
        for check in self._telling if quickly else self._checks:
            if not check.accepts(subject.spliced(self._checks[check], edits), quickly=quickly):
                self._telling += [check] * (check not in self._telling)
                return False
        return True

    def missing_waits(self, edits: Edits) -> list[list[Insertion] | None]:
        subject = self._subject
        if not isinstance(subject, KernelSubject):
            return []
        return [check.missing_waits(subject.spliced(self._checks[check], edits)) for check in self._telling]

    def _extend(self, subject: KernelSubject, edits: Edits) -> bool:
        """False if the search for paths ran out."""
        workload = subject.original.workload
        if not (workload.coverage and workload.coverage.further):
            return True  # its changes are not verified in any case
        if (more := workload.coverage.further(runs_of(workload, edits))) is None:
            return False
        if more.groups:
            self._checks[SafetyCheck(subject.original._replace(workload=more), self._machine)] = more
        return True
