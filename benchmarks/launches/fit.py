"""Fit the parameters of one GPU to timed launches, and print them for its machine file.

    python -m benchmarks.launches.fit TABLE CLONE mi355x NAME ...

Every third kernel takes no part, so that its launches test the fit.
"""

from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.launches.timed import argument_parser, timed_launches
from cusim.machine.load import load_machine, parameters, with_values
from cusim.memory.dispatch import Floats
from cusim.predict.chip import time_launch
from cusim.predict.grid import Grid

EACH, SEED = 10, 1  # launches of each kernel
NUDGE = 0.1  # of a logarithm: simulated cycles are too rough for a smaller step
OUTLYING = 0.06  # errors beyond this count by their size, and not its square
STIFFNESS = 0.02  # keeps a parameter that the launches hardly show near its present value
STEPS = 3


def fitted(errors: Callable[[Floats], Floats], start: Floats) -> Floats:
    """Gauss-Newton on logarithms. The slopes are taken once, as each costs a simulation of every launch."""
    at, error = np.zeros(len(start)), errors(start)
    slopes = np.array([(error - errors(start * np.exp(-NUDGE * row))) / NUDGE for row in np.eye(len(start))]).T
    for _ in range(STEPS):
        step = np.zeros(len(start))
        for _ in range(20):
            weighted = slopes.T / np.maximum(np.abs(error + slopes @ step) / OUTLYING, 1)
            stiff = STIFFNESS * np.eye(len(start))
            step = -np.linalg.solve(weighted @ slopes + stiff, weighted @ error + stiff @ at)
        at += step
        error = errors(start * np.exp(at))
    return start * np.exp(at)


def fit(timed: Sequence[tuple[float, Grid]], gpu: str, names: Sequence[str]) -> dict[str, float]:
    machine = load_machine(gpu)
    present = [parameters(machine)[name] for name in names]

    def named(values: Floats) -> dict[str, float]:
        rounded = (float(f"{value:.3g}") for value in values)
        return {name: type(old)(new) for name, old, new in zip(names, present, rounded, strict=True)}

    def errors(values: Floats) -> Floats:
        trial = with_values(machine, named(values))
        for _, grid in timed:
            grid.machine = trial  # what the caches make of a launch does not hang on a fitted value
        found = np.log([time_launch(grid)[1].seconds * 1e6 / us for us, grid in timed])
        print(f"{np.abs(np.expm1(found)).mean():.1%}", *named(values).values(), flush=True)
        return found

    return named(fitted(errors, np.array(present, float)))


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("gpu")
    parser.add_argument("names", nargs="+", help="of the parameters, such as chip.launch_us")
    args = parser.parse_args()
    launches = [each for each in timed_launches(args.table, EACH, SEED) if each.gpu == args.gpu and not each.held_out]
    if not launches:
        parser.error(f"{args.table} has no launch on {args.gpu}")
    timed = [(each.us, Grid(*each.load(args.clone), each.options)) for each in launches]
    for name, value in fit(timed, args.gpu, args.names).items():
        print(f"{name} = {value}")


if __name__ == "__main__":
    main()
