import json

import numpy as np
import pytest

from cusim.machine.banks import bank_cycles
from cusim.machine.load import load_machine
from tests.shared import shared

LANES = np.arange(64, dtype=np.int32)[None]


@pytest.mark.parametrize(
    ("gpu", "form", "addresses", "size", "expected"),
    [
        ("mi300x", "ds_read_b32", LANES * 4, 4, (2, 2)),
        ("mi300x", "ds_read_b32", LANES * 0, 4, (2, 2)),  # one word serves every lane
        ("mi300x", "ds_read_b32", LANES, 1, (2, 2)),
        ("mi300x", "ds_read_b32", LANES * 128, 4, (64, 2)),
        ("mi300x", "ds_read_b32", np.where(LANES < 3, LANES * 128, -1), 4, (4, 2)),
        ("mi300x", "ds_read2_b32", np.concatenate([LANES * 4, LANES * 8]), 4, (6, 4)),
        ("mi300x", "ds_read_b128", LANES * 16, 16, (8, 8)),
        ("mi355x", "ds_read_b128", LANES * 16, 16, (4, 4)),
        ("mi355x", "ds_read_b128", LANES * 32, 16, (8, 4)),
        ("mi355x", "ds_read2_b64", None, 8, (8, 8)),
    ],
)
def test_cycles_at_the_banks(gpu, form, addresses, size, expected):
    assert bank_cycles(load_machine(gpu).lds, form, addresses, size) == expected


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_lane_groups_match_the_published_ones(target):
    published = json.loads(shared("hardware/lds-phases.json").read_text())["targets"][target]
    lds = load_machine(target).lds
    for opcode, facts in published.items():
        form = lds.forms[opcode.removesuffix("_tr_b16")]
        assert (form.banks, form.addresses) == (facts["banks"], facts["accesses"])
        assert sorted(map(list, lds.phases[form.phases])) == sorted(facts["phases"])
