"""Predicting a traced kernel without its recorded times, beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cusim.analysis.difference import difference
from cusim.analysis.summary import summarize
from cusim.api.display import Displayed, Drawn
from cusim.api.result import Result
from cusim.api.trace import open_trace, traced_workload
from cusim.engine.memory import memory_setting
from cusim.engine.simulate import simulate
from cusim.errors import InputError
from cusim.machine.description import Machine
from cusim.predict.inputs import InputPath, Settings
from cusim.report.accuracy import accuracy_blocks
from cusim.report.keys import difference_keys
from cusim.report.plot import Runs
from cusim.report.replay import ReplayOutcome, relative_error, replay_blocks
from cusim.report.tables import Block
from cusim.traces.measured import measured_timeline
from cusim.traces.trace import Trace
from cusim.traces.write import write_trace

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Replay(Drawn):
    """A trace and its prediction. Its pictures show the two timelines, one above the other."""

    measured: Result
    predicted: Result
    _pair: ReplayOutcome
    _trace: Trace

    @property
    def error(self) -> float | None:
        """Predicted over measured cycles, less 1: for an iteration, or for the whole run if there is no loop."""
        return relative_error(*self._pair.cycles)

    def blocks(self, *, lines: bool = False) -> Sequence[Block]:
        return replay_blocks(self._pair, lines=lines)

    def to_dict(self) -> dict[str, Any]:
        return _keys(self._pair)

    def write_trace(self, folder: str | Path) -> None:
        """Write the prediction as `rocprofv3 --att` would, with the trace's own wave file names and code rows."""
        write_trace(self.predicted._runs()[0][1], folder, like=self._trace)

    def _runs(self) -> Runs:
        return [*self.measured._runs(), *self.predicted._runs()]

    def __repr__(self) -> str:
        return f"<Replay {self.measured.name!r}: error {self.error or 0:+.1%}>"


@dataclass(frozen=True, eq=False, repr=False)
class Accuracy(Displayed):
    """Predicted against measured cycles for several traces."""

    _pairs: tuple[ReplayOutcome, ...]
    skipped: Mapping[str, str]  # traces that hold nothing to replay, and why

    @property
    def errors(self) -> list[float | None]:
        """Each replay's `error`, in the order given."""
        return [relative_error(*pair.cycles) for pair in self._pairs]

    def blocks(self) -> Sequence[Block]:
        return accuracy_blocks(self._pairs, self.skipped)

    def to_dict(self) -> list[dict[str, Any]]:
        return [_keys(pair) for pair in self._pairs]

    def figure(self) -> "Figure":
        """Predicted against measured, for the traces that have a loop, or for all if none has."""
        from cusim.report.agreement import AgreementPoint, agreement_figure

        looping = [pair for pair in self._pairs if pair.measured.loop]
        points = []
        for pair in looping or self._pairs:
            low, high = (loop.p5, loop.p95) if (loop := pair.measured.loop) else (None, None)
            points.append(AgreementPoint(pair.measured.name, *pair.cycles, pair.measured.gpu, low, high))
        recorded = all(pair.measured.measured for pair in self._pairs)
        return agreement_figure(
            points,
            measured_on="AMD thread traces" if recorded else "traces, some of them simulated",
            quantity="cycles per iteration" if looping else "cycles",
        )

    def plot(self, path: str | Path) -> None:
        """Write the figure as PNG, SVG or PDF."""
        from cusim.report.drawing import save_figure

        save_figure(self.figure(), Path(path))

    def _picture(self) -> "Figure":
        return self.figure()

    def __repr__(self) -> str:
        return f"<Accuracy of {len(self._pairs)} traces>"


def replay(
    path: InputPath,
    *,
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    engine: int | None = None,
    kernel: str | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
) -> Replay:
    """Simulate every instruction on the paths that a trace's waves took. Options are those of `trace` and `run`.

    With `memory="l2"` the differences are taken over the fastest tenth of the iterations, where memory was quiet.
    """
    setting = memory_setting(memory)
    recorded, machine = open_trace(path, gpu=gpu, settings=settings, engine=engine, kernel=kernel)
    return _replay(recorded, machine, setting, waves, unknown_cost, seed)


def accuracy(
    *paths: InputPath,
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    engine: int | None = None,
    kernel: str | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
    progress: Callable[[str], None] | None = None,
) -> Accuracy:
    """`replay` each trace, one at a time, and keep the figures. `progress` is told of each as it starts."""
    setting = memory_setting(memory)
    pairs, skipped = [], {}
    for number, path in enumerate(paths, start=1):
        if progress:
            progress(f"Replaying {path} ({number} of {len(paths)})")
        recorded, machine = open_trace(path, gpu=gpu, settings=settings, engine=engine, kernel=kernel)
        if recorded.waves:
            pairs.append(_replay(recorded, machine, setting, waves, unknown_cost, seed)._pair)
        else:
            skipped[str(path)] = "it has no wave files"
    if not pairs:
        raise InputError("there is nothing to replay. Give at least one trace with wave files (se*_wv*.json)")
    return Accuracy(tuple(pairs), skipped)


def _replay(
    recorded: Trace, machine: Machine, memory: str | int, waves: int | None, unknown_cost: int | None, seed: int
) -> Replay:
    workload = traced_workload(recorded, machine, waves, unknown_cost)
    real = measured_timeline(recorded, workload, machine)
    model = simulate(workload, machine, memory, seed=seed, skip=False)
    measured = summarize(real)
    predicted = summarize(model, conflicts=measured.conflicts)
    apart = difference(real, model, fastest=memory == "l2")
    pair = ReplayOutcome(measured, predicted, apart)
    return Replay(Result(pair.measured, real), Result(pair.predicted, model), pair, recorded)


def _keys(pair: ReplayOutcome) -> dict[str, Any]:
    return {
        "error": relative_error(*pair.cycles),
        "predicted": Result(pair.predicted, None).to_dict(),
        "measured": Result(pair.measured, None).to_dict(),
        "difference": difference_keys(pair.difference, pair.measured.code),
    }
