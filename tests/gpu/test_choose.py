"""Which machine stands for a device."""

import pytest

from cusim.errors import InputError
from cusim.gpu.choose import match_device
from cusim.gpu.device import Identity
from cusim.gpu.validation import for_device
from cusim.predict.options import Options


def device(name, target, units, mhz, dies=None):
    return Identity(name=name, target=target, units=units, dies=dies, peak_mhz=mhz, l2_bytes=4 << 20, runtime="-")


@pytest.mark.parametrize(
    ("identity", "gpu", "dies", "said"),
    [
        (device("AMD Instinct MI325X", "gfx942", 304, 2100, 8), "mi325x", 8, "It is taken for mi325x."),
        (device("AMD Instinct MI300X", "gfx942", 38, 2100, 1), "mi300x", 1, "38 compute units on 1 die at"),
        (device("AMD Instinct MI300X", "gfx942", 152, 2100), "mi300x", 4, "4 dies (inferred from the units)"),
        (device("AMD Instinct MI300A", "gfx942", 228, 2100), "mi300x", 6, "mi300x, the nearest built-in GPU"),
        (device("AMD Instinct MI308X", "gfx942", 80, 1420), "mi300x", 4, "in place of its 304, 8 and 2,100"),
        (device("AMD Radeon Graphics", "gfx950", 256, 2200, 8), "mi350x", 8, "mi350x, the nearest built-in GPU"),
        (device("", "gfx950", 256, 2400, 8), "mi355x", 8, "mi355x, the nearest built-in GPU"),
        (device("NVIDIA H100 PCIe", "sm_90", 114, 1755), "h100", 1, "114 compute units"),
    ],
)
def test_units_dies_and_clock_are_the_devices_and_are_named(identity, gpu, dies, said):
    match = match_device(identity)
    chip = match.machine().chip
    assert (match.gpu, chip.units, chip.dies, chip.peak_mhz) == (gpu, identity.units, dies, identity.peak_mhz)
    assert said in match.note


def test_a_gpu_that_the_user_names_is_kept_with_a_word_on_the_difference():
    options, note = for_device(device("AMD Instinct MI300X", "gfx942", 38, 2100, 1), Options(gpu="mi300x"))
    assert not options.settings
    assert "mi300x differs" in note


def test_a_device_with_more_dies_than_units_is_refused():
    with pytest.raises(InputError, match="cannot be"):
        match_device(device("AMD Instinct MI300X", "gfx942", 4, 2100, 8))
