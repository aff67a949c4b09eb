"""Kernel source for microbenchmarks."""

from collections.abc import Iterator, Sequence

from cusim.files import shipped
from cusim.gpu.calibration.measure import DATA_BYTES
from cusim.gpu.calibration.probe import LINE, Probe, ProbeRole
from cusim.machine.description import Machine
from cusim.schedule.targets.target import target_of

_WALK = "walk.base(), walk.lane_offset"


def probe_source(probes: Sequence[Probe], machine: Machine) -> str:
    """One file with a kernel for each probe, named as the probe is."""
    vendor = target_of(machine).vendor
    headers = [(shipped("kernels") / "probes" / f"{name}.h").read_text(encoding="utf-8") for name in (vendor, "run")]
    return "\n".join([*headers, *(line for probe in probes for line in _kernel(probe, machine)), ""])


def _kernel(probe: Probe, machine: Machine) -> Iterator[str]:
    lanes = machine.unit.lanes
    yield f"KERNEL({probe.waves * lanes}) void {probe.name}(ARGUMENTS) {{"
    yield f"    Record record(records, {probe.waves});"
    yield f"    Bench bench((const u32*)(data + {DATA_BYTES}ull) + thread_id() * 16, zero);  // past all regions"
    yield "    record.time_a_store();"
    shape = f"{probe.row}, {max(probe.fetches, 1)}, {probe.waves * lanes}, {str(probe.streams).lower()}"
    last_row = (probe.rows or probe.waves * lanes) - 1
    yield f"    Walk<{shape}, {last_row}, {probe.share}, {machine.chip.dies}> walk(data, start, span);"
    yield "    const u32 wave = wave_id();"
    yield "    #pragma unroll 1"
    yield "    for (u32 pass = zero; pass < 2; ++pass) {  // the first pass warms the caches"
    yield "        bench.barrier<0>();"
    for role in probe.roles:
        yield f"        if ({sum(1 << wave for wave in role.waves):#x} >> wave & 1) {{"
        yield from (f"            {line}" for line in _loop(probe, role, lanes))
        yield "        }"
    yield "    }"
    yield "    record.save(bench.digest() & zero);"
    yield "}"


def _loop(probe: Probe, role: ProbeRole, lanes: int) -> Iterator[str]:
    if role.staggered:
        yield "bench.barrier<0>();"
    yield from ("record.open();", "u32 left = trips;", "#pragma unroll 1", "do {")
    last_read = 0
    for name, number, argument in role.steps():
        last_read = number if name == "read" else last_read
        yield "    " + {
            "use": f"bench.use<{number}, {last_read}>();",
            "wait": f"bench.wait<{number}, {argument}, {argument * role.count('fetch')}>();",
            "fetch": f"bench.fetch<{number}, {number * LINE}, {probe.waves * lanes}>({_WALK}, walk.landing);",
            "load_chain": f"bench.load_chain<{number}>({_WALK});",
            "store": f"bench.store<{number}, {number * LINE}>({_WALK});",
            "scatter": f"bench.scatter<{number}>(walk.base());",
            "lap": "record.lap();",
        }.get(name, f"bench.{name}<{number}>();")
    if any(map(role.count, ("fetch", "store", "scatter"))):
        yield "    walk.advance();"
    yield from ("} while (--left);", "bench.drain();", "record.close();")
    if not role.staggered and any(other.staggered for other in probe.roles):
        yield "bench.barrier<0>();"
