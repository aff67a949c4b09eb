"""From what a user names and sets to a workload and a machine."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cusim import limits
from cusim.checker.findings import Verdict
from cusim.checker.refusal import refuse_races
from cusim.checker.verdict import verdict_on
from cusim.errors import InputError, suggestion
from cusim.files import read_text
from cusim.isa.kernel import Kernel
from cusim.isa.triton import CompiledTriton, KernelFile, cached_kernels, kernel_file
from cusim.machine.description import Machine
from cusim.machine.load import load_machine, with_values
from cusim.predict.options import MACHINE_TABLES, InputPath, Options, Predictable
from cusim.workload import Workload
from cusim.workload.launch import Launch

if TYPE_CHECKING:
    from cusim.schedule.parse.scenario import Scenario
    from cusim.schedule.plan.operations import Plan

_TRACE_SUFFIXES = (".xz", ".gz", ".tgz", ".bz2", ".tar", ".zip", ".csv")


class Input(NamedTuple):
    workload: Workload  # one workgroup
    machine: Machine


class LoadedLaunch(NamedTuple):
    launch: Launch
    machine: Machine


class SourceFile(NamedTuple):
    """A scenario or kernel as it was read, and its GPU. Nothing after this opens a file."""

    code: "Scenario | Kernel"
    machine: Machine
    file: KernelFile | None = None  # of a kernel


def load_input(source: Predictable, options: Options) -> Input:
    """A scenario, an assembly file or a code object. A scenario that races is refused."""
    return resolve(_read_with_flags(source, options), options)


def load_launch(source: Predictable, options: Options) -> LoadedLaunch:
    """As `load_input`, for the whole grid."""
    return resolve_launch(_read_with_flags(source, options), options)


def check_input(
    source: Predictable, options: Options, waive: Iterable[str | int] | str
) -> tuple[Verdict, Workload, Machine]:
    """The checker's verdict on an input, and what it is about."""
    read = _read_with_flags(source, options)
    code, machine, options = _as_launched(read, options)
    if isinstance(code, Kernel):
        from cusim.checker.compiled import check_kernel

        found = check_kernel(code, machine, waves=options.waves, args=options.args, lds=options.lds, waive=waive)
        return *found, machine
    workload = resolve(read, options, may_race=True).workload
    return verdict_on(workload, machine, waive), workload, machine


def _read_with_flags(source: Predictable, options: Options) -> SourceFile:
    read = read_source(source, options)
    if options.kernel_flags and not isinstance(read.code, Kernel):
        message = f"{options.kernel_flags[0]} is for assembly and code objects. Change a scenario with --set"
        raise InputError(message, source)
    return read


def load_plan(source: InputPath, options: Options) -> "Plan":
    """A scenario, resolved for its GPU. One that races is refused."""
    from cusim.schedule.lower import lower

    require_scenario(source)
    scenario, machine = _read_scenario(source, options)
    plan = _plan(scenario, machine, options.waves)
    _refuse_races(scenario, lower(plan), machine)
    return plan


def read_source(source: Predictable, options: Options) -> SourceFile:
    """The input and its GPU, both under the settings."""
    if not isinstance(source, CompiledTriton):
        if names_scenario(source):
            return SourceFile(*_read_scenario(source, options))
        path = Path(source)
        if not cached_kernels(path) if path.is_dir() else path.suffix.lower() in _TRACE_SUFFIXES:
            message = "is not a scenario or a kernel. For a thread trace, use `cusim trace` or `cusim replay`"
            raise InputError(message, path)
    target = None if options.gpu is None else load_machine(options.gpu).target
    return read_code(kernel_file(source, options.kernel, target), options)


def read_code(file: KernelFile, options: Options) -> SourceFile:
    from cusim.isa.read import decode_kernel

    gpu = options.gpu
    target = None if gpu is None else load_machine(gpu).target
    code = decode_kernel(file.data, file.path, options.kernel, target, options.unknown_cost)
    return SourceFile(code, machine_with(code.target if gpu is None else gpu, options), file)


def _as_launched(read: SourceFile, options: Options) -> tuple["Scenario | Kernel", Machine, Options]:
    """With what Triton knows beside the code, if it compiled it."""
    code, triton = read.code, read.file and read.file.triton
    if not (triton and isinstance(code, Kernel)):
        return code, read.machine, options
    lds = triton.lds if options.lds is None else options.lds
    return (
        triton.named(code),
        read.machine,
        replace(options, args=triton.passed(options.args or {}, code.file), lds=lds),
    )


