"""Traces listed in an index, and the model's three errors on each.

The index is a JSON list in the folder of the archives. An entry with a `loop_line` is scored, and gives `name`, `gpu`,
`waves`, `engine`, and `floor`: whether its fastest iterations repeat.
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from cusim.analysis.difference import difference
from cusim.analysis.iterations import Loop, loop_of
from cusim.engine.simulate import simulate
from cusim.isa.decode import decode
from cusim.machine.description import Machine
from cusim.memory.mix import typical_mix
from cusim.predict.options import Options
from cusim.predict.replay import open_trace, traced_workload
from cusim.timeline import Timeline
from cusim.traces.measured import measured_timeline
from cusim.workload import Mix, Workload

# No numerical fit sees these, so they show whether the parameters carry over to other kernels.
HELD_OUT = ("pingpong-256x128", "pingpong-two-groups", "mxfp4-32x64-3stage", "attention-one-group", "bf16-4wave")
_LOAD = decode("global_load_dword v0, v[0:1], off", "gfx942")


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
        if machine:  # its typical mix may differ
            accesses = (replace(each, mix=_retyped(each.mix, self.machine, machine)) for each in workload.accesses)
            workload = replace(workload, accesses=tuple(accesses))
        return loop(simulate(workload, machine or self.machine, "loaded", skip=False))

    def floor(self) -> tuple[float, float, float]:
        """The measured and predicted 5th percentile with a quiet L2, and the share of cycles that is misplaced."""
        predicted = simulate(self.workload, self.machine, "l2", skip=False)
        real, model = loop(self.measured).p5, loop(predicted).p5
        assert real
        assert model
        return real, model, difference(self.measured, predicted, fastest=True).misplaced


def _retyped(mix: Mix | None, old: Machine, new: Machine) -> Mix | None:
    is_typical = mix and replace(mix, l1_miss=1.0) == typical_mix(_LOAD, old)
    return replace(typical_mix(_LOAD, new), l1_miss=mix.l1_miss) if is_typical else mix


def loop(timeline: Timeline) -> Loop:
    found = loop_of(timeline)
    assert found, f"{timeline.workload.name} has no loop"
    return found


def scored_names(folder: Path) -> list[str]:
    return [entry["name"] for entry in json.loads((folder / "index.json").read_text()) if "loop_line" in entry]


def open_traced(folder: Path, name: str) -> Traced:
    entry = next(entry for entry in json.loads((folder / "index.json").read_text()) if entry["name"] == name)
    options = Options(gpu=entry["gpu"], waves=entry["waves"])
    trace, machine = open_trace(folder / f"{name}.tar.xz", entry["engine"], options)
    workload = traced_workload(trace, machine, options)
    return Traced(name, entry["floor"], machine, workload, measured_timeline(trace, workload, machine))
