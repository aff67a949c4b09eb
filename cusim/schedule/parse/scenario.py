"""A scenario: a file, the user's changes to it, and what both come to on one GPU."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from cusim import limits
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.machine.load import FOLDER, machine_file
from cusim.schedule.parse.formats import dtype_name
from cusim.schedule.parse.settings import Dimensions, Settings
from cusim.schedule.parse.steps import Step, StepError, parse_step
from cusim.schedule.plan.operations import Origin
from cusim.tomlfile import Keys, TomlFile, explain

# `[on.h100]` also holds for a calibrated machine file, whatever that calls its GPU.
_TARGETS = {"h100": "sm_90", "sm_90a": "sm_90"}


class Scenario(Struct, frozen=True):
    """A schedule as written. `changed` holds the keys that were set from outside the file."""

    name: str
    document: TomlFile
    changed: tuple[Keys, ...] = ()

    @property
    def file(self) -> str:
        return self.document.file

    @property
    def description(self) -> str:
        return str(self.document.data.get("description", ""))

    @property
    def gpu(self) -> str:
        """The GPU that it is written for: a built-in one's name, or a machine file's path."""
        variant = self.variant()
        folder = Path() if ("gpu",) in self.changed else Path(self.file).parent
        try:
            path = machine_file(variant.settings.gpu, folder)
        except InputError as error:
            raise variant.error(str(error), "gpu") from None
        return path.stem if path.parent == FOLDER else str(path)

    def table(self) -> dict[str, Any]:
        """A copy of its keys, with the changes made, as `scenario_from_dict` takes them."""
        return copy.deepcopy(self.document.data)

    def variant(self, *layers: str) -> "Variant":
        """Its settings with these `[on.X]` tables laid over them in turn."""
        data = {key: value for key, value in self.document.data.items() if key != "on"}
        for layer in layers:
            data = _merged(data, self.document.data["on"][layer])
        try:
            return Variant(self, layers, msgspec.convert(data, Settings))
        except msgspec.ValidationError as error:
            keys, message = explain(data, Settings, error)
            if keys == ("size",):
                message = "`size` is for --set. In a file, write `m`, `n` and `k`."
            raise self.error(layers, message, keys) from None

    def on(self, machine: Machine) -> "Variant":
        """Its settings for one GPU: the target's table counts first, then the GPU's."""
        layers = self.document.data.get("on", {})
        target = _TARGETS.get(machine.target, machine.target)
        by_target = [key for key in layers if _TARGETS.get(key.lower(), key.lower()) == target]
        by_name = [key for key in layers if key.lower() == machine.name.lower() and key not in by_target]
        return self.variant(*by_target, *by_name)

    def line(self, layers: tuple[str, ...], keys: Keys) -> int | None:
        """The line that gives a key its value, under these `[on.X]` tables."""
        layer = next((each for each in reversed(layers) if _holds(self.document.data["on"][each], keys)), None)
        return self.document.line(*keys) if layer is None else self.document.line("on", layer, *keys)

    def error(self, layers: tuple[str, ...], message: str, keys: Keys) -> InputError:
        """An error placed at a key, or at the `--set` that gave its value."""
        for changed in self.changed:
            if keys and keys[: len(changed)] == changed[: len(keys)]:
                return InputError(f"--set {'.'.join(map(str, changed))}: {message}", self.file)
        return InputError(message, self.file, self.line(layers, keys) or 1)


class Variant(Struct, frozen=True):
    """A scenario's settings for one GPU, which still know their lines."""

    scenario: Scenario
    layers: tuple[str, ...]
    settings: Settings

    def error(self, message: str, *keys: str | int) -> InputError:
        """An error placed at a key."""
        return self.scenario.error(self.layers, message, keys)

    def step_error(self, message: str, origin: Origin) -> InputError:
        """An error placed at a step."""
        return InputError(f"in `{origin.text}`: {message}", self.scenario.file, origin.line)

    def line(self, *keys: str | int) -> int:
        return self.scenario.line(self.layers, keys) or 1

    def steps(self, role: str, section: str) -> tuple[Step, ...]:
        """The parsed prologue, loop or epilogue of a role."""
        texts = getattr(self.settings.roles[role], section)
        limits.require_within(len(texts), limits.SCENARIO_STEPS, "steps", self.scenario.file, self.line("roles", role))
        steps = []
        for index, text in enumerate(texts):
            try:
                steps.append(parse_step(text, self.line("roles", role, section, index)))
            except StepError as error:
                raise self.error(f"in `{text.strip()}`: {error}", "roles", role, section, index) from None
        return tuple(steps)

    def dimensions(self, value: Dimensions, counts: tuple[int, ...], example: str, *keys: str) -> tuple[int, ...]:
        """A key's value as one of `counts` positive numbers."""
        numbers = split_dimensions(value)
        if len(numbers) not in counts or not all(0 < number <= 1 << 16 for number in numbers):
            raise self.error(f'`{keys[-1]}` cannot be {value!r}. Write positive sizes, as in "{example}".', *keys)
        return numbers

    def dtype(self, key: str, allowed: tuple[str, ...]) -> str:
        """The data type that a key names, under its usual name."""
        text = getattr(self.settings, key)
        name = dtype_name(text)
        if name is None or name not in allowed:
            raise self.error(f"`{key}` cannot be '{text}'. Choose from: {', '.join(allowed)}.", key)
        return name


def split_dimensions(value: object) -> tuple[int, ...]:
    """The numbers of "256x256x64", 8 or [256, 256, 64]; none if it is anything else."""
    words = map(str, value) if isinstance(value, list) else re.split("[xX\u00d7*]", str(value))
    digits = [word.strip() for word in words]
    return tuple(map(int, digits)) if all(re.fullmatch("[0-9]{1,12}", word) for word in digits) else ()


def _merged(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in layer.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if nested else value
    return merged


def _holds(table: Any, keys: Keys) -> bool:
    for key in keys:
        if isinstance(table, list):
            return True
        if not isinstance(table, dict) or key not in table:
            return False
        table = table[key]
    return bool(keys)
