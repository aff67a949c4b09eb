"""Compiling the configs of one call of a Triton kernel, for a GPU that is not there.

Triton's own launcher specializes the arguments, so the code is that which the same call would run.
"""

import copy
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cusim.emulator.paths.kernel_args import BLOCK_SIZES, GRID_SIZES, WORKGROUP_IDS
from cusim.emulator.semantics.registers import LANES
from cusim.errors import InputError, MissingToolError, suggestion
from cusim.isa.triton import KernelFile, kernel_file
from cusim.optimize.configs.tensors import tensor

try:
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.backends.driver import decompose_descriptor
    from triton.compiler import make_backend
    from triton.runtime import Autotuner, Heuristics, JITFunction, driver
except ImportError as error:
    raise MissingToolError(f"ranking configs needs Triton ({error}). Run `pip install 'cusim[triton]'`") from None

Values = dict[str, Any]
_CONFIG_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override")


class CompiledConfig(NamedTuple):
    kernel: Any  # Triton's object
    file: KernelFile
    args: dict[str | int, int | float]  # as `cusim.run` takes them, with the grid


@dataclass(frozen=True, eq=False)
class _AbsentGpu:
    """A driver for Triton. It is its own device, so that what it compiles is kept apart from a real GPU's code."""

    target: GPUTarget

    def get_current_target(self) -> GPUTarget:
        return self.target

    def get_current_device(self) -> object:
        return self

    def get_current_stream(self, device: object) -> None:
        return None


