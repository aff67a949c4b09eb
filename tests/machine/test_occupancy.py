import pytest

from cusim.errors import InputError
from cusim.machine.load import load_machine
from cusim.machine.occupancy import occupancy
from cusim.workload import Resources


@pytest.mark.parametrize(
    ("resources", "workgroups", "limiter"),
    [
        (Resources(4, 24), 8, "wave slots"),
        (Resources(4, 129), 3, "registers"),
        (Resources(4, 125, agprs=41), 2, "registers"),  # AGPRs start at 128, and 169 rounds up to 176
        (Resources(8, 256), 1, "registers"),
        (Resources(4, 24, sgprs=102), 7, "scalar registers"),
        (Resources(4, 24, lds_bytes=54000), 2, "LDS"),  # three would fit but for the granule
    ],
)
def test_the_tightest_resource_limits(resources, workgroups, limiter):
    found = occupancy(resources, load_machine("mi355x"))
    assert (found.workgroups, found.limiter) == (workgroups, limiter)


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        (Resources(17, 8), "17 waves, and mi300x allows 1 to 16"),
        (Resources(4, 8, lds_bytes=131072), "131,072 bytes of LDS, and mi300x has 65,536"),
        (Resources(4, 260), "260 VGPRs"),
        (Resources(12, 200), "3 on a SIMD, each with 200 registers: 600 in all, and mi300x has 512"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_numbers(resources, message):
    with pytest.raises(InputError, match=message):
        occupancy(resources, load_machine("mi300x"))
