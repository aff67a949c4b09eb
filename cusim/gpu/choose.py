"""Finding the GPU at hand, and the machine file that describes it."""

from pathlib import Path
from typing import NamedTuple

from cusim.errors import InputError, MissingToolError, suggestion
from cusim.gpu.amd import AmdDevice
from cusim.gpu.device import Device, Identity
from cusim.gpu.nvidia import NvidiaDevice
from cusim.machine.description import Machine, Provenance
from cusim.machine.load import TARGET_GPUS, gpu_names, load_machine, with_values
from cusim.words import counted

VENDORS = {"amd": AmdDevice, "nvidia": NvidiaDevice}
_FROM_DEVICE = ("chip.units", "chip.dies", "chip.peak_mhz")
_CUT_DOWN_DIE = 20  # units, on an MI308X


def open_gpu(vendor: str, *, otherwise: str = "", others: tuple[str, ...] = ()) -> Device:
    """The first GPU of `amd` or `nvidia`, or with `auto` of either. `otherwise` ends the error if there is none."""
    if vendor != "auto" and vendor not in VENDORS:
        raise InputError(f"unknown device '{vendor}'. {suggestion(vendor, ['auto', *VENDORS, *others])}")
    reasons = []
    for name, kind in VENDORS.items():
        if vendor in ("auto", name):
            try:
                return kind()
            except MissingToolError as error:
                reasons.append(f"  {name}: {error}")
    raise MissingToolError("\n".join(["no GPU can be used.", *reasons, otherwise]).rstrip())


class Match(NamedTuple):
    """The machine that stands for a device."""

    gpu: str | Path  # a built-in GPU, or the file that the user gave
    settings: dict[str, float]  # where the device differs from it
    is_model: bool  # whether the device is known to be that model
    size: str  # a sentence on its units, dies and clock
    note: str  # that, and what it was taken for

    def machine(self) -> Machine:
        machine = with_values(base := load_machine(self.gpu), self.settings)
        for name in self.settings:
            own = name in _FROM_DEVICE
            source = "the device's driver" if own else f"{base.name}'s, in proportion to the device's size"
            unit = machine.provenance[name].unit
            machine.provenance[name] = Provenance(unit=unit, basis="measured" if own else "assumed", source=source)
        return machine


def match_device(identity: Identity, gpu: str | Path | None = None) -> Match:
    """`gpu`, or else the built-in GPU that is nearest to the device, with the device's units, dies and clock."""
    if gpu is None and identity.target not in TARGET_GPUS:
        known = ", ".join(sorted({load_machine(name).target for name in gpu_names()}))
        raise MissingToolError(f"{identity.name} is a {identity.target}, and cusim's kernels need one of: {known}.")
    base = _nearest(identity) if gpu is None else load_machine(gpu)
    if base.target != identity.target:
        raise InputError(
            f"{base.name} is a {base.target}, but {identity.name} is a {identity.target}. Leave out --gpu."
        )
    dies = identity.dies or _likely_dies(identity)
    if not 0 < dies <= identity.units or identity.peak_mhz <= 0:
        said = f"{identity.units} compute units, {dies} dies and {identity.peak_mhz} MHz"
        raise InputError(f"{identity.name} is said to have {said}, which cannot be.")
    chip, is_model = base.chip, base.name in identity.name.lower()
    share, pace = dies / chip.dies, identity.peak_mhz / chip.peak_mhz
    # Each die brings its own L2, and its own link to the last-level cache.
    rates = {
        "l2_tb_per_s": round(chip.l2_tb_per_s * share * pace, 3),
        "llc_tb_per_s": round(chip.llc_tb_per_s * share, 3),
    }
    values = {"units": identity.units, "dies": dies, "peak_mhz": identity.peak_mhz, **rates}
    settings = {f"chip.{key}": value for key, value in values.items() if value != getattr(chip, key)}
    told = "" if identity.dies or chip.dies == 1 else " (inferred from the units)"
    size = f"{identity.name or 'The device'} ({identity.target}) has {counted(identity.units, 'compute unit')} on "
    size += f"{counted(dies, 'die')}{told} at {identity.peak_mhz:,} MHz."
    taken = base.name if is_model or gpu else f"{base.name}, the nearest built-in GPU"
    taken += f", with those in place of its {chip.units}, {chip.dies} and {chip.peak_mhz:,g}" if settings else ""
    return Match(base.name if gpu is None else gpu, settings, is_model, size, f"{size} It is taken for {taken}.")


def _nearest(identity: Identity) -> Machine:
    def distance(machine: Machine) -> tuple[bool, float, bool]:
        unnamed, usual = machine.name not in identity.name.lower(), machine.name == TARGET_GPUS[identity.target]
        return unnamed, abs(machine.chip.peak_mhz - identity.peak_mhz), not usual

    target = load_machine(identity.target).target
    return min((each for each in map(load_machine, gpu_names()) if each.target == target), key=distance)


def _likely_dies(identity: Identity) -> int:
    """Where the runtime does not tell."""
    chip = load_machine(identity.target).chip
    if chip.dies == 1:
        return 1
    whole, left = divmod(identity.units, chip.units // chip.dies)
    return -(-identity.units // _CUT_DOWN_DIE) if left else whole
