"""Fit the clock to the rows of published.csv that are marked "fit", and print it for the machine files.

    python -m benchmarks.chip.fit

A GEMM settles `dense_mhz` for its GPU and type. Attention settles `valu_power`.
"""

import math

from benchmarks.chip.cases import Case, published
from cusim.machine.load import load_machine, parameters

STEPS, CLOSE = 4, 0.003


def solved(case: Case, name: str, values: dict[str, float]) -> float:
    """The value at which the case takes its published time, by secants on logarithms."""

    def error(value: float) -> float:
        return math.log(case.predict(values | {name: value})["tflops"] / case.tflops)

    last = parameters(load_machine(case.gpu))[name]
    last_error, value = error(last), 1.1 * last
    for _ in range(STEPS):
        if abs(found := error(value)) < CLOSE or found == last_error:
            break
        last, last_error, value = value, found, value * (last / value) ** (found / (found - last_error))
    return float(f"{value:.3g}")


def main() -> None:
    fitted: dict[str, dict[str, float]] = {}
    # The power of the other types is reckoned from that of bf16, so it goes first.
    for case in sorted((case for case in published() if case.use == "fit"), key=lambda case: case.dtype != "bf16"):
        name = "chip.valu_power" if case.scenario == "attention" else f"chip.dense_mhz.{case.dtype}"
        values = fitted.setdefault(case.gpu, {})
        values[name] = solved(case, name, values)
        print(f"{case.gpu}: {name} = {values[name]:g}", flush=True)


if __name__ == "__main__":
    main()
