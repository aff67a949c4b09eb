"""Machine files: finding, inheriting and overriding them."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from cusim.errors import InputError, suggestion
from cusim.isa.opcodes import is_nvidia
from cusim.machine.description import Machine, Provenance
from cusim.machine.migrate import FORMAT, from_format_1
from cusim.tomlfile import TomlFile, explain, read_toml

FOLDER = Path(__file__).with_name("gpus")
BASES = ("documented", "measured", "fitted", "assumed")
# The GPU that a target's name stands for.
TARGET_GPUS = {"gfx942": "mi300x", "gfx950": "mi355x", "sm_90": "h100", "sm_90a": "h100"}
_MAKER = re.compile(r"^((amd|instinct|nvidia) +)+")  # as drivers name a GPU
_LONGEST_CHAIN = 16


def gpu_names() -> list[str]:
    """The built-in GPUs."""
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def machine_file(gpu: str | Path, folder: Path = Path()) -> Path:
    """The file of a built-in GPU or target, in any letter case, or else `gpu` as a path from `folder`."""
    if isinstance(gpu, str):
        name = gpu.strip().lower().split(":")[0]  # gfx942:sramecc+:xnack-
        name = TARGET_GPUS.get(name, _MAKER.sub("", name))
        if name in gpu_names():
            return FOLDER / f"{name}.toml"
    path = folder / gpu
    if isinstance(gpu, Path) or path.suffix or len(Path(gpu).parts) > 1 or path.is_file():
        return path
    hint, listed = suggestion(gpu, gpu_names()), ", ".join(gpu_names())
    known = "" if listed in hint else f" The built-in GPUs are {listed}."
    raise InputError(f"unknown GPU '{gpu}'. {hint}{known} A machine file's path also serves.")


def load_machine(gpu: str | Path) -> Machine:
    """A built-in GPU by its name or target, or a machine file."""
    path = machine_file(gpu)
    return _built_in(path) if path.parent == FOLDER else _read(path)


def with_values(machine: Machine, values: Mapping[str, object]) -> Machine:
    """A copy with parameters replaced, each by its dotted name. A value may be text, as on a command line."""
    if not values:
        return machine
    data = msgspec.to_builtins(machine)
    known = parameters(machine)
    for name, value in values.items():
        if name not in known:
            raise InputError(f"unknown machine parameter '{name}'. {suggestion(name, known)}")
        *tables, key = name.split(".")
        table = data
        for part in tables:
            table = table[part]
        table[key] = _number(value) if isinstance(value, str) else value
        unit = machine.provenance[name].unit if name in machine.provenance else ""
        data["provenance"][name] = {"unit": unit, "basis": "assumed", "source": "set by the user"}
    try:
        changed = msgspec.convert(data, Machine)
    except msgspec.ValidationError as error:
        raise InputError(explain(data, Machine, error)[1]) from None
    if problem := _contradiction(changed):
        raise InputError(problem[1])
    return changed


def parameters(machine: Machine) -> dict[str, float]:
    """Every number and switch of a machine by its dotted name."""

    def walk(table: dict[str, Any], prefix: str) -> dict[str, float]:
        found: dict[str, float] = {}
        for key, value in table.items():
            if isinstance(value, dict):
                found |= walk(value, f"{prefix}{key}.")
            elif isinstance(value, int | float):
                found[prefix + key] = value
        return found

    return walk(msgspec.to_builtins(machine), "")


def _number(text: str) -> object:
    """The number or switch that `text` spells, or else the text."""
    try:
        return msgspec.json.decode(text.lower(), type=int | float | bool)
    except msgspec.DecodeError:
        return text


def _read(path: Path) -> Machine:
    document = read_toml(path, "machine", FORMAT)
    provenance: dict[str, Provenance] = {}
    data = _resolve(document, provenance, depth=0)
    data.setdefault("name", path.stem)
    _require_sections(document, data)
    machine = document.convert(data | {"provenance": provenance}, Machine)
    if problem := _contradiction(machine):
        raise document.error(problem[1], *problem[0].split("."))
    return machine


_built_in = cache(_read)


def _require_sections(document: TomlFile, data: dict[str, Any]) -> None:
    """Name the likely slip, a forgotten or misspelt `base`, before the first of many missing keys."""
    required = [field.name for field in msgspec.structs.fields(Machine) if field.required]
    for key in data:
        if key not in required:
            raise document.error(f"unknown key '{key}'. {suggestion(key, ['base', *required])}", key)
    if missing := [name for name in required if name not in data]:
        remedy = 'Add a line such as `base = "mi355x"` for the rest.'
        raise document.error(f"describes only a part of a GPU: `{missing[0]}` is missing. {remedy}", "format")


def _resolve(document: TomlFile, provenance: dict[str, Provenance], depth: int) -> dict[str, Any]:
    """The plain values of a file, laid over those of its `base`."""
    own = dict(document.data)
    data: dict[str, Any] = {}
    if "base" in own:
        base = document.convert(own.pop("base"), str, "base")
        if depth >= _LONGEST_CHAIN:
            raise document.error("its bases lead round in a circle. End the chain at a built-in GPU.", "base")
        try:
            path = machine_file(base, Path(document.file).parent)
        except InputError as error:
            raise document.error(str(error), "base") from None
        if not path.is_file():
            raise document.error(f"its base, {path}, is not a file. A path counts from this file's folder.", "base")
        data = _resolve(read_toml(path, "machine", FORMAT), provenance, depth + 1)
        data.pop("name", None)
    _overlay(document, data, own, (), provenance)
    if document.version < FORMAT:
        built_in = load_machine(TARGET_GPUS.get(str(data.get("target")), "h100"))
        from_format_1(document, data, provenance, built_in)
    return data


def _overlay(
    document: TomlFile,
    data: dict[str, Any],
    own: dict[str, Any],
    keys: tuple[str, ...],
    provenance: dict[str, Provenance],
) -> None:
    for key, value in own.items():
        here = (*keys, key)
        if not isinstance(value, dict):
            data[key] = value
            provenance.pop(".".join(here), None)
        elif "value" in value:
            note = document.convert({k: v for k, v in value.items() if k != "value"}, Provenance, *here)
            if note.basis not in BASES:
                raise document.error(f"unknown basis '{note.basis}'. {suggestion(note.basis, BASES)}", *here)
            data[key], provenance[".".join(here)] = value["value"], note
        else:
            if not isinstance(data.get(key), dict):
                data[key] = {}
            _overlay(document, data[key], value, here, provenance)


def _contradiction(machine: Machine) -> tuple[str, str] | None:
    """A key whose value cannot stand with the others, and why."""
    if machine.target not in TARGET_GPUS and not is_nvidia(machine.target):
        return "target", f"unknown target '{machine.target}'. Choose from: {', '.join(TARGET_GPUS)}."
    for name, groups in machine.lds.phases.items():
        if sorted(lane for group in groups for lane in group) != list(range(machine.unit.lanes)):
            return f"lds.phases.{name}", f"`lds.phases.{name}` must hold each of the {machine.unit.lanes} lanes once."
    for name, form in machine.lds.forms.items():
        if form.phases not in machine.lds.phases:
            hint = suggestion(form.phases, machine.lds.phases)
            return f"lds.forms.{name}.phases", f"no lane groups are named '{form.phases}'. {hint}"
    if machine.unit.simds % machine.lds.simds_per_bus:
        return "lds.simds_per_bus", "`lds.simds_per_bus` must divide `unit.simds`."
    if machine.memory.line % machine.memory.fill:
        return "memory.fill", "`memory.fill` must divide `memory.line`."
    return None
