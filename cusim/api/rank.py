"""Ranking the configs of a Triton kernel, with no GPU."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from cusim.api.display import Displayed
from cusim.errors import InputError
from cusim.optimize.configs.ranking import Progress, RankedConfig, Refused, rank_configs, triton_machine
from cusim.optimize.workers import job_count
from cusim.predict.options import InputPath, Options, Settings
from cusim.report.configs import config_blocks, config_dict
from cusim.report.progress import showing
from cusim.report.tables import Block


class RankedConfigs(Displayed):
    """A row for each config, the fastest first. `pandas.DataFrame(ranked.rows)` takes them."""

    def __init__(self, name: str, gpu: str, ranked: Sequence[RankedConfig]) -> None:
        self._name, self._gpu, self._ranked = name, gpu, ranked

    @property
    def rows(self) -> list[dict[str, Any]]:
        """`run`, `check` and `advise` take a row's `file` with its `args`."""
        return list(map(config_dict, self._ranked))

    @property
    def configs(self) -> list[Any]:
        """The `triton.Config` of each row that has a time."""
        return [each.config for each in self._ranked if not isinstance(each.outcome, Refused)]

    @property
    def best(self) -> Any:
        """The fastest `triton.Config`."""
        if isinstance(outcome := self._ranked[0].outcome, Refused):
            raise InputError(f"no config of {self._name} has a time. The first {outcome.reason}")
        return self._ranked[0].config

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self._ranked)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.rows[index]

    def blocks(self) -> Sequence[Block]:
        return config_blocks(self._name, self._gpu, self._ranked)

    def to_dict(self) -> list[dict[str, Any]]:
        return self.rows

    def __repr__(self) -> str:
        return f"<RankedConfigs of {self._name} on {self._gpu}: {len(self)} configs>"


def rank(
    kernel: Any,
    configs: Iterable[Any] | None = None,
    grid: Any = None,
    args: Sequence[Any] | Mapping[str, Any] = (),
    *,
    gpu: InputPath,
    kwargs: Mapping[str, Any] | None = None,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> RankedConfigs:
    """Compile each config of a `@triton.jit` or `@gluon.jit` kernel for `gpu`, and rank them by predicted time.

    `grid`, `args` and `kwargs` are those of `kernel[grid](*args, **kwargs)`; `args` may also be a dict. A tensor may be
    PyTorch's, on any device, NumPy's or one of `cusim.tensor`. `configs` holds `triton.Config`s or dicts, by default
    those of the kernel's `@triton.autotune`. `memory` and `settings` are as for `run`, and `jobs` is by default all
    cores. `progress` hears the share that is done and words for it, which otherwise go to stderr.
    """
    from cusim.optimize.configs.compile import KernelCall

    options = Options(gpu=gpu, memory=memory, settings=settings)
    machine, call = triton_machine(options), KernelCall(kernel, grid, args, dict(kwargs or {}))
    with showing() as show:
        ranked = rank_configs(call, call.configs(configs), options, job_count(jobs), progress or show)
    return RankedConfigs(call.name, machine.name, ranked)


def perf_model(
    kernel: Any,
    configs: Iterable[Any] | None = None,
    *,
    gpu: InputPath,
    memory: str | int = "loaded",
    settings: Settings | None = None,
    jobs: int | None = None,
    progress: Progress = lambda share, words: None,
) -> Callable[..., float]:
    """A `perf_model` for `triton.autotune`'s `prune_configs_by`. It gives milliseconds, or infinity for a misfit.

    In a decorator, where the kernel has no name yet, give `lambda: kernel`. With that, or with `configs`, it works on
    all cores. The other options are those of `rank`.
    """
    from cusim.optimize.configs.hook import PerfModel

    options = Options(gpu=gpu, memory=memory, settings=settings)
    triton_machine(options)
    return PerfModel(kernel, None if configs is None else list(configs), options, job_count(jobs), progress)
