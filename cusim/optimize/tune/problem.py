"""The GEMM to search for, from what a user gives."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cusim.errors import InputError, suggestion
from cusim.machine.load import FOLDER, load_machine, machine_file, with_values
from cusim.optimize.tune.design import Family, Fixed, Gemm
from cusim.predict.inputs import require_scenario
from cusim.predict.options import InputPath, Options
from cusim.schedule.parse.formats import FORMATS, INPUT_FORMATS, dtype_name
from cusim.schedule.parse.load import load_scenario, scenario_from_dict, with_overrides
from cusim.schedule.parse.scenario import split_dimensions
from cusim.schedule.plan.geometry import grid_order, mfma_shapes
from cusim.schedule.plan.tensors import Shape

Size = int | str | Sequence[int]

_DEFAULTS = {"gpu": "mi355x", "size": 8192, "dtype": "bf16"}
_PROBLEM_KEYS = ("gpu", "size", "m", "n", "k", "dtype", "output")
_CHOICE_KEYS = ("split_k", "buffers.B.preshuffled", "grid.band", "grid.chunk")
_LARGEST_SIDE = 1 << 24


def gemm_of(source: InputPath | None, options: Options, folder: Path) -> Gemm:
    """The problem, from the defaults or a scenario, under what the user gave."""
    given: dict[str, Any] = options.scenario_settings
    if foreign := [key for key in given if key not in _PROBLEM_KEYS + _CHOICE_KEYS]:
        raise InputError(
            f"--set {foreign[0]}: tune chooses the schedule itself, so only the machine's parameters, the problem "
            f"and its launch can be set. {suggestion(foreign[0], _PROBLEM_KEYS + _CHOICE_KEYS)} "
            "To narrow the search, use --tile or --family."
        )
    if source is not None:
        require_scenario(source)
    scenario = None if source is None else load_scenario(source)
    gpu = options.gpu or given.get("gpu") or (scenario.gpu if scenario else str(_DEFAULTS["gpu"]))
    machine, keys = with_values(load_machine(gpu), options.machine_settings), dict(_DEFAULTS)
    if scenario:
        own = scenario.on(machine).settings
        if not (own.m and own.n and own.k):
            raise InputError("is not a GEMM, so there is nothing to tune. Give a scenario with m, n and k", source)
        keys |= {"size": (own.m, own.n, own.k), "dtype": own.dtype, "output": own.output}
    keys |= given
    whole = shape_of(keys["size"], "the size", (1, 3))
    size = Shape(*(shape_of(keys.get(name, side), name, (1,)).m for name, side in whole._asdict().items()))
    dtype = _dtype(keys["dtype"], "dtype", INPUT_FORMATS)
    if not mfma_shapes(machine, dtype):
        raise InputError(f"{machine.name} has no MFMA for {dtype}. Choose another type or GPU.")
    output = _dtype(keys.get("output") or FORMATS[dtype].outputs[0], "output", FORMATS[dtype].outputs)
    file = machine_file(gpu)
    name = file.stem if file.parent == FOLDER else Path(os.path.relpath(file.resolve(), folder.resolve())).as_posix()
    return Gemm(size, dtype, output, machine, name, options, _fixed(given))


def _fixed(given: dict[str, Any]) -> Fixed:
    """The choices are read, and refused, as a scenario's keys are."""
    chosen = {key: given[key] for key in _CHOICE_KEYS if key in given}
    variant = with_overrides(scenario_from_dict({"wave_grid": 1, "roles": {}}, "tune"), chosen).variant()
    settings, (band, chunk) = variant.settings, grid_order(variant, 0)
    preshuffled = settings.buffers["B"].preshuffled if settings.buffers else None
    return Fixed(settings.split_k, preshuffled, band or None, (chunk or 0) if "grid.chunk" in chosen else None)


def shape_of(value: object, what: str, counts: tuple[int, ...]) -> Shape:
    sides = split_dimensions(list(value) if isinstance(value, tuple) else value)
    if len(sides) not in counts or not all(0 < side <= _LARGEST_SIDE for side in sides):
        forms = " or ".join({1: "one number", 3: "MxNxK"}[count] for count in counts)
        raise InputError(f"{what} cannot be {value!r}. Write {forms}, from 1 to {_LARGEST_SIDE:,}.")
    return Shape(*(sides * 3)[:3])


def _dtype(value: object, key: str, allowed: tuple[str, ...]) -> str:
    name = dtype_name(str(value)) or ""
    if name not in allowed:
        raise InputError(f"{key} cannot be '{value}'. Choose from: {', '.join(allowed)}.")
    return name


def families_named(names: Iterable[str]) -> list[Family]:
    known = {family.value: family for family in Family}
    chosen = {name.strip().lower().replace("ping-pong", "pingpong").replace("/", "-") for name in names}
    if unknown := sorted(chosen - known.keys()):
        raise InputError(f"no family of schedules is named '{unknown[0]}'. {suggestion(unknown[0], known)}")
    return [family for family in Family if family in chosen or not chosen]
