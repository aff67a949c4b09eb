"""Several schedules or kernels side by side."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cusim.api.display import Drawn
from cusim.api.result import Result
from cusim.errors import InputError
from cusim.predict.options import Arguments, InputPath, Options, Settings
from cusim.predict.prediction import predict_each
from cusim.report.compare import compare_blocks
from cusim.report.plot import Runs
from cusim.report.tables import Block


class Comparison(Drawn):
    """Results in the order given. Make one yourself to set any results side by side."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._results = tuple(results)
        if not self._results:
            raise InputError("there is nothing to compare. Give at least one scenario or kernel")

    def __getitem__(self, index: int) -> Result:
        return self._results[index]

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def blocks(self) -> Sequence[Block]:
        return compare_blocks([result._summary for result in self], [result._chip for result in self])

    def to_dict(self) -> list[dict[str, Any]]:
        return [result.to_dict() for result in self]

    def _runs(self) -> Runs:
        return [run for result in self for run in result._runs()]

    def __repr__(self) -> str:
        return f"Comparison({list(self)!r})"


def compare(
    *sources: InputPath,
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
    skip: bool = True,
    clock_mhz: float | None = None,
    l2_hit: float | None = None,
    llc_hit: float | None = None,
) -> Comparison:
    """`run` each source. Where scenarios and compiled kernels are mixed, each takes the options that apply to it."""
    options = Options(
        gpu=gpu,
        waves=waves,
        settings=settings,
        kernel=kernel,
        args=args,
        lds=lds,
        unknown_cost=unknown_cost,
        memory=memory,
        seed=seed,
        skip=skip,
        clock_mhz=clock_mhz,
        l2_hit=l2_hit,
        llc_hit=llc_hit,
    )
    return Comparison(Result(*each) for each in predict_each(sources, options))
