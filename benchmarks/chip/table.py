"""Rewrite the tables of docs/whole-chip.md from the present model: python -m benchmarks.chip.table"""

from statistics import mean

import cusim
from benchmarks.chip.cases import TOLERANCE, Case, published
from benchmarks.pages import DOCS, markdown_table, replace_section
from cusim.errors import InputError
from cusim.machine.load import load_machine, parameters, with_values
from cusim.machine.occupancy import allocated_registers
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.plan.registers import allocate
from cusim.schedule.plan.resolve import plan

PAGE = DOCS / "whole-chip.md"
GPUS = ("mi300x", "mi325x", "mi350x", "mi355x")
LAYOUTS = (
    ("hipkittens/4p8c-128x256", "128x256x64"),
    ("hipkittens/4p8c-128x256", "192x256x64"),
    ("hipkittens/4p8c-128x256", "256x256x64"),
    ("hipkittens/4p12c-192x256", "192x256x64"),
    ("hipkittens/4p12c-192x256", "288x256x64"),
    ("hipkittens/0p8c-256x256", "256x256x64"),
)


def kernels(cases: list[Case]) -> str:
    rows, errors = [], []
    for case in cases:
        result = case.predict()
        errors.append(error := result.tflops / case.tflops - 1)
        clock = f"{result.clock_mhz:,.0f}" + (f" (measured {case.clock_mhz:,.0f})" if case.clock_mhz else "")
        shown = f"{error:+.1%}" if abs(error) <= TOLERANCE else f"**{error:+.1%}**"
        hits = f"{result.l2_hit:.0%}, {result.llc_hit:.0%}"
        figures = (f"{case.tflops:,.0f}", f"{result.tflops:,.0f}", shown, clock, hits)
        rows.append((case.id, case.gpu.upper(), f"`{case.scenario}`", *figures))
    headers = ("Row", "GPU", "Scenario", "Published", "Estimated", "Error", "MHz", "L2, LLC hits")
    within = sum(abs(error) <= TOLERANCE for error in errors)
    score = f"{within} of {len(errors)} are within {TOLERANCE:.0%}. The mean error is {mean(map(abs, errors)):.1%}."
    return f"{markdown_table(headers, rows, 3)}\n{score}\n"


def clocks(cases: list[Case]) -> str:
    rows = [(case.id, case.gpu.upper(), case.dtype, f"{case.tflops:,.0f}", f"{case.clock_mhz:,.0f}") for case in cases]
    return markdown_table(("Row", "GPU", "Type", "Published TFLOPS", "Published MHz"), rows, 3)


def values() -> str:
    machines = [parameters(load_machine(gpu)) for gpu in GPUS]
    notes = load_machine("mi355x").provenance
    names = [name for name in machines[0] if name.startswith("chip.")]
    rows = [
        (f"`{name}`", f"{notes[name].basis}: {notes[name].source}", *(f"{each[name]:.4g}" for each in machines))
        for name in names
    ]
    return markdown_table(("Parameter", "Source for the MI355X", *map(str.upper, GPUS)), rows, 2)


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
    cases = published()
    tables = {use: kernels([c for c in cases if c.use == use and c.scenario]) for use in ("target", "fit", "other")}
    tables |= {"clocks": clocks([c for c in cases if not c.scenario]), "values": values(), "registers": registers()}
    for name, text in tables.items():
        replace_section(PAGE, name, f"\n{text}\n")
    print(tables["target"])


if __name__ == "__main__":
    main()
