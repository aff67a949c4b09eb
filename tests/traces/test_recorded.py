"""Traces from AMD hardware, against figures that were derived from them without cusim."""

import json
import tarfile

import pytest

import cusim
from tests.shared import FOLDER, shared

SHARED = FOLDER / "traces"
SMALL = 150_000  # bytes of an archive
ENTRIES = [
    entry
    for entry in (json.loads((SHARED / "index.json").read_text()) if SHARED.is_dir() else [])
    if (SHARED / f"{entry['name']}.tar.xz").stat().st_size < SMALL and entry["name"] != "totals-only"
]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["name"])
def test_a_trace_is_understood_with_no_options(entry):
    found = cusim.trace(shared(f"traces/{entry['name']}.tar.xz")).to_dict()
    if "loop_line" in entry:
        assert found["gpu"].replace("mi300x", "mi325x") == entry["gpu"]
        assert found["occupancy"]["waves_per_workgroup"] == entry["waves"]
        assert round(found["cycles_per_iteration"]) == entry["measured"]["mean"]
        assert found["mfma_cycles_per_iteration"] == pytest.approx(entry["mfma_cycles"])
    else:
        assert found["cycles_per_iteration"] is None
    idle = sum(found["idle_causes"].values()) if found["idle_causes"] else 1
    assert found["mfma_utilization"] + idle == pytest.approx(1, abs=1e-4)


def test_totals_give_the_loop_with_and_without_their_folder(tmp_path):
    with tarfile.open(shared("traces/totals-only.tar.xz")) as archive:
        table = next(member for member in archive if member.name.endswith(".csv"))
        (tmp_path / "stats.csv").write_bytes(archive.extractfile(table).read())
    for path in (shared("traces/totals-only.tar.xz"), tmp_path / "stats.csv"):
        assert round(cusim.trace(path).cycles_per_iteration) == 2099
