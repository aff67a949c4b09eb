"""Finding the GPU at hand, and the machine file that describes it."""

from pathlib import Path

from cusim.errors import InputError, MissingToolError, suggestion
from cusim.gpu.amd import AmdDevice
from cusim.gpu.device import Device, Identity
from cusim.gpu.nvidia import NvidiaDevice
from cusim.machine.load import TARGET_GPUS, gpu_names, load_machine

VENDORS = {"amd": AmdDevice, "nvidia": NvidiaDevice}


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


def gpu_for(identity: Identity, gpu: str | Path | None = None) -> str | Path:
    """`gpu` if it fits the device; without one, the built-in GPU that is nearest to it."""
    if gpu is None:
        if identity.target not in TARGET_GPUS:
            known = ", ".join(sorted({load_machine(name).target for name in gpu_names()}))
            raise MissingToolError(f"{identity.name} is a {identity.target}, and cusim's kernels need one of: {known}.")
        named = [name for name in gpu_names() if name in identity.name.lower()]
        gpu = named[0] if named else identity.target
    machine = load_machine(gpu)
    if machine.target != identity.target:
        raise InputError(
            f"{machine.name} is a {machine.target}, but {identity.name} is a {identity.target}. Leave out --gpu."
        )
    return gpu
