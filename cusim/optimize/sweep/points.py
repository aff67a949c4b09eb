"""The points of a sweep. Each holds all that it needs, so a worker reads no file and none can change under it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from cusim.errors import InputError, MissingToolError, suggestion
from cusim.isa.kernel import Kernel
from cusim.machine.load import with_values
from cusim.memory.setting import memory_setting
from cusim.optimize.sweep.grid import Axes, Value
from cusim.optimize.sweep.journal import digest
from cusim.optimize.sweep.rows import Row, infeasible_row, result_row
from cusim.predict.inputs import SourceFile, read_source, resolve_launch
from cusim.predict.options import InputPath, Options, is_machine_key
from cusim.predict.prediction import predict
from cusim.schedule.parse.load import SCENARIO_KEYS, with_overrides
from cusim.schedule.parse.scenario import Scenario
from cusim.version import __version__

INPUT = "input"  # the axis of a sweep over several
RUN_KEYS = ("gpu", "memory", "seed")  # what may vary beside the keys of scenarios and machines


@dataclass(frozen=True)
class SweepPoint:
    read: SourceFile  # as it was when the sweep began, with no settings
    read_digest: str
    options: Options
    version: str

    @property
    def digest(self) -> str:
        given = vars(self.options) | {"gpu": None}  # `read` has the machine
        listed = {key: list(value.items()) if isinstance(value, Mapping) else value for key, value in given.items()}
        return digest(self.version, self.read_digest, listed)


class Points:
    """Makes a point of any values of the axes. What is wrong at every point is an InputError at once."""

    def __init__(self, sources: Mapping[str, InputPath], axes: Axes, options: Options) -> None:
        if both := [key for key in axes if key in (options.settings or {})]:
            raise InputError(f"{both[0]} is both set and varied. Leave out one of the two.")
        self._options = options
        self._settings: dict[str, Any] = options.scenario_settings | options.machine_settings
        set_gpu = self._settings.pop("gpu", None)
        gpus: dict[Value | None, Any] = {value: str(value) for value in axes.get("gpu", ())}
        self._read = {
            (name, value): _read(source, replace(options, gpu=gpu, settings=None))
            for name, source in sources.items()
            for value, gpu in (gpus or {None: options.gpu or set_gpu}).items()
        }
        self._first = next(iter(sources))
        if options.kernel_flags and not any(isinstance(read.code, Kernel) for read, _ in self._read.values()):
            raise InputError(f"{options.kernel_flags[0]} is for assembly and code objects, not for scenarios")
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
        read = self._read[str(values.get(INPUT, self._first)), values.get("gpu")]
        settings = self._settings | {key: value for key, value in values.items() if key not in (INPUT, *RUN_KEYS)}
        varied: dict[str, Any] = {key: values[key] for key in ("memory", "seed") if key in values}
        return SweepPoint(*read, replace(self._options, settings=settings, **varied), __version__)

    def _check(self, flag: str, key: str, values: list[object]) -> None:
        """A key that takes none of its values, in any input, is a mistake rather than an infeasible point."""
        if not is_machine_key(key) and key.partition(".")[0] not in SCENARIO_KEYS:
            raise InputError(f"{flag} {key}: unknown key. {suggestion(key, {*SCENARIO_KEYS, *RUN_KEYS})}")
        problem = f"{key}: only a scenario has such a key. For a kernel, use the machine's, such as lds.latency"
        for read, _ in self._read.values():
            for value in values if is_machine_key(key) or isinstance(read.code, Scenario) else ():
                try:
                    _changed(read, Options(settings={key: value}))
                    return
                except InputError as error:
                    problem = f"{key}={value}: {_reason(error, read).removeprefix(f'{key}: ')}"
        raise InputError(f"{flag} {problem}")


def evaluate(point: SweepPoint) -> Row:
    """The figures of `cusim run` at a point, or the reason why there are none."""
    if point.version != __version__:
        raise MissingToolError(f"a worker has cusim {__version__}, not {point.version}. Install the same on all.")
    try:
        loaded = resolve_launch(_changed(point.read, point.options), point.options)
        prediction = predict(loaded, point.options)
    except InputError as error:
        return infeasible_row(_reason(error, point.read))
    return result_row(prediction.summary, prediction.chip, prediction.timeline.workload.resources)


def _read(source: InputPath, options: Options) -> tuple[SourceFile, str]:
    """With a digest of all that was read."""
    code, machine, file = read_source(source, options)
    content = code.document.data if isinstance(code, Scenario) else file and (file.data, repr(file.triton))
    machine = msgspec.structs.replace(machine, provenance={})  # most of its bytes, and of no use to a worker
    return SourceFile(code, machine, file), digest(content, msgspec.to_builtins(machine))


def _changed(read: SourceFile, options: Options) -> SourceFile:
    """A kernel swept beside scenarios takes only the machine's keys."""
    code = with_overrides(read.code, options.scenario_settings) if isinstance(read.code, Scenario) else read.code
    return SourceFile(code, with_values(read.machine, options.machine_settings), read.file)


def _reason(error: InputError, read: SourceFile) -> str:
    """The message without its file, which the row already names."""
    return re.sub(rf"^(?:{re.escape(read.code.file)}(?::\d+)?: )?(?:--set )?", "", str(error))
