"""Published measurements of whole kernels, each with the scenario that stands for it."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from cusim.engine.simulate import fill_unit, simulate
from cusim.machine.load import load_machine
from cusim.predict.chip import ChipEstimate, Demand, demand_of, estimate
from cusim.predict.options import Options
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.plan.resolve import plan

TOLERANCE = 0.1


@dataclass(frozen=True)
class Case:
    """`use` is "fit" if parameters are fitted to it, "target" if it should be within TOLERANCE, or "other"."""

    id: str
    use: str
    gpu: str
    dtype: str
    scenario: str  # empty where only the clock is of use
    settings: str
    tflops: float
    clock_mhz: float | None
    l2_hit: float | None
    llc_hit: float | None

    def demand(self) -> Demand:
        return _demand(self.scenario, self.gpu, self.settings)

    def predict(self) -> ChipEstimate:
        """What `cusim run` estimates, given the hit rates where they are published and never the clock."""
        return estimate(self.demand(), load_machine(self.gpu).chip, Options(l2_hit=self.l2_hit, llc_hit=self.llc_hit))


def published() -> list[Case]:
    def optional(text: str, per: int = 1) -> float | None:
        return float(text) / per if text else None

    with Path(__file__).with_name("published.csv").open(newline="") as file:
        return [
            Case(
                *(row[key] for key in ("id", "use", "gpu", "dtype", "scenario", "settings")),
                float(row["tflops"]),
                optional(row["clock_mhz"]),
                optional(row["l2_hit_percent"], 100),
                optional(row["llc_hit_percent"], 100),
            )
            for row in csv.DictReader(file)
        ]


@cache
def _demand(scenario: str, gpu: str, settings: str) -> Demand:
    machine = load_machine(gpu)
    overrides = dict(setting.split("=") for setting in settings.split())
    workload = fill_unit(lower(plan(load_scenario(scenario, overrides), machine)), machine)
    demand = demand_of(simulate(workload, machine))
    assert demand
    return demand
