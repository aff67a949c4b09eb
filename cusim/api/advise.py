"""Finding what to change in a schedule or kernel."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cusim.api.display import Displayed
from cusim.optimize.advice.study import Study, study
from cusim.predict.inputs import check_input
from cusim.predict.options import Arguments, InputPath, Options, Settings
from cusim.report.advice import advice_blocks, advice_dict
from cusim.report.tables import Block


class Advice(Displayed):
    """What `advise` found."""

    def __init__(self, found: Study) -> None:
        self._study = found

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The safe changes that gain, the best first, as in the JSON."""
        return list(self.to_dict()["changes"])

    @property
    def findings(self) -> int:
        """How many findings `check` has. While there are any, no change is tried."""
        return self._study.findings

    def blocks(self) -> Sequence[Block]:
        return advice_blocks(self._study)

    def to_dict(self) -> dict[str, Any]:
        return advice_dict(self._study)


def advise(
    source: InputPath,
    *,
    gpu: InputPath | None = None,
    waves: int | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    kernel: str | None = None,
    args: Arguments | None = None,
    lds: int | None = None,
    unknown_cost: int | None = None,
    seed: int = 0,
    waive: Iterable[str | int] | str = (),
    progress: Callable[[float], None] = lambda _: None,
) -> Advice:
    """Try changes to the waits, barriers, priorities, LDS layout and packed instructions, and rank the safe ones.

    The options are those of `run` and `check`. No file is written. `progress` hears what share of the work is done.
    """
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
    )
    verdict, workload, machine = check_input(source, options, waive)
    return Advice(study(source, options, workload, machine, verdict, progress))
