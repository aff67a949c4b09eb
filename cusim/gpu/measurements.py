"""Measurement files: what `cusim validate` saw on a GPU, with all that is needed to predict it again."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cusim.errors import InputError
from cusim.files import write_text
from cusim.gpu.device import Identity
from cusim.gpu.survey.keys import survey_part
from cusim.gpu.trial import Outcome
from cusim.machine.description import Machine
from cusim.memory.setting import memory_setting
from cusim.schedule.parse.load import scenario_from_dict
from cusim.schedule.plan.operations import Plan
from cusim.schedule.plan.resolve import plan
from cusim.tomlfile import parse_toml, read_toml
from cusim.tomlwrite import toml_text

FORMAT = 2


class Run(Outcome, frozen=True, kw_only=True):
    """One scenario's outcome. `scenario` is the text of its file, with the changes of `--set` made."""

    name: str
    scenario: str
    case: str = ""  # in a file of several problems, runs of the same one are ranked together


class Measurements(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One call of `cusim validate`."""

    cusim: str  # its version
    date: str
    compiler: str
    memory: str  # the setting that predicts these runs
    device: Identity
    runs: Annotated[tuple[Run, ...], Meta(min_length=1)]


def write_measurements(measurements: Measurements, path: Path) -> None:
    """Replace `path` with a measurement file."""
    table = {"format": FORMAT, **msgspec.to_builtins(measurements)}
    heading = "Measured by `cusim validate`. To compare the model with it: cusim validate --from THIS_FILE"
    write_text(path, toml_text(table, heading))


def read_measurements(path: Path, machine_of: Callable[[Identity], Machine]) -> tuple[Measurements, list[Plan]]:
    """A measurement or survey file, and the plan of each of its runs for the machine that stands for its device."""
    document = read_toml(path, "measurement", FORMAT)
    if not document.data.get("runs"):
        remedy = "Give a file that `cusim validate --save` or `cusim survey` wrote."
        raise InputError(f"holds no measurements. {remedy}", path)
    measurements = document.convert(survey_part(document.data, Measurements), Measurements)
    try:
        memory_setting(measurements.memory)
    except InputError as error:
        raise document.error(str(error), "memory") from None
    machine, plans = machine_of(measurements.device), []
    for number, run in enumerate(measurements.runs):
        try:
            plans.append(
                plan(scenario_from_dict(parse_toml(run.scenario, run.name, "scenario").data, run.name), machine)
            )
        except InputError as error:
            raise document.error(f"in the scenario that starts here: {error}", "runs", number, "scenario") from None
    return measurements, plans


def measurement_files(path: Path) -> list[Path]:
    """`path`, or the TOML files in it if it is a folder."""
    if not path.is_dir():
        return [path]
    files = sorted(each for each in path.iterdir() if each.suffix.lower() == ".toml" and not each.name.startswith("."))
    if not files:
        raise InputError("this folder holds no .toml file. Give one that `cusim validate --save` wrote to.", path)
    return files
