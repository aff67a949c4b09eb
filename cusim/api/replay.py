"""Predicting a traced kernel without its recorded times, beside them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cusim.analysis.difference import Difference
from cusim.api.display import Displayed, Drawn
from cusim.api.result import Result
from cusim.errors import InputError
from cusim.predict.options import InputPath, Options, Settings
from cusim.predict.replay import ReplayOutcome, open_trace, relative_error, replay_trace
from cusim.report.accuracy import accuracy_blocks
from cusim.report.keys import difference_keys
from cusim.report.plot import Runs
from cusim.report.replay import replay_blocks
from cusim.report.tables import Block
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

    def _difference(self) -> Difference:
        return self._pair.difference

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
    options = Options(
        gpu=gpu, waves=waves, settings=settings, kernel=kernel, unknown_cost=unknown_cost, memory=memory, seed=seed
    )
    recorded, machine = open_trace(path, engine, options)
    pair, real, model = replay_trace(recorded, machine, options)
    return Replay(Result(pair.measured, real), Result(pair.predicted, model), pair, recorded)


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
    options = Options(
        gpu=gpu, waves=waves, settings=settings, kernel=kernel, unknown_cost=unknown_cost, memory=memory, seed=seed
    )
    pairs, skipped = [], {}
    for number, path in enumerate(paths, start=1):
        if progress:
            progress(f"Replaying {path} ({number} of {len(paths)})")
        recorded, machine = open_trace(path, engine, options)
        if recorded.waves:
            pairs.append(replay_trace(recorded, machine, options)[0])
        else:
            skipped[str(path)] = "it has no wave files"
    if not pairs:
        raise InputError("there is nothing to replay. Give at least one trace with wave files (se*_wv*.json)")
    return Accuracy(tuple(pairs), skipped)


def _keys(pair: ReplayOutcome) -> dict[str, Any]:
    return {
        "error": relative_error(*pair.cycles),
        "predicted": Result(pair.predicted, None).to_dict(),
        "measured": Result(pair.measured, None).to_dict(),
        "difference": difference_keys(pair.difference, pair.measured.code),
    }
