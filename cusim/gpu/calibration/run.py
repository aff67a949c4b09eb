"""One whole calibration: from a device or saved readings to a machine file."""

import datetime
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from cusim.errors import InputError
from cusim.files import require_writable
from cusim.gpu.calibration.build import build_probes
from cusim.gpu.calibration.derive import Unsettled, derive
from cusim.gpu.calibration.measure import probe_data, run_probe
from cusim.gpu.calibration.readings import Readings, read_readings, write_readings
from cusim.gpu.calibration.simulate_probe import simulate_probe
from cusim.gpu.calibration.suite import probes_for
from cusim.gpu.choose import match_device, open_gpu
from cusim.machine.description import Machine
from cusim.machine.load import load_machine, parameters
from cusim.machine.write import machine_text
from cusim.predict.options import InputPath
from cusim.version import __version__

WITHOUT_GPU = "Calibration needs a real GPU, as the emulator keeps no time. --from takes saved readings."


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


class Calibrated(NamedTuple):
    machine: Machine
    device: str
    base: str
    text: str  # of the machine file
    parameters: tuple[Parameter, ...]
    probes: tuple[Agreement, ...]
    unsettled: tuple[Unsettled, ...]
    notes: tuple[str, ...]


def calibrate_machine(
    device: str,
    gpu: InputPath | None,
    save: str | Path | None,
    saved: str | Path | None,
    progress: Callable[[str], None],
) -> Calibrated:
    if saved is not None and (save is not None or device != "auto"):
        raise InputError("--from runs nothing, so it takes no --device or --save")
    if save is not None:
        require_writable(Path(save))
    readings = take_readings(device.strip().lower(), gpu, progress) if saved is None else read_readings(Path(saved))
    if save is not None:
        write_readings(readings, Path(save))
    return from_readings(readings, gpu, progress)


def take_readings(device: str, gpu: InputPath | None, progress: Callable[[str], None]) -> Readings:
    if device == "emulator":
        raise InputError(WITHOUT_GPU)
    with open_gpu(device, otherwise=WITHOUT_GPU) as opened:
        identity = opened.identity
        machine = match_device(identity, gpu).machine()
        probes = probes_for(machine)
        progress(f"building {len(probes)} microbenchmarks for {identity.name} ({identity.target})")
        built = build_probes(probes, machine)
        progress("running them")
        data = probe_data(opened)
        found = tuple(run_probe(opened, machine, built, probe, data) for probe in probes)
    today = str(datetime.date.today())
    return Readings(cusim=__version__, date=today, compiler=built.compiler, device=identity, readings=found)


def from_readings(readings: Readings, gpu: InputPath | None, progress: Callable[[str], None]) -> Calibrated:
    match = match_device(readings.device, gpu)
    base = load_machine(match.gpu)
    machine, unsettled, used = derive(match.machine(), readings.readings, match.is_model, progress)
    machine = structs.replace(machine, name=_name(readings, base))
    probes = tuple(
        Agreement(each.probe.name, each.cycles, simulate_probe(each, machine).cycles, each.probe.name in used)
        for each in readings.readings
        if each.probe.trips > 1
    )
    notes = [match.note]
    if any(each.misplaced for each in readings.readings):
        notes.append(
            "cusim 0.2 did not place its probes by die, so they set no cache of the whole chip. Measure again."
        )
    comment = (
        f"{readings.device.name}, as `cusim calibrate` measured it on {readings.date}.\n"
        f"{readings.device.runtime}; {readings.compiler}. A source that says `probe` names a microbenchmark."
    )
    text, changed = machine_text(machine, comment), _parameters(base, machine)
    return Calibrated(machine, readings.device.name, base.name, text, changed, probes, unsettled, tuple(notes))


def _name(readings: Readings, base: Machine) -> str:
    """The model's number, as in "NVIDIA H200" and "AMD Instinct MI308X"."""
    model = re.search(r"\b[a-z]{1,2}\d{3}[a-z]?\b", readings.device.name.lower())
    return model[0] if model else base.name


def _parameters(base: Machine, machine: Machine) -> tuple[Parameter, ...]:
    before, notes = parameters(base), machine.provenance
    return tuple(
        Parameter(name, value, before.get(name), notes[name].unit, notes[name].source)
        for name, value in parameters(machine).items()
        if name in notes and (value != before.get(name) or notes[name] is not base.provenance.get(name))
    )
