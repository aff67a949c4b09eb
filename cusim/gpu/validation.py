"""Running scenarios on a device, or reading saved runs, and predicting each."""

import datetime
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import msgspec

from cusim.errors import InputError
from cusim.files import require_writable
from cusim.gpu.build import build_kernel
from cusim.gpu.choose import match_device, open_gpu
from cusim.gpu.comparison import Validated, compare_run
from cusim.gpu.device import Identity
from cusim.gpu.emulated import EmulatedDevice
from cusim.gpu.measurements import Measurements, Run, measurement_files, read_measurements, write_measurements
from cusim.gpu.trial import run_trial
from cusim.isa.opcodes import is_nvidia
from cusim.machine.description import Machine
from cusim.memory.setting import memory_setting
from cusim.predict.inputs import load_plan, machine_with, require_scenario
from cusim.predict.options import InputPath, Options
from cusim.schedule.parse.load import load_scenario
from cusim.schedule.parse.write import scenario_text
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.tensors import Attention
from cusim.version import __version__

_WITHOUT_GPU = "With no GPU, --device emulator checks the product of the compiled AMD code."


def run_scenarios(
    scenarios: Sequence[InputPath],
    device: str,
    options: Options,
    save: str | Path | None,
    progress: Callable[[str], None],
) -> tuple[Validated, ...]:
    if not scenarios:
        raise InputError("name at least one scenario, as in `cusim validate pingpong lockstep`")
    device = device.strip().lower()
    if device == "emulator":
        if save is not None:
            raise InputError("the emulator measures no time, so there is nothing to save. Leave out --save.")
        plans = [load_plan(source, options) for source in scenarios]
        both = zip(scenarios, plans, strict=True)
        return tuple(_emulate(*each, options, progress) for each in both)

    for source in scenarios:
        require_scenario(source)
        if save is not None and Path(source).resolve() == Path(save).resolve():
            raise InputError("the measurements would replace this scenario. Give --save another name.", source)
    if save is not None:
        require_writable(Path(save))
    saved, plans = measure_scenarios(scenarios, device, options, progress)
    if save is not None:
        write_measurements(saved, Path(save))
    return compare_all(saved, plans, options.memory, for_device(saved.device, options)[1])


def measure_scenarios(
    scenarios: Sequence[InputPath], device: str, options: Options, progress: Callable[[str], None]
) -> tuple[Measurements, list[Plan]]:
    texts = [scenario_text(load_scenario(source, options.scenario_settings)) for source in scenarios]
    with open_gpu(device, otherwise=_WITHOUT_GPU, others=("emulator",)) as opened, ThreadPoolExecutor() as pool:
        identity = opened.identity
        options, _ = for_device(identity, options)
        plans = [load_plan(source, options) for source in scenarios]
        progress(f"building for {identity.name} ({identity.target})")
        kernels = list(pool.map(lambda each: build_kernel(each, timed=True), plans))
        runs = []
        for resolved, built, text in zip(plans, kernels, texts, strict=True):
            progress(f"running {resolved.name}" + "".join(f"\n  {remark}" for remark in built.remarks))
            outcome = msgspec.structs.asdict(run_trial(opened, built, options.seed))
            runs.append(Run(name=resolved.name, scenario=text, **outcome))
    notes = {"cusim": __version__, "date": str(datetime.date.today()), "memory": str(options.memory)}
    return Measurements(**notes, compiler=kernels[0].compiled.compiler, device=identity, runs=tuple(runs)), plans


def for_device(identity: Identity, options: Options) -> tuple[Options, str]:
    """Options that predict for a device, and a note on that. A GPU that the user names is taken as it is."""
    match = match_device(identity, options.gpu)
    if options.gpu is None:
        return replace(options, gpu=match.gpu, settings=match.settings | dict(options.settings or {})), match.note
    if not match.settings:
        return options, ""
    return options, f"{match.size} {options.gpu} differs, and is predicted as it is. Leave out --gpu to follow them."


def compare_all(
    saved: Measurements, plans: Sequence[Plan], memory: str | int, note: str, case: str = ""
) -> tuple[Validated, ...]:
    return tuple(
        replace(compare_run(plan, plan, run, memory, saved.device.name, f"{case} {run.case}".strip()), note=note)
        for run, plan in zip(saved.runs, plans, strict=True)
    )


def predict_saved(files: Sequence[str | Path], options: Options, memory: str | int | None) -> tuple[Validated, ...]:
    """`memory` replaces the setting that each file names."""
    if foreign := list(options.scenario_settings):
        raise InputError(f"--set {foreign[0]}: a measured scenario cannot change. Set only the machine's parameters.")
    paths = [path for file in files for path in measurement_files(Path(file))]
    if not paths:
        raise InputError("name at least one measurement file")

    def machine_of(device: Identity) -> Machine:
        own, _ = for_device(device, options)
        assert own.gpu
        return machine_with(own.gpu, own)

    runs: list[Validated] = []
    for path in paths:
        saved, plans = read_measurements(path, machine_of)
        setting = memory_setting(saved.memory if memory is None else memory)
        case = path.stem if [each.stem for each in paths].count(path.stem) == 1 else str(path.with_suffix(""))
        runs += compare_all(saved, plans, setting, for_device(saved.device, options)[1], case * (len(paths) > 1))
    return tuple(runs)


def _emulate(source: InputPath, whole: Plan, options: Options, progress: Callable[[str], None]) -> Validated:
    target = whole.machine.target
    if is_nvidia(target):
        raise InputError(f"the emulator runs AMD code, not {target}. Choose an AMD GPU with --gpu, or --device nvidia.")
    small = load_plan(source, replace(options, settings={**(options.settings or {}), **_small_size(whole)}))
    progress(f"emulating {small.name}" + (f" at {small.size}" if small.size else ""))
    with EmulatedDevice(target) as device:
        outcome = run_trial(device, build_kernel(small), options.seed)
        return compare_run(whole, small, outcome, options.memory, device.identity.name)


def _small_size(whole: Plan) -> dict[str, int]:
    """Two tiles each way, with any ragged edge kept, and K steps for two trips of the loop and part of a third."""
    size, tile = whole.size, whole.tile
    steps = min(whole.steps, 2 * whole.unroll + (whole.steps % whole.unroll or 1))
    if size is None or tile is None:
        return {"iterations": steps, "workgroups": 1}
    if isinstance(size, Attention):
        group = min(size.heads // size.kv_heads, 2)
        heads = min(size.heads, 2)
        sequence = min(size.sequence, max(tile.m, 2 * whole.unroll * tile.n) + (size.sequence % tile.n or tile.n))
        return {"batch": 1, "heads": heads, "kv_heads": heads // group, "sequence": sequence}
    m, n = (min(all_rows, rows + (all_rows % rows or rows)) for all_rows, rows in zip(size[:2], tile[:2], strict=True))
    if whole.then is None:
        return {"m": m, "n": n, "k": steps * tile.k}
    splits, uneven = min(whole.grid.constants["SPLITS"], 3), size.k // tile.k % whole.grid.constants["SPLITS"] > 0
    return {"m": m, "n": n, "k": (splits * steps - uneven) * tile.k, "split_k": splits}
