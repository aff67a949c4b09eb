import csv
import json

import pytest

import cusim
from cusim.errors import InputError
from tests.traces.synthetic import ITERATION, WAIT_ROW, loop_records, write_folder


@pytest.fixture
def folder(tmp_path):
    """Two waves on each SIMD, without their files."""
    folder = write_folder(tmp_path / "t", [(0, k % 4, k // 4, loop_records(0, trips=100)) for k in range(8)])
    for path in folder.glob("se*"):
        path.unlink()
    return folder


def test_totals_give_the_mean_iteration_and_the_cost_of_waits(folder):
    found = cusim.trace(folder).to_dict()
    assert found["cycles_per_iteration"] == pytest.approx(ITERATION, abs=0.25)  # the first trip needs no fetch
    assert (found["mfma_per_iteration"], found["mfma_cycles_per_iteration"]) == (2, 64)
    assert (found["waits"][0]["line"], found["waits"][0]["cycles"]) == (WAIT_ROW, 96)
    assert found["overlap"] is found["spread"] is found["idle_causes"] is None


def test_a_stats_csv_alone_needs_to_be_told_the_waves(folder, tmp_path):
    with (tmp_path / "stats_ui_output.csv").open("w", newline="", encoding="utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow(["CodeObj", "Vaddr", "Instruction", "Hitcount", "Latency", "Stall", "Idle", "Source"])
        for text, _, _, source, code_object, address, *totals in json.loads((folder / "code.json").read_text())["code"]:
            table.writerow([code_object, address, text, *totals, source])
    assumed, told = (cusim.trace(tmp_path / "stats_ui_output.csv", waves=waves) for waves in (None, 8))
    assert told.mfma_utilization == 2 * assumed.mfma_utilization == cusim.trace(folder).mfma_utilization
    assert any("--waves" in text for text in assumed.assumptions)


def test_totals_cannot_be_replayed_or_drawn(folder, tmp_path):
    with pytest.raises(InputError, match="no wave files"):
        cusim.replay(folder)
    with pytest.raises(InputError, match="no timeline"):
        cusim.trace(folder).plot(tmp_path / "t.png")
    assert "<table" in cusim.trace(folder)._repr_html_()


def totals(folder, row):
    (path := folder / "stats.csv").write_text(f"CodeObj,Vaddr,Instruction,Hitcount,Latency\n1,0,{row}\n")
    return cusim.trace(path)


@pytest.mark.parametrize(
    ("row", "message"),
    [("; symbol,3,4", "is empty"), ("s_nop 0,-1,4", "is empty"), (f"s_nop 0,1,{10**400}", "64-bit")],
    ids=["symbol", "negative", "huge"],
)
def test_totals_that_cannot_be_are_refused(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        totals(tmp_path, row)


def test_totals_with_no_cycles_blame_nothing(tmp_path):
    assert "hold no cycles" in totals(tmp_path, "s_endpgm,1,0").limit


@pytest.mark.parametrize(("first", "delimiter"), [("", ","), ("sep=;", ";"), ("", ";"), ("", "\t")])
def test_a_stats_csv_reads_the_same_after_a_spreadsheet(tmp_path, first, delimiter):
    rows = ["CodeObj|Vaddr|Instruction|Hitcount|Latency", '1|0|"s_mov_b32 s0, 1"|1|4', "||||", " ", "1|4|s_endpgm|1|8"]
    (path := tmp_path / "stats.csv").write_text("\n".join([first, *rows]).replace("|", delimiter))
    lines = cusim.trace(path).to_dict()["lines"]
    assert [(each["line"], each["cycles"]) for each in lines] == [(3, 4), (6, 8)]
