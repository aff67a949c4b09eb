"""Fit the clock and the cache behaviour to the published rows marked "fit", and write them into the machine files.

Run it after any change to the engine's loaded memory: python -m benchmarks.chip.fit
"""

import dataclasses
import math
import re
from functools import cache, partial
from statistics import geometric_mean, linear_regression, mean

import numpy as np
from msgspec.structs import replace
from scipy.optimize import least_squares

from benchmarks.chip.cases import Case, published
from cusim.files import write_text
from cusim.machine.load import load_machine, machine_file
from cusim.predict.chip import Demand, estimate
from cusim.predict.options import Options

# From AMD's CDNA3 and CDNA4 white papers.
WATTS = {"mi300x": 750, "mi325x": 1000, "mi350x": 1000, "mi355x": 1400}
F16_FLOPS_PER_CYCLE = {"gfx942": 2048, "gfx950": 4096}  # for one unit; fp8 has twice as many

LATENCY_STEP = 250  # cycles
FAMILY = "mi300x"  # the other AMD files inherit from it


def utilization(case: Case) -> float:
    """The share of the matrix peak that a row reached at its own clock."""
    machine = load_machine(case.gpu)
    flops = F16_FLOPS_PER_CYCLE[machine.target] * (2 if case.dtype == "fp8" else 1)
    return case.tflops * 1e6 / (machine.chip.units * flops * case.clock_mhz)


def fit_clocks(cases: list[Case]) -> tuple[float, dict[str, dict[str, float]]]:
    """The exponent of `clock ~ (watts / utilization) ** exponent`, and each GPU's clocks at full utilization."""
    by_type = {dtype: {c.gpu: c for c in cases if c.dtype == dtype} for dtype in ("f16", "bf16", "fp8")}

    def slope(low: Case, high: Case) -> float:
        """Two GPUs with the same dies and different power limits."""
        power = WATTS[high.gpu] / utilization(high) / (WATTS[low.gpu] / utilization(low))
        return math.log(high.clock_mhz / low.clock_mhz) / math.log(power)

    exponent = mean(slope(rows["mi300x"], rows["mi325x"]) for rows in by_type.values())
    dense: dict[str, dict[str, float]] = {gpu: {} for gpu in WATTS}
    for case in cases:
        dense[case.gpu][case.dtype] = case.clock_mhz * utilization(case) ** exponent
    for dtype in by_type:
        ratio = geometric_mean(dense[gpu][dtype] / dense[gpu]["f16"] for gpu in ("mi300x", "mi325x"))
        dense["mi355x"].setdefault(dtype, dense["mi355x"]["f16"] * ratio)
        dense["mi350x"][dtype] = dense["mi355x"][dtype] * (WATTS["mi350x"] / WATTS["mi355x"]) ** exponent
    return exponent, dense


def fit_hit_rates(cases: list[Case]) -> dict[str, float]:
    """The hit rates of the fastest grid order at each size."""
    sizes = {case.demand().problem.unique_bytes: case for case in sorted(cases, key=lambda case: case.tflops)}
    slope, _ = linear_regression([math.log(size) for size in sizes], [math.log(c.llc_hit) for c in sizes.values()])
    return {
        "l2_hit": mean(case.l2_hit for case in sizes.values()),
        "llc_hit": sizes[min(sizes)].llc_hit,
        "llc_reach": min(sizes),
        "llc_falloff": -slope,
    }


@cache
def simulated(demand: Demand, latency: int, rate: int) -> float:
    return demand.cycles_at(latency, rate)


def interpolated(demand: Demand, latency: int, rate: float) -> float:
    """`demand.cycles_at`, smooth in the latency and from few simulations."""
    ends = [LATENCY_STEP * (latency // LATENCY_STEP + step) for step in (0, 1)]
    return float(np.interp(latency, ends, [simulated(demand, end, round(rate)) for end in ends]))


def fit_round_trips(cases: list[Case], exponent: float, dense: dict[str, dict[str, float]]) -> dict[str, float]:
    """The round trip to each level with the chip busy. A farther level is never faster."""

    def round_trips(steps: np.ndarray) -> dict[str, float]:
        return dict(zip(("l2_ns", "llc_ns", "hbm_ns"), np.cumsum(steps).tolist(), strict=True))

    def error(case: Case, steps: np.ndarray) -> float:
        chip = load_machine(case.gpu).chip
        chip = replace(chip, dense_mhz=dense[case.gpu], clock_exponent=exponent, **round_trips(steps))
        demand = dataclasses.replace(case.demand(), cycles_at=partial(interpolated, case.demand()))
        return math.log(estimate(demand, chip, Options(l2_hit=case.l2_hit, llc_hit=case.llc_hit)).tflops / case.tflops)

    machine = load_machine(cases[0].gpu)
    bounds = ([1000 * machine.memory.l2_latency / machine.chip.peak_mhz, 0, 0], np.inf)  # nor is L2 faster than idle
    fit = least_squares(lambda steps: [error(c, steps) for c in cases], [150, 200, 600], bounds=bounds, diff_step=0.05)
    return round_trips(fit.x)


def store(gpu: str, table: str, values: dict[str, float]) -> None:
    """Replace the values in one table of a machine file, and keep their units and sources."""
    path = machine_file(gpu)
    before, heading, rest = path.read_text().partition(f"[{table}]\n")
    for key, value in values.items():
        rest, found = re.subn(rf"(?m)^({key} = {{ value = )[^,]+", rf"\g<1>{round(value, 4):.4g}", rest, count=1)
        assert found, f"{path} has no {table}.{key}"
        print(f"{gpu} {table}.{key} = {round(value, 4):.4g}")
    write_text(path, before + heading + rest)


def main() -> None:
    cases = [case for case in published() if case.use == "fit"]
    grids = [case for case in cases if case.scenario]
    exponent, dense = fit_clocks([case for case in cases if not case.scenario])
    caches = fit_hit_rates(grids) | fit_round_trips(grids, exponent, dense)
    store(FAMILY, "chip", {"clock_exponent": exponent} | caches)
    for gpu, clocks in dense.items():
        store(gpu, "chip.dense_mhz", clocks)


if __name__ == "__main__":
    main()
