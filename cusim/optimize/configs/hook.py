"""The `perf_model` of Triton's autotuner, which asks for the time of one config after another."""

import inspect
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

from cusim.optimize.configs.compile import KernelCall, layers_of
from cusim.optimize.configs.ranking import Progress, RankedConfig, Refused, rank_configs
from cusim.predict.options import Options


class PerfModel:
    """Where the configs are known, the first question ranks them all at once, and the rest are answered from that."""

    def __init__(self, kernel: Any, configs: Any, options: Options, jobs: int, progress: Progress) -> None:
        self._kernel, self._configs, self._options, self._jobs, self._progress = (
            kernel,
            configs,
            options,
            jobs,
            progress,
        )
        self._unasked: dict[Hashable, RankedConfig] = {}
        if not inspect.isfunction(kernel):
            layers_of(kernel)

    def __call__(self, /, *, grid: Any, warmup: bool = False, **values: Any) -> float:
        """Milliseconds, as Triton's own timings are, or infinity. `values` are the call's arguments and a config's."""
        key = _key(values, grid)
        if key not in self._unasked:
            self._unasked = self._ranked(grid, values)
        ranked = self._unasked.pop(key)
        if isinstance(ranked.outcome, Refused) and ranked.outcome.would_run:
            warnings.warn(f"cusim ranks a config last, as it {ranked.outcome.reason}", stacklevel=2)
        return 1e3 * ranked.seconds

    def _ranked(self, grid: Any, values: dict[str, Any]) -> dict[Hashable, RankedConfig]:
        kernel = self._kernel() if inspect.isfunction(self._kernel) else self._kernel
        known = KernelCall(kernel, grid, values, {}).configs(self._configs, pruned=False)
        fitting = [each.all_kwargs() for each in known if _is_part(each.all_kwargs(), values)]
        asked: dict[str, Any] = max(fitting, key=len, default={})
        args = {name: value for name, value in values.items() if name not in asked}
        call = KernelCall(kernel, grid, args, {})
        configs = call.configs(self._configs) if fitting else []
        if not any(each.all_kwargs() == asked for each in configs):
            configs = call.configs(asked)
        ranked = rank_configs(call, configs, self._options, self._jobs, self._progress)
        return {_key(args | each.config.all_kwargs(), grid): each for each in ranked}


def _is_part(part: Mapping[str, Any], whole: Mapping[str, Any]) -> bool:
    return all(name in whole and whole[name] == value for name, value in part.items())


def _key(values: Mapping[str, Any], grid: Any) -> Hashable:
    """Equal for the questions about one config in one call. It keeps no tensor alive."""
    plain = (int, float, str)
    return id(grid), frozenset((name, each if isinstance(each, plain) else id(each)) for name, each in values.items())
