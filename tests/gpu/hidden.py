"""Simulated GPUs that differ from the built-in ones, and the test of whether a calibration has found how."""

from cusim.machine.load import load_machine, parameters
from tests.gpu.simulated_gpu import Card

CARDS = {
    "gfx942": Card(
        "AMD Instinct MI300X",
        "mi300x",
        units=304,
        mhz=2100,
        hidden={
            "unit.dispatch": 900,
            "issue.transcendental": 24,
            "issue.branch_taken": 32,
            "issue.barrier": 16,
            "lds.latency": 64,
            "lds.forms.ds_write_b128.send": 32,
            "memory.l1_latency": 152,
            "memory.l2_latency": 280,
            "memory.hbm_latency": 1100,
            "memory.l2_rate": 48,
            "memory.loaded_latency": 320,
            "memory.write_cost": 3.5,
            "chip.l2_tb_per_s": 12,
            "chip.llc_tb_per_s": 7,
            "chip.llc_ns": 300,
            "chip.hbm_ns": 520,
            "chip.hbm_efficiency": 0.68,
            "chip.launch_us": 4,
            "chip.dense_mhz.bf16": 1400,
        },
    ),
    "gfx950": Card(
        "AMD Radeon Graphics",
        "mi350x",
        mhz=2200,
        hidden={
            "unit.dispatch": 1000,
            "issue.transcendental": 16,
            "matrix.wide16.cycles": 24,
            "lds.latency": 52,
            "lds.queue": 12,
            "lds.forms.ds_read_b128.reply": 16,
            "memory.l1_latency": 96,
            "memory.l2_latency": 172,
            "memory.hbm_latency": 720,
            "memory.in_flight": 49152,
            "memory.loaded_latency": 260,
            "memory.loaded_rate": 44,
            "memory.loaded_spread": 0.15,
            "memory.write_cost": 2,
            "chip.llc_tb_per_s": 9,
            "chip.llc_ns": 200,
            "chip.hbm_ns": 470,
            "chip.hbm_efficiency": 0.88,
            "chip.launch_us": 1.6,
        },
    ),
    # One die of an MI300X, under a ROCm that does not tell the dies.
    "partition": Card(
        "AMD Instinct MI300X",
        "mi300x",
        units=38,
        dies=1,
        mhz=2100,
        version=60443482,
        hidden={
            "issue.branch_taken": 28,
            "lds.latency": 56,
            "memory.l2_latency": 252,
            "memory.hbm_latency": 1000,
            "memory.loaded_latency": 272,
            "chip.l2_tb_per_s": 2.6,
            "chip.llc_tb_per_s": 0.9,
            "chip.llc_ns": 280,
            "chip.hbm_ns": 360,
            "chip.launch_us": 3.2,
        },
    ),
}
_STEPS = {"cycles": 4, "instructions": 1}
# These restate another parameter, which is compared.
_FOLLOWERS = ("memory.hbm_rate", "chip.dense_mhz.f16", "chip.dense_mhz.fp")


def misses(card, file):
    """The parameters, hidden or not, that a machine file has off by more than 5% and by more than one step."""
    machine = load_machine(file)
    truth, found = _compared(card.machine()), _compared(machine)
    steps = {name: _STEPS.get(note.unit, 0) for name, note in machine.provenance.items()}
    return {
        name: (found[name], value)
        for name, value in truth.items()
        if abs(found[name] - value) > max(0.05 * value, steps.get(name, 0)) and not name.startswith(_FOLLOWERS)
    }


def _compared(machine):
    """Of L2's two limits, only the lower can show."""
    values, chip = parameters(machine), machine.chip
    values["chip.l2_tb_per_s"] = min(
        chip.l2_tb_per_s, values.pop("memory.loaded_rate") * chip.units * chip.peak_mhz / 1e6
    )
    return values
