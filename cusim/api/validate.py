"""Running scenarios as real kernels, beside their predictions."""

import datetime
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec

from cusim.api.display import Displayed
from cusim.engine.memory import memory_setting
from cusim.errors import InputError
from cusim.files import require_writable
from cusim.gpu.build import build_kernel
from cusim.gpu.choose import gpu_for, open_gpu
from cusim.gpu.comparison import Validated, compare_run, errors, pairs
from cusim.gpu.emulated import EmulatedDevice
from cusim.gpu.measurements import Measurements, Run, measurement_files, read_measurements, write_measurements
from cusim.gpu.trial import run_trial
from cusim.isa.opcodes import is_nvidia
from cusim.predict.inputs import InputPath, Settings, load_plan, machine_with, require_scenario, split_settings
from cusim.report.tables import Block
from cusim.report.validation import validation_blocks, write_validation_plot
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.parse.write import scenario_text
from cusim.schedule.plan.operations import Plan
from cusim.version import __version__

_WITHOUT_GPU = "With no GPU, --device emulator checks the product of the compiled AMD code."


@dataclass(frozen=True)
class Validation(Displayed):
    """Scenarios that ran on a device, in the order given."""

    runs: tuple[Validated, ...]

    @property
    def correct(self) -> bool:
        """Whether no product was wrong."""
        return all(run.correct is not False for run in self.runs)

    @property
    def mean_error(self) -> float | None:
        """The mean size of the predictions' errors, as a share; None if nothing was timed."""
        return (errors(self.runs) or (None, None))[0]

    @property
    def worst_error(self) -> float | None:
        return (errors(self.runs) or (None, None))[1]

    @property
    def misordered(self) -> list[tuple[Validated, Validated]]:
        """Pairs of which the first measures over 5% faster, and is not predicted to be faster."""
        return [(pair.faster, pair.slower) for pair in pairs(self.runs) if not pair.predicted_rightly]

    def plot(self, path: str | Path) -> None:
        """Write predicted against measured cycles as PNG, SVG or PDF."""
        write_validation_plot(self.runs, Path(path))

    def blocks(self) -> Sequence[Block]:
        return validation_blocks(self.runs)

    def to_dict(self) -> list[dict[str, Any]]:
        return [asdict(run) for run in self.runs]


def validate(
    *scenarios: InputPath,
    device: str = "auto",
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    seed: int = 0,
    save: str | Path | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Validation:
    """Build each scenario, check its product against NumPy, time it, and predict it.

    `device` is "amd", "nvidia", "auto" for either, or "emulator", which checks a small size and measures no time.
    `gpu` is the machine to predict for, by default the device's. `save` names a file for `validate_saved`.
    """
    if not scenarios:
        raise InputError("name at least one scenario, as in `cusim validate pingpong lockstep`")
    setting, settings, device = memory_setting(memory), settings or {}, device.strip().lower()
    if device == "emulator":
        if save is not None:
            raise InputError("the emulator measures no time, so there is nothing to save. Leave out --save.")
        plans = [load_plan(source, gpu=gpu, waves=waves, settings=settings)[0] for source in scenarios]
        both = zip(scenarios, plans, strict=True)
        return Validation(tuple(_emulate(*each, gpu, settings, setting, seed, progress) for each in both))

    for source in scenarios:
        require_scenario(source)
        if save is not None and Path(source).resolve() == Path(save).resolve():
            raise InputError("the measurements would replace this scenario. Give --save another name.", source)
    if save is not None:
        require_writable(Path(save))
    own, _ = split_settings(settings)
    texts = [scenario_text(load_scenario(source, own)) for source in scenarios]
    with open_gpu(device, otherwise=_WITHOUT_GPU, others=("emulator",)) as opened, ThreadPoolExecutor() as pool:
        identity = opened.identity
        gpu = gpu_for(identity, gpu)
        plans = [load_plan(source, gpu=gpu, waves=waves, settings=settings)[0] for source in scenarios]
        progress(f"building for {identity.name} ({identity.target})")
        kernels = list(pool.map(lambda each: build_kernel(each, timed=True), plans))
        runs = []
        for resolved, built, text in zip(plans, kernels, texts, strict=True):
            progress(f"running {resolved.name}" + "".join(f"\n  {remark}" for remark in built.remarks))
            outcome = msgspec.structs.asdict(run_trial(opened, built, seed))
            runs.append(Run(name=resolved.name, scenario=text, **outcome))
    if save is not None:
        notes = {"cusim": __version__, "date": str(datetime.date.today()), "memory": str(setting)}
        saved = Measurements(**notes, compiler=kernels[0].compiled.compiler, device=identity, runs=tuple(runs))
        write_measurements(saved, Path(save))
    compared = (compare_run(each, each, run, setting, identity.name) for each, run in zip(plans, runs, strict=True))
    return Validation(tuple(compared))


def validate_saved(
    *files: str | Path, gpu: InputPath | None = None, memory: str | int | None = None, settings: Settings | None = None
) -> Validation:
    """Predict again what `validate` saved in these files or folders. It needs no GPU and no compiler.

    `gpu` and `memory` default to the measured device's and the saved one. `settings` may change the machine only.
    """
    if foreign := list(split_settings(settings)[0]):
        raise InputError(f"--set {foreign[0]}: a measured scenario cannot change. Set only the machine's parameters.")
    paths = [path for file in files for path in measurement_files(Path(file))]
    if not paths:
        raise InputError("name at least one measurement file")
    runs = []
    for path in paths:
        saved, plans = read_measurements(path, lambda device: machine_with(gpu_for(device, gpu), settings))
        setting = memory_setting(saved.memory if memory is None else memory)
        case = path.stem if [each.stem for each in paths].count(path.stem) == 1 else str(path.with_suffix(""))
        for run, resolved in zip(saved.runs, plans, strict=True):
            runs.append(compare_run(resolved, resolved, run, setting, saved.device.name, case * (len(paths) > 1)))
    return Validation(tuple(runs))


def _emulate(
    source: InputPath,
    whole: Plan,
    gpu: InputPath | None,
    settings: Settings,
    memory: str | int,
    seed: int,
    progress: Callable[[str], None],
) -> Validated:
    target = whole.machine.target
    if is_nvidia(target):
        raise InputError(f"the emulator runs AMD code, not {target}. Choose an AMD GPU with --gpu, or --device nvidia.")
    small = load_plan(source, gpu=gpu, settings={**settings, **_small_size(whole)})[0]
    progress(f"emulating {small.name}" + (f" at {small.size}" if small.size else ""))
    with EmulatedDevice(target) as device:
        return compare_run(whole, small, run_trial(device, build_kernel(small), seed), memory, device.identity.name)


def _small_size(whole: Plan) -> dict[str, int]:
    """Two tiles each way, with any ragged edge kept, and K steps for two trips of the loop and part of a third."""
    steps = min(whole.steps, 2 * whole.unroll + (whole.steps % whole.unroll or 1))
    if whole.size is None or whole.tile is None:
        return {"iterations": steps, "workgroups": 1}
    m, n = (min(size, tile + (size % tile or tile)) for size, tile in zip(whole.size[:2], whole.tile[:2], strict=True))
    return {"m": m, "n": n, "k": steps * whole.tile.k}
