"""From what a user names and sets to a workload and a machine."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cusim import limits
from cusim.errors import InputError, suggestion
from cusim.files import read_text
from cusim.machine.description import Machine
from cusim.machine.load import load_machine, with_values
from cusim.workload import Workload

if TYPE_CHECKING:
    from cusim.schedule.plan.operations import Plan

InputPath = str | Path  # a built-in scenario's name, or a file
Settings = Mapping[str, object]
Arguments = Mapping[str | int, int | float]

_TRACE_SUFFIXES = (".xz", ".gz", ".tgz", ".bz2", ".tar", ".zip", ".csv")


class Input(NamedTuple):
    workload: Workload  # one workgroup
    machine: Machine


def load_input(
    source: InputPath,
    *,
    gpu: InputPath | None = None,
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

    from cusim.emulator.paths.compiled import kernel_workload
    from cusim.isa.read import read_kernel

    path = Path(source)
    if path.is_dir() or path.suffix.lower() in _TRACE_SUFFIXES:
        raise InputError("is not a scenario or a kernel. For a thread trace, use `cusim trace` or `cusim replay`", path)
    target = None if gpu is None else load_machine(gpu).target
    code = read_kernel(path, kernel=kernel, target=target, unknown_cost=unknown_cost)
    machine = machine_with(code.target if gpu is None else gpu, settings)
    return Input(kernel_workload(code, machine, waves=waves, args=args, lds=lds), machine)


def load_plan(
    source: InputPath, *, gpu: InputPath | None = None, waves: int | None = None, settings: Settings | None = None
) -> tuple["Plan", Machine]:
    """A scenario, resolved for its GPU."""
    from cusim.schedule.parse.load import SCENARIO_KEYS, load_scenario
    from cusim.schedule.plan.resolve import plan

    require_scenario(source)
    own, changes = split_settings(settings)
    for key in own:
        if (first := key.partition(".")[0]) not in SCENARIO_KEYS:
            raise InputError(f"--set {key}: unknown key. {suggestion(first, {*SCENARIO_KEYS, *_machine_tables()})}")
    scenario = load_scenario(source, own)
    machine = machine_with(scenario.gpu if gpu is None else gpu, changes)
    resolved = plan(scenario, machine)
    if waves is not None and waves != resolved.resources.waves:
        raise InputError(
            f"has {resolved.resources.waves} waves, not the {waves} of --waves. "
            "A scenario's waves follow from its `wave_grid` and roles; change those with --set",
            source,
        )
    return resolved, machine


def names_scenario(source: InputPath) -> bool:
    """Whether `source` stands for a scenario. A bare word that is no file can only be a misspelt name of one."""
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


def split_settings(settings: Settings | None) -> tuple[dict[str, object], dict[str, object]]:
    """The scenario's and the machine's, with NumPy's numbers as Python's."""
    if not isinstance(settings, Mapping | None):
        raise InputError('settings are a dict, as in settings={"k": 4096, "lds.latency": 80}')
    own: dict[str, object] = {}
    machine: dict[str, object] = {}
    for key, value in (settings or {}).items():
        (machine if is_machine_key(key) else own)[key] = value.tolist() if hasattr(value, "tolist") else value
    return own, machine


def machine_with(gpu: InputPath, settings: Settings | None) -> Machine:
    """A GPU with some of its parameters replaced."""
    machine = load_machine(gpu)
    foreign, changes = split_settings(settings)
    for key in foreign:
        if "." not in key:
            raise InputError(
                f"--set {key}: only a scenario has such a key. Here --set takes the machine's parameters, such as "
                "lds.latency; a kernel's arguments go in --arg"
            )
    return with_values(machine, foreign | changes) if settings else machine


def is_machine_key(key: str) -> bool:
    return key.partition(".")[0] in _machine_tables()


def _machine_tables() -> set[str]:
    return set(Machine.__struct_fields__) - {"name", "target", "provenance"}
