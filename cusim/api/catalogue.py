"""The built-in scenarios and GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cusim import limits
from cusim.api.display import Displayed
from cusim.errors import InputError, suggestion
from cusim.files import read_text, write_text
from cusim.machine.load import TARGET_GPUS, gpu_names, load_machine, machine_file
from cusim.report.tables import Block, Facts, Table
from cusim.schedule.parse.load import builtin_scenarios, load_scenario


@dataclass(frozen=True, eq=False)
class Catalogue(Displayed):
    """What ships with cusim, by name."""

    scenarios: Mapping[str, Mapping[str, Any]]
    gpus: Mapping[str, Mapping[str, Any]]

    def blocks(self) -> Sequence[Block]:
        width = max(len(each["gpu"]) for each in self.scenarios.values())
        scenarios = [(name, f"{each['gpu']:{width}}  {each['description']}") for name, each in self.scenarios.items()]
        gpus = [
            [name, each["target"], str(each["compute_units"]), f"{each['lds_bytes'] // 1024} KiB"]
            for name, each in self.gpus.items()
        ]
        return [
            Facts(scenarios, "Scenarios"),
            Table(["name", "target", "compute units", "LDS"], gpus, "llrr", "GPUs"),
            "Run a scenario with `cusim run NAME`. Copy a scenario or a GPU out for editing with `cusim copy NAME`.",
        ]

    def to_dict(self) -> dict[str, Any]:
        parts = {"scenarios": self.scenarios, "gpus": self.gpus}
        return {part: [{"name": name, **each} for name, each in entries.items()] for part, entries in parts.items()}


def catalogue() -> Catalogue:
    """The built-in scenarios and GPUs."""
    scenarios = {name: load_scenario(name) for name in builtin_scenarios()}
    machines = {name: load_machine(name) for name in gpu_names()}
    return Catalogue(
        {name: {"gpu": each.gpu, "description": each.description} for name, each in scenarios.items()},
        {
            name: {"target": each.target, "compute_units": each.chip.units, "lds_bytes": each.lds.size}
            for name, each in machines.items()
        },
    )


def copy(name: str, to: str | Path | None = None, *, force: bool = False) -> Path:
    """Copy a built-in scenario or GPU to a file or into a folder, by default the current one. Returns the file."""
    known = {gpu: machine_file(gpu) for gpu in gpu_names()} | builtin_scenarios()
    key = name.strip().lower().removesuffix(".toml")
    key = TARGET_GPUS.get(key, key)
    if key not in known:
        raise InputError(f"no built-in scenario or GPU is named '{name}'. {suggestion(name, known)}")
    target = Path(to or ".")
    if target.is_dir() or str(to).endswith("/"):
        target /= known[key].name
    elif target.suffix.lower() != ".toml":
        raise InputError("the copy's name must end in .toml, as that is how cusim knows such a file", target)
    if target.exists() and not force:
        raise InputError("exists already. Give another name, or replace it with --force", target)
    write_text(target, read_text(known[key], limits.TOML_BYTES))
    return target
