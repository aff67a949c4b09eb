"""Measuring the GPU at hand, and writing its machine file."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from cusim.api.display import Displayed
from cusim.errors import InputError
from cusim.files import require_writable, write_text
from cusim.gpu.calibration.derive import derive
from cusim.gpu.calibration.measure import measure
from cusim.gpu.calibration.readings import Readings, read_readings, write_readings
from cusim.gpu.calibration.simulate_probe import simulated_cycles
from cusim.gpu.calibration.source import probe_source
from cusim.gpu.calibration.suite import probes_for
from cusim.gpu.choose import gpu_for, open_gpu
from cusim.gpu.compile import compile_kernel
from cusim.machine.description import Machine
from cusim.machine.load import load_machine, parameters
from cusim.machine.write import machine_text
from cusim.predict.inputs import InputPath
from cusim.report.calibration import Agreement, Parameter, calibration_blocks
from cusim.report.tables import Block
from cusim.version import __version__

_WITHOUT_GPU = "Calibration needs a real GPU, as the emulator keeps no time. --from takes saved readings."


@dataclass(frozen=True)
class Calibration(Displayed):
    """A machine as measured, and how well the engine then reproduces the microbenchmarks."""

    device: str
    base: str  # the machine that gave all that was not measured
    text: str  # of the machine file
    parameters: tuple[Parameter, ...]
    probes: tuple[Agreement, ...]

    def write(self, path: str | Path) -> None:
        """Write the machine file, for `gpu=` and --gpu."""
        write_text(Path(path), self.text)

    def blocks(self) -> Sequence[Block]:
        return calibration_blocks(self.device, self.base, self.parameters, self.probes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "base": self.base,
            "parameters": [parameter._asdict() for parameter in self.parameters],
            "probes": [probe._asdict() for probe in self.probes],
        }


def calibrate(
    *,
    device: str = "auto",
    gpu: InputPath | None = None,
    save: str | Path | None = None,
    saved: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Calibration:
    """Run microbenchmarks on a GPU ("amd", "nvidia" or "auto"), and derive its machine file.

    Sizes, and whatever no probe measures, come from `gpu`: by default the built-in GPU nearest to the device. `save`
    names a file for the raw readings. With `saved`, such a file is read in place of running anything.
    """
    if saved is not None and (save is not None or device != "auto"):
        raise InputError("--from runs nothing, so it takes no --device or --save")
    if save is not None:
        require_writable(Path(save))
    readings = _measure(device.strip().lower(), gpu, progress) if saved is None else read_readings(Path(saved))
    if save is not None:
        write_readings(readings, Path(save))
    base = load_machine(gpu_for(readings.device, gpu))
    machine = msgspec.structs.replace(derive(base, readings, progress), name=_name(readings, base))
    changed = _parameters(base, machine)
    used = {name for parameter in changed for name in re.findall(r"\w+", parameter.source)}
    probes = [
        Agreement(each.probe.name, each.cycles, simulated_cycles(each.probe, machine), each.probe.name in used)
        for each in readings.readings
        if each.probe.trips > 1
    ]
    comment = (
        f"{readings.device.name}, as `cusim calibrate` measured it on {readings.date}.\n"
        f"{readings.device.runtime}; {readings.compiler}. A source that says `probe` names a microbenchmark."
    )
    return Calibration(readings.device.name, base.name, machine_text(machine, comment), changed, tuple(probes))


def _measure(device: str, gpu: InputPath | None, progress: Callable[[str], None]) -> Readings:
    if device == "emulator":
        raise InputError(_WITHOUT_GPU)
    with open_gpu(device, otherwise=_WITHOUT_GPU) as opened:
        identity = opened.identity
        base = load_machine(gpu_for(identity, gpu))
        probes = probes_for(base)
        progress(f"building {len(probes)} microbenchmarks for {identity.name} ({identity.target})")
        compiled = compile_kernel(probe_source(probes, base), base.target, "probes")
        progress("running them")
        found = measure(opened, base, compiled.binary, probes)
    today = str(datetime.date.today())
    return Readings(cusim=__version__, date=today, compiler=compiled.compiler, device=identity, readings=found)


def _name(readings: Readings, base: Machine) -> str:
    """The model's number, as in "NVIDIA H200" and "AMD Instinct MI308X"."""
    model = re.search(r"\b[a-z]{1,2}\d{3}[a-z]?\b", readings.device.name.lower())
    return model[0] if model else base.name


def _parameters(base: Machine, machine: Machine) -> tuple[Parameter, ...]:
    before, notes = parameters(base), machine.provenance
    return tuple(
        Parameter(name, value, before.get(name), notes[name].unit, notes[name].source)
        for name, value in parameters(machine).items()
        if name in notes and notes[name] is not base.provenance.get(name)
    )
