"""The points of a sweep. Each holds all that it needs, so a worker reads no file and none can change under it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from cusim import limits
from cusim.api.run import predict
from cusim.engine.memory import memory_setting
from cusim.errors import InputError, MissingToolError, suggestion
from cusim.files import read_bytes
from cusim.isa.kernel import Kernel
from cusim.isa.read import read_kernel
from cusim.machine.description import Machine
from cusim.machine.load import load_machine, with_values
from cusim.optimize.sweep.grid import Axes, Value
from cusim.optimize.sweep.journal import digest
from cusim.predict.inputs import Input, InputPath, Settings, is_machine_key, names_scenario, split_settings
from cusim.report.sweep import Row, infeasible_row, result_row
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import SCENARIO_KEYS, load_scenario, with_overrides
from cusim.schedule.parse.scenario import Scenario
from cusim.schedule.plan.resolve import plan
from cusim.version import __version__

INPUT = "input"  # the axis of a sweep over several
RUN_KEYS = ("gpu", "memory", "seed")  # what may vary beside the keys of scenarios and machines


@dataclass(frozen=True)
class SweptInput:
    """A scenario or kernel and its GPU, as read when the sweep began."""

    code: Scenario | Kernel
    machine: Machine
    digest: str


@dataclass(frozen=True)
class SweepPoint:
    """`options` are the keywords of `cusim.run` that the other fields leave."""

    subject: SweptInput
    settings: dict[str, object]
    options: dict[str, Any]
    version: str = ""

    @property
    def digest(self) -> str:
        options = self.options | {"args": list((self.options["args"] or {}).items())}
        return digest(self.version, self.subject.digest, list(self.settings.items()), options)


class Points:
    """Makes a point of any values of the axes. What is wrong at every point is an InputError at once."""

    def __init__(
        self, sources: Mapping[str, InputPath], axes: Axes, settings: Settings, options: dict[str, Any]
    ) -> None:
        own, changes = split_settings(settings)
        self._settings: dict[str, Any] = own | changes
        self._options = options
        gpu = options.pop("gpu") or self._settings.get("gpu")
        self._settings.pop("gpu", None)
        reading = {key: options.pop(key) for key in ("kernel", "unknown_cost")}
        self._subjects = {
            (name, value): _subject(source, gpu if value is None else str(value), **reading)
            for name, source in sources.items()
            for value in axes.get("gpu", [None])
        }
        self._first = next(iter(sources))
        if both := [key for key in axes if key in settings]:
            raise InputError(f"{both[0]} is both set and varied. Leave out one of the two.")
        unused = [key for key, value in (reading | options).items() if key in _KERNEL_FLAGS and value]
        if unused and not any(isinstance(each.code, Kernel) for each in self._subjects.values()):
            raise InputError(f"{_KERNEL_FLAGS[unused[0]]} is for assembly and code objects, not for scenarios")
        for value in axes.get("memory", ()):
            memory_setting(str(value))
        if not all(type(seed) is int and seed >= 0 for seed in axes.get("seed", ())):
            raise InputError("--vary seed: seeds are whole numbers from 0, as in seed=0:9")
        for key, given in self._settings.items():
            self._check("--set", key, [given])
        for key, values in axes.items():
            if key not in (INPUT, *RUN_KEYS):
                self._check("--vary", key, list(values))

    def at(self, values: Mapping[str, Value]) -> SweepPoint:
        subject = self._subjects[str(values.get(INPUT, self._first)), values.get("gpu")]
        settings = self._settings | {key: value for key, value in values.items() if key not in (INPUT, *RUN_KEYS)}
        options = self._options | {key: values[key] for key in ("memory", "seed") if key in values}
        options["memory"] = memory_setting(str(options["memory"]))
        return SweepPoint(subject, settings, options, __version__)

    def _check(self, flag: str, key: str, values: list[object]) -> None:
        """A key that takes none of its values, in any input, is a mistake rather than an infeasible point."""
        if not is_machine_key(key) and key.partition(".")[0] not in SCENARIO_KEYS:
            raise InputError(f"{flag} {key}: unknown key. {suggestion(key, {*SCENARIO_KEYS, *RUN_KEYS})}")
        problem = f"{key}: only a scenario has such a key. For a kernel, use the machine's, such as lds.latency"
        for subject in self._subjects.values():
            for value in values if is_machine_key(key) or isinstance(subject.code, Scenario) else ():
                try:
                    _changed(subject, {key: value})
                    return
                except InputError as error:
                    problem = f"{key}={value}: {_reason(error, subject).removeprefix(f'{key}: ')}"
        raise InputError(f"{flag} {problem}")


_KERNEL_FLAGS = {"kernel": "--kernel", "args": "--arg", "lds": "--lds", "unknown_cost": "--unknown-cost"}


def evaluate(point: SweepPoint) -> Row:
    """The figures of `cusim run` at a point, or the reason why there are none."""
    if point.version != __version__:
        raise MissingToolError(f"a worker has cusim {__version__}, not {point.version}. Install the same on all.")
    options = dict(point.options)
    waves, args, lds = (options.pop(key) for key in ("waves", "args", "lds"))
    try:
        code, machine = _changed(point.subject, point.settings)
        if isinstance(code, Scenario):
            workload = lower(plan(code, machine))
            if waves not in (None, len(workload.groups[0])):
                raise InputError(f"it has {len(workload.groups[0])} waves, not the {waves} of --waves")
        else:
            from cusim.emulator.paths.compiled import kernel_workload

            workload = kernel_workload(code, machine, waves=waves, args=args, lds=lds)
        result = predict(Input(workload, machine), **options)
    except InputError as error:
        return infeasible_row(_reason(error, point.subject))
    return result_row(result._summary, result._chip, workload.resources)


def _subject(source: InputPath, gpu: Any, kernel: str | None, unknown_cost: int | None) -> SweptInput:
    code: Scenario | Kernel
    if names_scenario(source):
        code = load_scenario(source)
        machine = load_machine(gpu or code.gpu)
        content = digest(code.document.data)
    else:
        target = load_machine(gpu).target if gpu else None
        code = read_kernel(Path(source), kernel=kernel, target=target, unknown_cost=unknown_cost)
        machine = load_machine(gpu or code.target)
        content = digest(read_bytes(Path(source), limits.ASSEMBLY_BYTES), code.name, unknown_cost)
    machine = msgspec.structs.replace(machine, provenance={})  # most of its bytes, and of no use to a worker
    return SweptInput(code, machine, digest(content, msgspec.to_builtins(machine)))


def _changed(subject: SweptInput, settings: Settings) -> tuple[Scenario | Kernel, Machine]:
    """A kernel swept beside scenarios takes only the machine's keys."""
    own, changes = split_settings(settings)
    code = with_overrides(subject.code, own) if isinstance(subject.code, Scenario) else subject.code
    return code, with_values(subject.machine, changes) if changes else subject.machine


def _reason(error: InputError, subject: SweptInput) -> str:
    """The message without its file, which the row already names."""
    return re.sub(rf"^(?:{re.escape(subject.code.file)}(?::\d+)?: )?(?:--set )?", "", str(error))
