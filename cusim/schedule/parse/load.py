"""Finding and reading scenarios, and changing their keys from outside."""

import copy
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cusim.errors import InputError, suggestion
from cusim.files import shipped
from cusim.machine.load import TARGET_GPUS, gpu_names
from cusim.schedule.parse.scenario import Scenario, split_dimensions
from cusim.schedule.parse.settings import SECTIONS, Settings
from cusim.schedule.parse.write import FORMAT
from cusim.tomlfile import Keys, TomlFile, parse_toml, read_toml
from cusim.tomlwrite import toml_text

# What the key of a `--set` may start with. `size` stands for m, n and k together.
SCENARIO_KEYS = frozenset({*Settings.__struct_fields__, "size"})
_TEXT_KEYS = ("description", "gpu", "dtype", "output")


def builtin_scenarios() -> dict[str, Path]:
    """The files of the built-in scenarios by name, those in folders last."""
    folder = shipped("scenarios")
    paths = sorted(folder.rglob("*.toml"), key=lambda path: (len(path.parts), path.with_suffix("")))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def is_scenario(name_or_path: str | Path) -> bool:
    """Whether this is a built-in scenario's name or a scenario file's."""
    return Path(name_or_path).suffix.lower() == ".toml" or _builtin_name(name_or_path) is not None


def load_scenario(name_or_path: str | Path, overrides: Mapping[str, object] | None = None) -> Scenario:
    """A built-in scenario or a scenario file. `overrides` has dotted keys, and its values may be text."""
    if name := _builtin_name(name_or_path):
        path = builtin_scenarios()[name]
    else:
        path = Path(name_or_path)
        name = path.stem
        if isinstance(name_or_path, str) and not path.suffix and not path.exists():
            hint = suggestion(name_or_path, builtin_scenarios())
            raise InputError(f"no scenario or file is named '{name_or_path}'. {hint}")
    return with_overrides(_checked(name, read_toml(path, "scenario", FORMAT)), overrides or {})


def scenario_from_dict(table: Mapping[str, Any], name: str = "scenario") -> Scenario:
    """A scenario from the keys of a file. Its lines are those of `scenario_text`."""
    return _checked(name, parse_toml(toml_text({"format": FORMAT, **table}), name, "scenario", FORMAT))


def with_overrides(scenario: Scenario, overrides: Mapping[str, object]) -> Scenario:
    """A copy with keys changed, on every GPU: a change beats the file's `[on.X]` tables."""
    if not overrides:
        return scenario
    data = copy.deepcopy(scenario.document.data)
    changed: list[Keys] = []
    for name, given in overrides.items():
        keys = tuple(name.strip().split("."))
        if keys[0] not in SCENARIO_KEYS:
            raise InputError(f"--set {name}: unknown key. {suggestion(keys[0], SCENARIO_KEYS)}")
        value = given if keys[-1] in _TEXT_KEYS else _typed(given)
        if keys == ("size",):
            sizes = split_dimensions(value)
            if len(sizes) not in (1, 3):
                raise InputError(f"--set size: cannot be {given!r}. Write one number, or three as in 4096x4096x8192.")
            for key, size in zip("mnk", sizes * 3, strict=False):
                changed.append(_set(data, (key,), size))
        elif keys[0] == "tile" and len(keys) > 1:
            changed.append(_set_tile_side(data, ".".join(keys[1:]), value))
        else:
            changed.append(_set(data, keys, value))
    result = Scenario(scenario.name, replace(scenario.document, data=data), (*scenario.changed, *changed))
    result.variant()
    return result


def _builtin_name(name_or_path: str | Path) -> str | None:
    name = name_or_path.strip().lower() if isinstance(name_or_path, str) else ""
    return name if name in builtin_scenarios() else None


def _checked(name: str, document: TomlFile) -> Scenario:
    """Refuse misspelt keys and steps now, also in the tables for GPUs that this run does not use."""
    scenario = Scenario(name, document)
    layers = document.convert(document.data.get("on", {}), dict[str, dict[str, Any]], "on")
    known = {*gpu_names(), *TARGET_GPUS, *TARGET_GPUS.values()}
    for layer in layers:
        if layer.lower() not in known:
            raise document.error(f"`[on.{layer}]` names no GPU or target. {suggestion(layer, known)}", "on", layer)
        if "gpu" in layers[layer]:
            raise document.error("`gpu` cannot depend on the GPU. Move it to the top of the file.", "on", layer, "gpu")
    for chosen in [(), *((layer,) for layer in layers)]:
        variant = scenario.variant(*chosen)
        for role in variant.settings.roles if not chosen or "roles" in layers[chosen[0]] else ():
            for section in SECTIONS:
                variant.steps(role, section)
    return scenario


def _typed(value: object) -> Any:
    """Text from a command line as the number, switch or list that it spells, if any."""
    if isinstance(value, tuple):
        return list(value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    try:
        return tomllib.loads(f"value = {text.lower() if text.isalpha() else text}")["value"]
    except (ValueError, RecursionError):
        return text


def _set(data: dict[str, Any], keys: tuple[str, ...], value: object) -> Keys:
    if keys[0] == "roles" and len(keys) > 2 and isinstance(data["roles"], dict) and keys[1] not in data["roles"]:
        raise InputError(f"--set {'.'.join(keys)}: no role is named '{keys[1]}'. {suggestion(keys[1], data['roles'])}")
    for layer in data.get("on", {}).values():
        for key in keys[:-1]:
            layer = layer.get(key) if isinstance(layer, dict) else None
        if isinstance(layer, dict):
            layer.pop(keys[-1], None)
    table = data
    for key in keys[:-1]:
        table = table.setdefault(key, {})
        if not isinstance(table, dict):
            raise InputError(f"--set {'.'.join(keys)}: `{key}` is not a table. Set it whole.")
    table[keys[-1]] = value
    return keys


def _set_tile_side(data: dict[str, Any], side: str, value: object) -> Keys:
    if side not in ("m", "n", "k") or len(split_dimensions(data.get("tile", ""))) != 3:
        raise InputError(f"--set tile.{side}: only a GEMM's tile.m, tile.n and tile.k can be set.")
    for table in (data, *data.get("on", {}).values()):
        if len(sizes := [str(size) for size in split_dimensions(table.get("tile", ""))]) == 3:
            sizes["mnk".index(side)] = str(value)
            table["tile"] = "x".join(sizes)
    return ("tile",)
