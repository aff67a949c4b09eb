"""Compiling the microbenchmarks, and finding in AMD's code the loop that each role runs."""

from collections.abc import Sequence

import numpy as np

from cusim.emulator.paths.compiled import kernel_workload
from cusim.gpu.calibration.measure import BuiltProbes, CompiledLoop
from cusim.gpu.calibration.probe import Probe
from cusim.gpu.calibration.source import probe_source
from cusim.gpu.compile import compile_kernel
from cusim.isa.kernel import Kernel
from cusim.isa.opcodes import is_nvidia
from cusim.isa.read import parse_kernels
from cusim.machine.description import Machine

_A_FEW_TRIPS: dict[str | int, float] = {2: 6, 3: 0, 4: 1 << 20, 5: 0}  # trips, start, span and zero of run.h


def build_probes(probes: Sequence[Probe], machine: Machine) -> BuiltProbes:
    compiled = compile_kernel(probe_source(probes, machine), machine.target, "probes")
    if is_nvidia(machine.target):
        return BuiltProbes(compiled.binary, compiled.compiler, {})
    kernels = parse_kernels(compiled.assembly, "probes.s")
    loops = {probe.name: _loops(probe, kernels[probe.name], machine) for probe in probes}
    return BuiltProbes(compiled.binary, compiled.compiler, loops)


def _loops(probe: Probe, kernel: Kernel, machine: Machine) -> tuple[CompiledLoop, ...]:
    workload, loops = kernel_workload(kernel, machine, waves=probe.waves, args=_A_FEW_TRIPS), []
    for role in probe.roles:
        wave = workload.groups[0][role.waves[0]]
        steps = wave.expand().steps
        first, second = np.flatnonzero(steps == wave.head)[:2]
        trip = [workload.code[at] for at in sorted(steps[first:second].tolist())]
        loops.append(CompiledLoop(trip[0].address, "".join(f"{each.text}\n" for each in trip)))
    return tuple(loops)
