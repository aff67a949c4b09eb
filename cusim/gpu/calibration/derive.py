"""From readings to a machine: each parameter takes the value at which the engine reproduces its own probes."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from msgspec import structs

from cusim.errors import InputError
from cusim.gpu.calibration.direct import Found, ImpossibleReadingError, direct_values, stream_tb_per_s
from cusim.gpu.calibration.measure import Reading
from cusim.gpu.calibration.rules import rules_for
from cusim.gpu.calibration.simulate_probe import simulate_probe
from cusim.gpu.calibration.solve import Rule, Search, Solution
from cusim.machine.description import Machine, Provenance
from cusim.machine.load import parameters, with_values

_MOST_PASSES = 10  # a parameter's probes also feel a few of those after it, so the list is gone through again
_MOST_MEMORY = 2  # times the base's peak rate, that another model's HBM can have


class Unsettled(NamedTuple):
    """A parameter that its probes leave open, and the value that it got."""

    name: str
    value: float
    reason: str


class Derived(NamedTuple):
    machine: Machine
    unsettled: tuple[Unsettled, ...]
    used: frozenset[str]  # the probes that were asked for a parameter


def derive(base: Machine, all_readings: Sequence[Reading], is_model: bool, progress: Callable[[str], None]) -> Derived:
    """`base` with every parameter that the readings can set. It `is_model` if the device is known to be that GPU."""
    readings = {reading.probe.name: reading for reading in all_readings if not reading.misplaced}
    for reading in all_readings:
        if (waves := reading.probe.waves * reading.probe.resident) > base.unit.simds * base.unit.wave_slots:
            raise InputError(
                f"the probe {reading.probe.name} has {waves} waves on a unit, more than fit on {base.name}"
            )
    base = base if is_model else _with_faster_memory(base, readings)
    found = direct_values(base, readings)
    start = _with(base, found)
    rules = rules_for(start, readings)
    machine, solutions = _solve(start, rules, readings, progress)
    unsettled = []
    for rule in rules:
        search, solution = solutions[rule.name]
        source = "probe " + ", ".join(rule.probes)
        if reason := _doubt(rule, search, solution, parameters(start)[rule.name]):
            unsettled.append(Unsettled(rule.name, solution.value, reason))
            source += ", as a bound"
        if not reason or solution.value != parameters(start)[rule.name]:
            for name in rule.setting(solution.value):
                unit = base.provenance[name].unit if name != rule.name and name in base.provenance else rule.unit
                found[name] = (parameters(machine)[name], unit, source)
    used = {name for rule in rules for name in rule.probes}
    used |= {word.strip(",") for *_, source in found.values() for word in source.split()}
    return Derived(_with(base, found), tuple(unsettled), frozenset(used))


def _solve(
    start: Machine, rules: list[Rule], readings: Mapping[str, Reading], progress: Callable[[str], None]
) -> tuple[Machine, dict[str, tuple[Search, Solution]]]:
    """Go round the rules until each has been solved since the last change."""
    machine, usual, unchanged = start, parameters(start), 0
    solutions: dict[str, tuple[Search, Solution]] = {}
    for turn in range(_MOST_PASSES * len(rules)):
        if not turn % len(rules):
            progress(f"solving for {len(rules)} parameters, pass {turn // len(rules) + 1}")
        rule = rules[turn % len(rules)]
        present = parameters(machine)[rule.name]
        search = Search(rule, _misfit_of(rule, machine, usual, readings), usual[rule.name])
        solutions[rule.name] = search, (solution := search.best(present))
        machine = with_values(machine, _setting(rule, solution.value, usual))
        unchanged = unchanged + 1 if solution.value == present else 1
        if unchanged == len(rules):
            break
    return machine, solutions


def _setting(rule: Rule, value: float, usual: Mapping[str, float]) -> dict[str, float]:
    return {name: usual[name] if value == usual[rule.name] else each for name, each in rule.setting(value).items()}


def _misfit_of(
    rule: Rule, machine: Machine, usual: Mapping[str, float], readings: Mapping[str, Reading]
) -> Callable[[float], float]:
    def ratio(reading: Reading, changed: Machine) -> float:
        cycles, deviation = simulate_probe(reading, changed)
        if rule.by_deviation:  # a cycle more on each side, as either may be 0
            return (deviation + 1) / cycles / ((reading.deviation + 1) / reading.cycles)
        return cycles / reading.cycles

    def misfit(value: float) -> float:
        changed = with_values(machine, _setting(rule, value, usual))
        return fmean(math.log(max(ratio(readings[name], changed), 1e-9)) for name in rule.probes)

    return misfit


def _doubt(rule: Rule, search: Search, solution: Solution, usual: float) -> str:
    """Why the readings do not settle a parameter; empty if they do."""
    probes = ", ".join(rule.probes)
    if solution.beyond:
        off = math.expm1(-solution.misfit)
        finding = f"the GPU is {abs(off):.0%} {'slower' if off > 0 else 'faster'} than with any value"
        finding += f" from {rule.values[0]:,g} to {rule.values[-1]:,g}"
        if abs(solution.misfit) > math.log1p(rule.slack if off < 0 else max(rule.slack, Rule._field_defaults["slack"])):
            raise ImpossibleReadingError(probes, rule.name, finding)
        return f"by {probes}, {finding}"
    if search.settles(solution.value):
        return ""
    return f"other values fit {probes} as well" + ("" if solution.value == usual else "; this is the nearest")


def _with_faster_memory(base: Machine, readings: Mapping[str, Reading]) -> Machine:
    """Another model than the base, as an H200 is, may have HBM that is faster than the base's peak."""
    chip, stream = base.chip, readings.get("hbm_rate")
    if not (stream and chip.hbm_tb_per_s < (rate := stream_tb_per_s(stream, base)) < _MOST_MEMORY * chip.hbm_tb_per_s):
        return base
    source = "probe hbm_rate, at the base's efficiency"
    return _with(base, {"chip.hbm_tb_per_s": (round(rate / chip.hbm_efficiency, 2), "TB/s", source)}, "assumed")


def _with(machine: Machine, found: Found, basis: str = "measured") -> Machine:
    if "chip.dense_mhz.bf16" in found:  # a key that a machine need not have
        chip = structs.replace(machine.chip, dense_mhz={"bf16": machine.chip.peak_mhz} | machine.chip.dense_mhz)
        machine = structs.replace(machine, chip=chip)
    notes = {name: Provenance(unit=unit, basis=basis, source=source) for name, (_, unit, source) in found.items()}
    changed = with_values(machine, {name: value for name, (value, *_) in found.items()})
    return structs.replace(changed, provenance=machine.provenance | notes)
