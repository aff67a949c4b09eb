"""Traces listed in an index, and the model's three errors on each.

The index is a JSON list in the folder of the archives. An entry with a `loop_line` is scored, and gives `name`, `gpu`,
`waves`, `engine`, and `floor`: whether its fastest iterations repeat.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from cusim.analysis.difference import difference
from cusim.analysis.iterations import Loop, loop_of
from cusim.emulator.paths.traced import with_addresses
from cusim.engine.simulate import simulate
from cusim.machine.description import Machine
from cusim.machine.load import load_machine
from cusim.timeline import Timeline
from cusim.traces.measured import measured_timeline
from cusim.traces.paths import trace_workload
from cusim.traces.read import read_trace
from cusim.workload import Workload

# No numerical fit sees these, so they show whether the parameters carry over to other kernels.
HELD_OUT = ("pingpong-256x128", "pingpong-two-groups", "mxfp4-32x64-3stage", "attention-one-group", "bf16-4wave")


@dataclass(frozen=True)
class Traced:
    name: str
    has_floor: bool
    machine: Machine
    workload: Workload
    measured: Timeline

    def loaded(self, machine: Machine | None = None, groups: int | None = None) -> Loop:
        """The predicted loop with the whole chip busy, from the first `groups` workgroups."""
        workload = replace(self.workload, groups=self.workload.groups[:groups])
        return loop(simulate(workload, machine or self.machine, "loaded", skip=False))

    def floor(self) -> tuple[float, float, float]:
        """The measured and predicted 5th percentile with a quiet L2, and the share of cycles that is misplaced."""
        predicted = simulate(self.workload, self.machine, "l2", skip=False)
        real, model = loop(self.measured).p5, loop(predicted).p5
        assert real
        assert model
        return real, model, difference(self.measured, predicted, fastest=True).misplaced


def loop(timeline: Timeline) -> Loop:
    found = loop_of(timeline)
    assert found, f"{timeline.workload.name} has no loop"
    return found


def scored_names(folder: Path) -> list[str]:
    return [entry["name"] for entry in json.loads((folder / "index.json").read_text()) if "loop_line" in entry]


def open_traced(folder: Path, name: str) -> Traced:
    entry = next(entry for entry in json.loads((folder / "index.json").read_text()) if entry["name"] == name)
    machine = load_machine(entry["gpu"])
    trace = read_trace(folder / f"{name}.tar.xz", engine=entry["engine"])
    workload = with_addresses(trace_workload(trace, machine, waves=entry["waves"]), machine)
    return Traced(name, entry["floor"], machine, workload, measured_timeline(trace, workload, machine))
