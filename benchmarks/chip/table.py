"""Set the model against published speeds and hit rates, and rewrite their tables: python -m benchmarks.chip.table"""

from pathlib import Path
from statistics import fmean
from typing import Any

import cusim
from benchmarks.chip.cases import Case, cache_hits, published
from benchmarks.pages import DOCS, markdown_table, replace_section
from cusim.errors import InputError
from cusim.machine.load import load_machine, with_values
from cusim.machine.occupancy import allocated_registers
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.plan.registers import allocate
from cusim.schedule.plan.resolve import plan

ROWS = Path(__file__).with_name("README.md")
SPEEDS = {
    "HipKittens, Table 2": ("hk-t2-",),
    "HipKittens, Table 4's grid orders": ("hk-t4-",),
    "Other HipKittens and Gluon GEMMs": ("hk-t3-", "hk-bf16-", "hk-fp8-", "gl942-"),
}
LAYOUTS = (
    ("hipkittens/4p8c-128x256", "128x256x64"),
    ("hipkittens/4p8c-128x256", "256x256x64"),
    ("hipkittens/0p8c-256x256", "256x256x64"),
)
Predicted = list[tuple[Case, dict[str, Any]]]


def speeds(predicted: Predicted) -> str:
    def beside(ours: float, theirs: float | None, style: str) -> str:
        return format(ours, style) + (f" ({theirs:{style}})" if theirs else "")

    rows = [
        (
            case.id + " (fitted)" * (case.use == "fit"),
            case.gpu.upper(),
            f"`{case.scenario}`",
            beside(chip["tflops"], case.tflops, ",.0f"),
            f"{chip['tflops'] / case.tflops - 1:+.1%}",
            beside(chip["clock_mhz"], case.clock_mhz, ",.0f"),
            beside(chip["l2_hit"], case.l2_hit, ".0%"),
            beside(chip["llc_hit"], case.llc_hit, ".0%"),
        )
        for case, chip in predicted
    ]
    return markdown_table(("Row", "GPU", "Scenario", "TFLOPS", "Error", "MHz", "L2 hits", "Last-level hits"), rows, 3)


def summary(predicted: Predicted, hits: list[tuple[dict[str, str], float]]) -> str:
    def row(name: str, errors: list[float], unit: str) -> tuple[object, ...]:
        return name, len(errors), f"{fmean(map(abs, errors)):.1f}{unit}", f"{max(errors, key=abs):+.1f}{unit}"

    unseen = [(case, chip) for case, chip in predicted if case.use != "fit"]
    rows = [
        row(
            f"TFLOPS: {name}",
            [100 * chip["tflops"] / c.tflops - 100 for c, chip in unseen if c.id.startswith(ids)],
            "%",
        )
        for name, ids in SPEEDS.items()
    ]
    for name, key in (("L2", "l2_hit"), ("Last-level", "llc_hit")):
        errors = [100 * (chip[key] - getattr(case, key)) for case, chip in unseen if case.use == "order"]
        rows.append(row(f"{name} hits: Table 4", errors, " points"))
    for name, prefix in (("J. Bowley's counters", "jb-"), ("Gluon tutorials", "gl-")):
        errors = [ours - float(each["l2_hit_pct"]) for each, ours in hits if each["id"].startswith(prefix)]
        rows.append(row(f"L2 hits: {name}", errors, " points"))
    return markdown_table(("Figure", "Rows", "Mean error", "Worst"), rows)


def registers() -> str:
    """Each layout is planned on a GPU with registers to spare, to learn what it needs, then run on the real one."""
    machine = load_machine("mi355x")
    roomy = with_values(machine, {"unit.registers": 4 * machine.unit.registers})
    rows = []
    for name, tile in LAYOUTS:
        planned = plan(load_scenario(name, {"tile": tile}), roomy)
        needs = {program.role: allocate(program, roomy).vgprs for program in planned.programs}
        producers = sum(len(program.waves) for program in planned.programs if program.role == "producer")
        waves, simds = planned.resources.waves, machine.unit.simds
        used = sum(len(program.waves) * needs[program.role] for program in planned.programs) // simds
        held = waves // simds * allocated_registers(planned.resources, machine)
        try:
            tflops = f"{cusim.run(name, settings={'tile': tile}).to_dict()['tflops']:,.0f}"
        except InputError:
            tflops = "does not fit"
        each = (needs.get("producer", "-"), planned.resources.vgprs)
        rows.append((f"{producers} + {waves - producers}", tile, *each, used, held, tflops))
    headers = ("Producers + consumers", "Tile", "A producer needs", "A consumer needs", "Needed on a SIMD", "Held")
    return markdown_table((*headers, "Estimated TFLOPS"), rows, 2)


def main() -> None:
    predicted, hits = [(case, case.predict()) for case in published()], cache_hits()
    rows = [(each["id"], each["l2_hit_pct"], f"{ours:.2f}") for each, ours in hits]
    replace_section(ROWS, "speeds", speeds(predicted))
    replace_section(ROWS, "hits", markdown_table(("Row", "Measured, %", "Simulated, %"), rows))
    replace_section(DOCS / "accuracy.md", "chip", summary(predicted, hits))
    replace_section(DOCS / "whole-chip.md", "registers", registers())
    print(summary(predicted, hits))


if __name__ == "__main__":
    main()
