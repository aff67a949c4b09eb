"""Fit the typical mix, spread and queueing to the mean and the tail of the iteration times in one GPU's traces.

    python -m benchmarks.fit_memory TRACES mi325x

It prints the values for the machine file. The traces in `HELD_OUT` take no part.
"""

import argparse
import math
from pathlib import Path
from statistics import fmean

from benchmarks.traced import HELD_OUT, Traced, loop, open_traced, scored_names
from cusim.machine.load import load_machine, parameters, with_values

SOURCE = "benchmarks/fit_memory.py"  # the parameters that give this as their source are the ones fitted
TAIL_WEIGHT = 0.25  # means alone do not tell a spread from a latency
STEPS = (1.25, 1.1)
INSTRUCTIONS = 150_000  # to simulate of each trace, or else as many workgroups as are resident at once


def errors(traces: list[Traced], values: dict[str, float]) -> list[tuple[float, float]]:
    """For each trace, the error in the mean and in the 95th percentile."""
    found = []
    for traced in traces:
        workload = traced.workload
        resident = len({wave.place for wave in workload.waves()}) // len(workload.groups[0])
        groups = max(resident, INSTRUCTIONS // sum(wave.length for wave in workload.groups[0]))
        predicted = traced.loaded(with_values(traced.machine, values), groups)
        real = loop(traced.measured)
        mean = predicted.cycles_per_iteration / real.cycles_per_iteration - 1
        found.append((mean, (predicted.p95 or 0) / (real.p95 or 1) - 1))
    return found


def fit(traces: list[Traced], values: dict[str, float]) -> dict[str, float]:
    """Coordinate descent on the mean squared error, in steps that shrink."""

    def cost(trial: dict[str, float]) -> float:
        if max(trial["chip.late_hits"], trial["chip.llc_hit"]) > 1:
            return math.inf
        if trial["memory.loaded_spread"] > traces[0].machine.memory.hbm_spread:
            return math.inf  # a cache is no more erratic than HBM
        found = errors(traces, trial)
        print(trial, " ".join(f"{mean:+.0%}/{tail:+.0%}" for mean, tail in found), flush=True)
        return fmean(mean**2 + TAIL_WEIGHT * tail**2 for mean, tail in found)

    best = cost(values)
    for step in STEPS:
        for name in values:
            for factor in (step, 1 / step):
                start = best
                while True:
                    value = values[name] * factor
                    trial = values | {name: round(value) if isinstance(values[name], int) else round(value, 2)}
                    if (tried := cost(trial)) >= 0.98 * best:
                        break
                    values, best = trial, tried
                if best < start:
                    break
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", type=Path, help="a folder of trace archives with an index.json")
    parser.add_argument("gpu")
    args = parser.parse_args()
    machine = load_machine(args.gpu)
    opened = (open_traced(args.traces, name) for name in scored_names(args.traces) if name not in HELD_OUT)
    traces = [traced for traced in opened if traced.machine.target == machine.target]
    # A loop whose iterations never vary was not recorded on a busy chip.
    traces = [traced for traced in traces if loop(traced.measured).deviation]
    fitted = [name for name, note in machine.provenance.items() if note.basis == "fitted" and note.source == SOURCE]
    print("Fitting to", ", ".join(traced.name for traced in traces))
    for name, value in fit(traces, {name: parameters(machine)[name] for name in fitted}).items():
        print(f"{name} = {value}")


if __name__ == "__main__":
    main()
