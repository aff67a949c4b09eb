"""From what a user names and sets to a workload and a machine."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cusim.errors import InputError, suggestion
from cusim.machine.description import Machine
from cusim.machine.load import load_machine, with_values
from cusim.workload import Workload

if TYPE_CHECKING:
    from cusim.schedule.operations import Plan

Source = str | Path  # a built-in scenario's name, or a file
Settings = Mapping[str, object]
Arguments = Mapping[str | int, int | float]

_TRACE_SUFFIXES = (".xz", ".gz", ".tgz", ".bz2", ".tar", ".zip", ".csv")


class Input(NamedTuple):
    workload: Workload  # one workgroup
    machine: Machine


def load_input(
    source: Source,
    *,
    gpu: Source | None = None,
    waves: int | None = None,
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
) -> Input:
    """A scenario, an assembly file or a code object, with the options that every command shares."""
    if names_scenario(source):
        from cusim.schedule.lower import lower

        plan, machine = load_plan(source, gpu=gpu, waves=waves, settings=settings)
        given = {"--kernel": kernel, "--arg": args or None, "--lds": lds, "--unknown-cost": unknown_cost}
        if unused := [flag for flag, value in given.items() if value is not None]:
            raise InputError(f"{unused[0]} is for assembly and code objects. Change a scenario with --set", source)
        return Input(lower(plan), machine)

    from cusim.emulator.paths import kernel_workload
    from cusim.isa.read import read_kernel

    path = Path(source)
    if path.is_dir() or path.suffix.lower() in _TRACE_SUFFIXES:
        raise InputError("is not a scenario or a kernel. For a thread trace, use `cusim trace` or `cusim replay`", path)
    target = None if gpu is None else load_machine(gpu).target
    code = read_kernel(path, kernel=kernel, target=target, unknown_cost=unknown_cost)
    machine = machine_with(code.target if gpu is None else gpu, settings)
    return Input(kernel_workload(code, machine, waves=waves, args=args, lds=lds), machine)


def load_plan(
    source: Source, *, gpu: Source | None = None, waves: int | None = None, settings: Settings | None = None
) -> tuple["Plan", Machine]:
    """A scenario, resolved for its GPU."""
    from cusim.schedule.load import SCENARIO_KEYS, load_scenario
    from cusim.schedule.plan import plan

    if not names_scenario(source):
        raise InputError("is not a scenario. Give a built-in one's name (`cusim list`) or a .toml file", source)
    own = {key: value for key, value in (settings or {}).items() if not is_machine_key(key)}
    for key in own:
        if (first := key.partition(".")[0]) not in SCENARIO_KEYS:
            raise InputError(f"--set {key}: unknown key. {suggestion(first, {*SCENARIO_KEYS, *_machine_tables()})}")
    scenario = load_scenario(source, own)
    rest = {key: value for key, value in (settings or {}).items() if key not in own}
    machine = machine_with(_beside(scenario.gpu, scenario.file, "gpu" in own) if gpu is None else gpu, rest)
    resolved = plan(scenario, machine)
    if waves is not None and waves != resolved.resources.waves:
        raise InputError(
            f"has {resolved.resources.waves} waves, not the {waves} of --waves. "
            "A scenario's waves follow from its `wave_grid` and roles; change those with --set",
            source,
        )
    return resolved, machine


def names_scenario(source: Source) -> bool:
    """Whether `source` stands for a scenario. A bare word that is no file can only be a misspelt name of one."""
    path = Path(source)
    if path.suffix:
        return path.suffix.lower() == ".toml"
    from cusim.schedule.load import is_scenario

    try:
        return is_scenario(source) or (isinstance(source, str) and not path.exists())
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", source) from None


def machine_with(gpu: Source, settings: Settings | None) -> Machine:
    """A GPU with some of its parameters replaced."""
    machine = load_machine(gpu)
    for key in settings or ():
        if "." not in key:
            raise InputError(
                f"--set {key}: only a scenario has such a key. Here --set takes the machine's parameters, such as "
                "lds.latency; a kernel's arguments go in --arg"
            )
    return with_values(machine, settings) if settings else machine


def is_machine_key(key: str) -> bool:
    return key.partition(".")[0] in _machine_tables()


def _machine_tables() -> set[str]:
    return set(Machine.__struct_fields__) - {"name", "target", "provenance"}


def _beside(gpu: str, scenario_file: Source, overridden: bool) -> Source:
    """A machine file that a scenario names is found from the scenario's folder."""
    path = Path(scenario_file).parent / gpu
    return path if not overridden and path.suffix and path.is_file() else gpu
