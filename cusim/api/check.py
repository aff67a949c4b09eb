"""Checking a schedule or kernel for races and missing waits."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from cusim.api.display import Displayed
from cusim.checker.findings import Verdict
from cusim.machine.description import Machine
from cusim.predict.inputs import check_input
from cusim.predict.options import Arguments, InputPath, Options, Predictable, Settings
from cusim.report.findings import finding_dict, verdict_blocks
from cusim.report.tables import Block
from cusim.workload import Workload


class Check(Displayed):
    """What `check` found."""

    def __init__(self, verdict: Verdict, workload: Workload, machine: Machine) -> None:
        self._verdict = verdict
        self._workload = workload
        self._gpu = machine.name

    @property
    def findings(self) -> list[dict[str, Any]]:
        """The findings that are not waived, as in the JSON. What could not be checked is among them."""
        return [finding_dict(finding, self._workload) for finding in self._verdict.findings]

    @property
    def clean(self) -> bool:
        """Whether everything was checked and nothing was found, waived or not."""
        return self._verdict.clean

    def blocks(self) -> Sequence[Block]:
        return verdict_blocks(self._verdict, self._workload, self._gpu)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self._workload.name,
            "gpu": self._gpu,
            "clean": self.clean,
            "findings": self.findings,
            "waived": [finding_dict(finding, self._workload) for finding in self._verdict.waived],
            "harmless": [finding_dict(finding, self._workload) for finding in self._verdict.harmless],
            "assumptions": [*self._workload.assumptions, *self._verdict.notes],
        }


def check(
    source: Predictable,
    *,
    gpu: InputPath | None = None,
    waves: int | None = None,
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
    waive: Iterable[str | int] | str = (),
) -> Check:
    """Find LDS races, missing waits and unmatched barriers in a scenario, an assembly file or a code object.

    The verdict comes from ordering alone, so it holds at any timing. Each of `waive` is TYPE, LINE or TYPE:LINE.
    """
    options = Options(
        gpu=gpu, waves=waves, settings=settings, kernel=kernel, args=args, lds=lds, unknown_cost=unknown_cost
    )
    verdict, workload, machine = check_input(source, options, waive)
    return Check(verdict, replace(workload, coverage=None), machine)  # that holds on to the whole search