class KernelCall:
    """A kernel, under any `@triton.autotune` and `@triton.heuristics`, with its grid and arguments."""

    def __init__(self, kernel: Any, grid: Any, args: Sequence[Any] | Mapping[str, Any], kwargs: Values) -> None:
        self._layers = layers_of(kernel)
        self._function, self._grid = self._layers[-1], grid
        self.name: str = self._function.__name__
        names = self._function.arg_names
        if not isinstance(args, Mapping | list | tuple):
            raise InputError(f"give the arguments of {self.name} as a list or a dict, not a {type(args).__name__}")
        if not isinstance(args, Mapping) and len(args) > len(names):
            raise InputError(f"{self.name} takes {len(names)} arguments, not {len(args)}: {', '.join(names)}")
        named = dict(args) if isinstance(args, Mapping) else dict(zip(names, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise InputError(f"argument {min(twice)} of {self.name} is given twice")
        self._args = {name: _for_triton(value) for name, value in (named | kwargs).items()}

    def configs(self, given: Any, *, pruned: bool = True) -> list[triton.Config]:
        """Those that are given, as `triton.Config` or dicts, or else those that the kernel's autotuner would try."""
        tuner = next((each for each in self._layers if isinstance(each, Autotuner)), None)
        if given is None and tuner and tuner.early_config_prune and pruned:
            given = tuner.early_config_prune(tuner.configs, self._args, **self._args, grid=self._grid, warmup=False)
        elif given is None:
            given = tuner.configs if tuner else [{}]
        if not (configs := list(map(_config, [given] if isinstance(given, triton.Config | Mapping) else given))):
            raise InputError(f"{self.name} has no configs to rank")
        return configs

    def compile_each(
        self, configs: Sequence[triton.Config], target: str, jobs: int, progress: Callable[[], None]
    ) -> list[CompiledConfig | str]:
        """Each config's code, or why it has none. Triton's compiler releases the GIL, so threads use all cores."""
        with self._compiling_for(target):
            launches = [self._launch(config) for config in configs]
            pool = ThreadPoolExecutor(jobs)
            try:
                futures = [pool.submit(self._compile, *each) for each in launches]
                for _ in as_completed(futures):
                    progress()
            finally:
                pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures]

    @contextmanager
    def _compiling_for(self, target: str) -> Iterator[None]:
        gpu, before = _AbsentGpu(GPUTarget("hip", target, LANES)), driver._active  # `active` would look for a GPU
        driver.set_active(gpu)
        try:
            self._function.device_caches[gpu]  # made before threads race for it
            yield
        finally:
            driver.set_active(before)
            self._function.device_caches.pop(gpu, None)

    def _launch(self, config: triton.Config) -> tuple[Values, tuple[int, ...]]:
        """The values of all parameters and options, and the grid."""
        function, own = self._function, config.all_kwargs()
        if twice := self._args.keys() & config.kwargs.keys():
            raise InputError(f"{min(twice)} is both an argument of {self.name} and part of a config")
        values = own | self._args
        if config.pre_hook and any(map(_is_descriptor, values.values())):
            # The hook gives descriptors their block shapes. It must not reach the caller's descriptors or data.
            harmless = {name: _without_data(value) for name, value in values.items()}
            config.pre_hook(harmless)
            values |= {name: value for name, value in harmless.items() if _is_descriptor(value)}
        for layer in self._layers:
            for name, heuristic in layer.values.items() if isinstance(layer, Heuristics) else ():
                values[name] = heuristic(values)
        values = {each.name: each.default for each in function.params if each.has_default} | values
        options = vars(make_backend(driver.active.get_current_target()).parse_options({}))
        known = {*function.arg_names, *options, *_CONFIG_OPTIONS}
        if unknown := sorted(map(str, values.keys() - known)):
            raise InputError(f"{self.name} has no parameter '{unknown[0]}'. {suggestion(unknown[0], known)}")
        if missing := [name for name in function.arg_names if name not in values]:
            raise InputError(f"neither the arguments nor the config give {self.name} its {', '.join(missing)}")
        return values, _sizes(self._grid(values) if callable(self._grid) else self._grid)

    def _compile(self, values: Values, grid: tuple[int, ...]) -> CompiledConfig | str:
        try:
            compiled = self._function.run(grid=grid, warmup=True, **values)
        except Exception as error:  # Triton refuses a config with assertions and built-in errors, as well as its own
            return f"does not compile: {_reason(error)}"
        file = kernel_file(compiled, None, None)
        assert file.triton
        flat = _flattened(tuple(compiled.src.signature.values()), [values[name] for name in compiled.src.signature])
        names = dict(enumerate(file.triton.names))
        args: dict[str | int, int | float] = {
            at if names.get(at) in (None, *GRID_SIZES, *BLOCK_SIZES, *WORKGROUP_IDS) else names[at]: value
            for at, value in enumerate(flat)
            if isinstance(value, int | float)
        }
        return CompiledConfig(compiled, file, args | dict(zip(GRID_SIZES, grid, strict=False)))


def layers_of(kernel: Any) -> list[Any]:
    """The decorators' objects from the outside in, and last the `@triton.jit` function."""
    layers = [kernel]
    while not isinstance(layers[-1], JITFunction):
        if not hasattr(layers[-1], "fn"):
            interpreted = " Unset TRITON_INTERPRET." * triton.knobs.runtime.interpret
            raise InputError(f"the kernel must be a @triton.jit function, not a {type(kernel).__name__}.{interpreted}")
        layers.append(layers[-1].fn)
    return layers


def _config(given: Any) -> triton.Config:
    if isinstance(given, triton.Config):
        return given
    if not isinstance(given, Mapping):
        raise InputError(f"a config is a triton.Config or a dict, not a {type(given).__name__}")
    options = dict.fromkeys(_CONFIG_OPTIONS) | {key: given[key] for key in _CONFIG_OPTIONS if key in given}
    return triton.Config({key: value for key, value in given.items() if key not in options}, **options)


def _sizes(grid: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, grid if isinstance(grid, Sequence) else [grid]))
    except TypeError:
        sizes = ()
    if not 1 <= len(sizes) <= len(GRID_SIZES) or min(sizes) < 1:
        raise InputError(f"a grid is one to three positive integers, or a function that gives them, not {grid!r}")
    return sizes


def _for_triton(value: Any) -> Any:
    """Triton takes neither NumPy's numbers nor its arrays."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return tensor(value.shape, value.dtype, [stride // value.itemsize for stride in value.strides])
    return tuple(map(_for_triton, value)) if type(value) is tuple else value


def _is_descriptor(value: Any) -> bool:
    return hasattr(value, "block_shape")


def _without_data(value: Any) -> Any:
    if _is_descriptor(value):
        value = copy.copy(value)
        value.base, value.block_shape = _without_data(value.base), list(value.block_shape)
    elif hasattr(value, "data_ptr"):
        return tensor(value.shape, value.dtype, value.stride())
    return value


def _flattened(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """A value for each argument of the compiled code."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, tuple):
            yield from _flattened(kind, value)
        elif kind.startswith("tensordesc"):
            yield from decompose_descriptor(value)
        elif kind != "constexpr":
            yield float(value) if kind.startswith(("fp", "bf")) else value


def _reason(error: BaseException) -> str:
    """The innermost message, without the source that Triton quotes before it."""
    while error.__cause__:
        error = error.__cause__
    lines = str(getattr(error, "error_message", None) or error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
