"""What a survey asks of its worker, the only process that opens the device."""

from functools import cache

from msgspec import structs

from cusim.gpu.build import build_kernel
from cusim.gpu.calibration.build import build_probes
from cusim.gpu.calibration.measure import BuiltProbes, Reading, probe_data, run_probe
from cusim.gpu.calibration.probe import Probe
from cusim.gpu.choose import match_device, open_gpu
from cusim.gpu.device import Device, DeviceBuffer, Identity
from cusim.gpu.measurements import Run
from cusim.gpu.trial import run_trial
from cusim.gpu.validation import for_device
from cusim.machine.description import Machine
from cusim.predict.inputs import load_plan
from cusim.predict.options import Options
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.parse.write import scenario_text

_WITHOUT_GPU = "A survey needs a real GPU. --from reads a saved one."


@cache
def _device(vendor: str) -> Device:
    """It stays open until the worker ends."""
    return open_gpu(vendor, otherwise=_WITHOUT_GPU).__enter__()


@cache
def _data(vendor: str) -> DeviceBuffer:
    return probe_data(_device(vendor))


def _machine(vendor: str) -> Machine:
    return match_device(_device(vendor).identity).machine()


def identify(vendor: str) -> Identity:
    return _device(vendor).identity


def build(vendor: str, probes: tuple[Probe, ...]) -> BuiltProbes:
    return build_probes(probes, _machine(vendor))


def read(vendor: str, built: BuiltProbes, probe: Probe) -> Reading:
    return run_probe(_device(vendor), _machine(vendor), built, probe, _data(vendor))


def run(vendor: str, name: str, size: str) -> Run:
    device, settings = _device(vendor), {"size": size}
    options, _ = for_device(device.identity, Options(settings=settings))
    outcome = run_trial(device, build_kernel(load_plan(name, options), timed=True))
    return Run(name=name, scenario=scenario_text(load_scenario(name, settings)), case=size, **structs.asdict(outcome))
