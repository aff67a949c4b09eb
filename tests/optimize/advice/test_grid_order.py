"""Advice is timed over the whole launch, and tries other orders of its grid."""

import re
from pathlib import Path

import numpy as np
import pytest

import cusim
from cusim.optimize.advice.grid_order import _hint
from cusim.optimize.advice.reorder import reordered, tiles_of
from cusim.predict.inputs import load_launch
from cusim.predict.options import Options
from cusim.schedule.plan.grid import GridOrder
from tests.optimize.advice.planted import SCENARIO, write

STREAMS = Path(__file__).parents[2] / "predict" / "cases" / "launch"
ODD = {"m": 256 * 19, "n": 128 * 37, "k": 384}


def test_a_scenario_in_a_bad_order_is_written_in_a_better_one(tmp_path):
    path = write(tmp_path / "slow.toml", SCENARIO)
    path.write_text(path.read_text() + "\n[grid]\nband = 1  # row by row\n")
    options = {"settings": ODD | {"grid.chunk": 1}, "memory": "cold"}
    advice = cusim.advise(path, write=tmp_path / "fast.toml", **options)
    found, before = advice.to_dict(), cusim.run(path, **options).to_dict()["chip"]
    after = cusim.run(tmp_path / "fast.toml", settings=ODD, memory="cold").to_dict()["chip"]
    (order,) = (each for each in found["changes"] if each["type"] == "grid-order")
    assert order["number"] in found["written"]["numbers"]
    assert re.search(r"band = [2-9]\d*  # row by row", (tmp_path / "fast.toml").read_text())
    assert "without --set grid.chunk" in str(advice)
    assert (found["seconds"], found["written"]["seconds"]) == (before["seconds"], after["seconds"])
    assert (found["together"] or order)["seconds"] == after["seconds"] < before["seconds"]
    assert after["l2_hit"] > before["l2_hit"] + 0.1


def test_a_kernel_is_told_how_to_keep_its_sharers_on_one_die(tmp_path):
    options = {"args": {"grid_x": 256}}
    bad, good = (
        cusim.advise(STREAMS / f"shared-stream-{kind}.s", write=tmp_path / "new.s", **options).to_dict()
        for kind in ("bad", "good")
    )
    best = bad["changes"][0]
    assert best["type"] == "grid-order"
    assert "take tile n % 8 * 32 + n // 8" in best["how"][0]
    assert best["seconds"] == pytest.approx(good["seconds"], rel=0.02)
    assert bad["written"]["left_out"][0]["number"] == 1
    assert "grid-order" not in [each["type"] for each in good["changes"]]


@pytest.mark.parametrize("order", [GridOrder(4, None), GridOrder(8, 32), GridOrder(2, 1)])
def test_a_launch_is_reordered_as_its_source_would_be_and_the_hint_says_how(tmp_path, order):
    def launch(band, chunk):
        settings = ODD | {"grid.band": band, "grid.chunk": chunk or "even"}
        return load_launch(write(tmp_path / "s.toml", SCENARIO), Options(settings=settings)).launch

    plain = launch(1, 1)
    for moved, wanted in zip(reordered(plain, order, 8).streams, launch(*order).streams, strict=True):
        assert np.array_equal(moved.workgroups, wanted.workgroups)
    hint = _hint(order, tiles_of(plain), 8)
    assert f"GROUP_M = {order.band} does. The tiles of a row read the same part of A." in hint
    formula = re.search(r"take tile (.*?)(, and|\.$)", hint)[1]
    in_bands, dealt = (launch(order.band, chunk).streams[-1].workgroups for chunk in (1, order.chunk))
    assert [in_bands[eval(formula, {"n": n})] for n in range(512)] == dealt[:512].tolist()