def resolve(read: SourceFile, options: Options, *, may_race: bool = False) -> Input:
    """Lower a scenario, or find a kernel's paths."""
    code, machine, options = _as_launched(read, options)
    if isinstance(code, Kernel):
        from cusim.emulator.paths.compiled import kernel_workload

        return Input(kernel_workload(code, machine, waves=options.waves, args=options.args, lds=options.lds), machine)
    from cusim.schedule.lower import lower

    workload = lower(_plan(code, machine, options.waves))
    if not may_race:
        _refuse_races(code, workload, machine)
    return Input(workload, machine)


def resolve_launch(read: SourceFile, options: Options, *, may_race: bool = False) -> LoadedLaunch:
    """As `resolve`, for the whole grid."""
    code, machine, options = _as_launched(read, options)
    if isinstance(code, Kernel):
        from cusim.emulator.grid.launch import kernel_launch

        return LoadedLaunch(kernel_launch(code, machine, options.waves, options.args or {}, options.lds), machine)
    from cusim.schedule.launch import launch_of

    launch = launch_of(_plan(code, machine, options.waves))
    if not may_race:
        _refuse_races(code, launch.workload_of(int(launch.work.argmax())), machine)
    return LoadedLaunch(launch, machine)


def _refuse_races(scenario: "Scenario", workload: Workload, machine: Machine) -> None:
    if not scenario.on(machine).settings.timing_only:
        refuse_races(workload, machine, scenario.document.text)


def _read_scenario(source: InputPath, options: Options) -> tuple["Scenario", Machine]:
    from cusim.schedule.parse.load import SCENARIO_KEYS, load_scenario

    for key in options.scenario_settings:
        if (first := key.partition(".")[0]) not in SCENARIO_KEYS:
            raise InputError(f"--set {key}: unknown key. {suggestion(first, {*SCENARIO_KEYS, *MACHINE_TABLES})}")
    scenario = load_scenario(source, options.scenario_settings)
    machine = load_machine(scenario.gpu if options.gpu is None else options.gpu)
    return scenario, with_values(machine, options.machine_settings)


def _plan(scenario: "Scenario", machine: Machine, waves: int | None) -> "Plan":
    from cusim.schedule.plan.resolve import plan

    resolved = plan(scenario, machine)
    if waves not in (None, resolved.resources.waves):
        raise InputError(
            f"has {resolved.resources.waves} waves, not the {waves} of --waves. "
            "A scenario's waves follow from its `wave_grid` and roles; change those with --set",
            scenario.file,
        )
    return resolved


def names_scenario(source: Predictable) -> bool:
    """Whether `source` stands for a scenario. A bare word that is no file can only be a misspelt name of one."""
    if isinstance(source, CompiledTriton):
        return False
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"an input is a name, a path or a compiled Triton kernel, not a {type(source).__name__}. "
            "`cusim.rank` compiles a @triton.jit function"
        )
    path = Path(source)
    if "\n" in str(source):
        raise InputError("an input is a name or a path, not a file's text. Write the text to a file first")
    if path.suffix.lower() == ".toml":
        return True
    try:
        if path.is_file() and _has_roles(path):  # mine.toml.txt, as Notepad saves it
            return True
        if path.suffix:
            return False
        from cusim.schedule.parse.load import is_scenario

        return is_scenario(source) or (isinstance(source, str) and not path.exists())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", source) from None


def require_scenario(source: InputPath) -> None:
    if not names_scenario(source):
        raise InputError("is not a scenario. Give a built-in one's name (`cusim list`) or a .toml file", source)


def _has_roles(path: Path) -> bool:
    with suppress(InputError):  # too long for a scenario, or no text
        return bool(re.search(r"^[ \t]*\[roles\.", read_text(path, limits.TOML_BYTES), re.MULTILINE))
    return False


def machine_with(gpu: InputPath, options: Options) -> Machine:
    """A GPU under the settings, for an input that has no keys of its own."""
    machine = load_machine(gpu)
    for key in options.scenario_settings:
        if "." not in key:
            raise InputError(
                f"--set {key}: only a scenario has such a key. Here --set takes the machine's parameters, such as "
                "lds.latency; a kernel's arguments go in --arg"
            )
    return with_values(machine, options.scenario_settings | options.machine_settings)
