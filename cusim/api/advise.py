"""Finding what to change in a schedule or kernel."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from cusim.api.display import Displayed
from cusim.optimize.advice.editable import open_editable
from cusim.optimize.advice.study import Study, study
from cusim.optimize.advice.writing import Written, require_destination, write_advice
from cusim.predict.options import Arguments, InputPath, Options, Predictable, Settings
from cusim.report.advice import advice_blocks, advice_dict
from cusim.report.tables import Block


class Advice(Displayed):
    """What `advise` found."""

    def __init__(self, found: Study) -> None:
        self._study = found
        self._written: Written | None = None

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The safe changes that gain, the best first, as in the JSON."""
        return list(self.to_dict()["changes"])

    @property
    def findings(self) -> int:
        """How many faults `check` finds in the input. No change adds one."""
        return len(self._study.faults.findings)

    def write(self, path: str | Path) -> dict[str, Any]:
        """Write the scenario or assembly with the recommended changes made. Returns `written` of the JSON."""
        self._written = write_advice(self._study, Path(path))
        return dict(self.to_dict()["written"])

    def blocks(self) -> Sequence[Block]:
        return advice_blocks(self._study, self._written)

    def to_dict(self) -> dict[str, Any]:
        return advice_dict(self._study, self._written)


def advise(
    source: Predictable,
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
    write: str | Path | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> Advice:
    """Try small changes to a scenario or a kernel, and rank the safe ones by the cycles that they save.

    The options are those of `run` and `check`. `write` names a file for the input with the recommended changes made.
    `progress` hears what share of the work is done.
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
    editable = open_editable(source, options, waive)
    if write is not None:
        require_destination(Path(write), editable)
    advice = Advice(study(editable, progress))
    if write is not None:
        advice.write(write)
    return advice
