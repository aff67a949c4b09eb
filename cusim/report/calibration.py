"""What `cusim calibrate` prints."""

from collections.abc import Sequence

from cusim.gpu.calibration.derive import Unsettled
from cusim.gpu.calibration.run import Agreement, Parameter
from cusim.report.tables import Block, Table, bullets, number, signed_percent


def calibration_blocks(
    device: str,
    base: str,
    parameters: Sequence[Parameter],
    probes: Sequence[Agreement],
    unsettled: Sequence[Unsettled],
    notes: Sequence[str],
) -> list[Block]:
    """The microbenchmarks beside the engine, and the new parameters beside the old."""
    probe_rows = [
        [
            probe.name,
            number(probe.measured, 1),
            number(probe.simulated, 1),
            signed_percent(probe.simulated / probe.measured - 1),
            "sets a parameter" if probe.used else "check",
        ]
        for probe in probes
    ]
    parameter_rows = [
        [each.name, f"{each.value:,g}", "-" if each.before is None else f"{each.before:,g}", each.unit, each.source]
        for each in parameters
    ]
    return [
        Table(["probe", "measured", "simulated", "error", "use"], probe_rows, "lrrrl", f"Cycles a trip on {device}"),
        Table(["parameter", "measured", base, "unit", "source"], parameter_rows, "lrrll", "The machine file"),
        *bullets(
            "Not settled by the readings", (f"{each.name} = {each.value:,g}: {each.reason}." for each in unsettled)
        ),
        *notes,
    ]
