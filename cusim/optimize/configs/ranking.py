"""Predicting the launch of each config, and ordering them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from cusim.analysis.residency import Residency
from cusim.errors import CusimError, InputError
from cusim.isa.opcodes import TARGETS
from cusim.isa.triton import KernelFile
from cusim.machine.description import Machine
from cusim.machine.occupancy import DoesNotFitError
from cusim.optimize.workers import local_workers
from cusim.predict.chip import ChipEstimate
from cusim.predict.inputs import machine_with, read_code, resolve_launch
from cusim.predict.options import Options
from cusim.predict.prediction import predict

if TYPE_CHECKING:
    from cusim.optimize.configs.compile import CompiledConfig, KernelCall

Progress = Callable[[float, str], None]  # hears the share of the work that is done, and words for it


class Predicted(NamedTuple):
    chip: ChipEstimate
    occupancy: Residency
    loop_limit: str  # the sentence of `cusim run`
    assumptions: tuple[str, ...]


class Refused(NamedTuple):
    reason: str
    would_run: bool = False  # the GPU could run it, and it is cusim that cannot


class RankedConfig(NamedTuple):
    config: Any  # a triton.Config
    compiled: "CompiledConfig | None"
    outcome: Predicted | Refused

    @property
    def seconds(self) -> float:
        return self.outcome.chip.seconds if isinstance(self.outcome, Predicted) else math.inf


def triton_machine(options: Options) -> Machine:
    assert options.gpu is not None
    machine = machine_with(options.gpu, options)
    if machine.target not in TARGETS:
        raise InputError(f"cusim reads AMD code only, so it cannot rank Triton's configs for {machine.name}")
    return machine


def rank_configs(
    call: "KernelCall", configs: Sequence[Any], options: Options, jobs: int, progress: Progress
) -> list[RankedConfig]:
    """The fastest first, and last those with no time, in the order given."""
    total, ticks = len(configs), count(1)

    def report(done: int, verb: str, start: float) -> None:
        progress(start + done / total / 2, f"{verb} {done} of {total} configs of {call.name}")

    target = triton_machine(options).target
    built = call.compile_each(configs, target, jobs, lambda: report(next(ticks), "compiled", 0))
    outcomes: dict[int, Predicted | Refused] = {
        at: Refused(each) for at, each in enumerate(built) if isinstance(each, str)
    }
    codes = {at: each for at, each in enumerate(built) if not isinstance(each, str)}
    places = list(codes)
    tasks = [(each.file, replace(options, args=each.args)) for each in codes.values()]
    with local_workers(min(jobs, len(tasks))) as workers:
        for number, outcome in workers.finish(_predicted, tasks):
            outcomes[places[number]] = outcome
            report(len(outcomes), "predicted", 0.5)
    ranked = (RankedConfig(config, codes.get(at), outcomes[at]) for at, config in enumerate(configs))
    return sorted(ranked, key=lambda each: each.seconds)


def _predicted(task: tuple[KernelFile, Options]) -> Predicted | Refused:
    file, options = task
    try:
        summary, _, chip, _ = predict(resolve_launch(read_code(file, options), options), options)
    except DoesNotFitError as error:
        return Refused("does not fit: " + str(error).removeprefix(f"{file.path}: "))
    except CusimError as error:
        return Refused("cannot be simulated: " + str(error).removeprefix(f"{file.path}: "), would_run=True)
    assert chip
    return Predicted(chip, summary.occupancy, summary.limit, summary.assumptions)
