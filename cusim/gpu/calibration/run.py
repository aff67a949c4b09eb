"""One whole calibration: from a device or saved readings to a machine file."""

import datetime
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from cusim.errors import InputError
from cusim.files import require_writable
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
from cusim.predict.options import InputPath
from cusim.version import __version__

_WITHOUT_GPU = "Calibration needs a real GPU, as the emulator keeps no time. --from takes saved readings."


class Parameter(NamedTuple):
    """A number that calibration set. `before` is the value of the machine that it started from."""

    name: str
    value: float
    before: float | None
    unit: str
    source: str


class Agreement(NamedTuple):
    """The cycles for one trip of a microbenchmark: on the device, and in the engine with the new machine."""

    name: str
    measured: float
    simulated: float
    used: bool  # it set a parameter; the others only check the result


def calibrate_machine(
    device: str,
    gpu: InputPath | None,
    save: str | Path | None,
    saved: str | Path | None,
    progress: Callable[[str], None],
) -> tuple[str, str, str, tuple[Parameter, ...], tuple[Agreement, ...]]:
    """The names of the device and of the base machine, the file's text, what was set, and how the probes then agree."""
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
    return (readings.device.name, base.name, machine_text(machine, comment), changed, tuple(probes))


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
