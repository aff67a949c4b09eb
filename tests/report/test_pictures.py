from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from cusim.errors import InputError
from cusim.report import axis
from cusim.report.agreement import AgreementPoint, agreement_figure, write_agreement
from cusim.report.figure import timeline_figure
from cusim.report.lanes import MFMA
from cusim.report.panels import panels_of
from cusim.report.plot import parse_zoom
from cusim.report.plot_file import write_plot
from cusim.timeline import Fold
from tests.report.small_runs import HOSTILE, pingpong, straight


def svg_texts(path):
    return ["".join(text.itertext()) for text in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def period(timeline):
    wave = timeline.waves[0]
    return int(np.median(np.diff(wave.issue[wave.code == wave.wave.head])))


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".SVG", b"<?xml"), (".pdf", b"%PDF")])
def test_a_rerun_gives_the_same_bytes_whatever_the_date_and_the_style(tmp_path, monkeypatch, suffix, start):
    first, second = tmp_path / f"first{suffix}", tmp_path / f"second{suffix}"
    write_plot([("toy", pingpong())], first)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    with matplotlib.rc_context({"font.size": 30, "axes.facecolor": "black"}):
        write_plot([("toy", pingpong())], second)
    assert first.read_bytes().startswith(start)
    assert first.read_bytes() == second.read_bytes()


def test_the_pixels_show_the_two_waves_of_a_simd_trading_places(tmp_path):
    figure = timeline_figure([("toy", pingpong())])
    figure.savefig(tmp_path / "toy.png", dpi=figure.dpi)
    pixels, axes = imread(tmp_path / "toy.png")[::-1, :, :3], figure.axes[0]
    left, right = int(axes.bbox.x0) + 2, int(axes.bbox.x1) - 2
    rows = [int(axes.transData.transform((0, middle - 0.35))[1]) for middle in axes.get_yticks()[:2]]
    first, second = (np.abs(pixels[row, left:right] - to_rgb(MFMA.colour)).max(axis=1) < 0.02 for row in rows)
    assert not (first & second).any()
    assert (first | second).mean() > 0.8
    owner = first[first | second]
    assert np.count_nonzero(owner[1:] != owner[:-1]) in (5, 6)  # twice in each of three iterations


def test_the_default_zoom_is_three_iterations_from_the_middle():
    timeline = pingpong(40)
    (panel,) = panels_of([("toy", timeline)])
    assert panel.end - panel.start == 3 * period(timeline)
    assert panel.start in panel.marks.cycle
    assert 0.3 < panel.start / timeline.cycles < 0.6


def test_the_default_zoom_avoids_a_slow_iteration():
    timeline = pingpong(40)
    middle = timeline.cycles // 2

    def delayed(wave):
        times = {name: getattr(wave, name) for name in ("ready", "issue", "done", "complete")}
        return replace(wave, **{name: column + 900 * (column > middle) for name, column in times.items()})

    (panel,) = panels_of([("toy", replace(timeline, waves=tuple(map(delayed, timeline.waves))))])
    assert panel.end - panel.start == 3 * period(timeline)


def test_an_unrolled_trip_counts_as_its_iterations():
    timeline = pingpong(40)
    unrolled = replace(timeline, workload=replace(timeline.workload, iterations_per_trip=2))
    (panel,) = panels_of([("toy", unrolled)], iterations=4)
    assert panel.end - panel.start == 2 * period(timeline)


def test_runs_share_one_axis_and_say_whether_they_are_simulated(tmp_path):
    slow = replace(pingpong(stagger=False), measured=True)
    figure = timeline_figure([("staggered", pingpong()), ("in step", slow)])
    assert period(slow) > period(pingpong())
    assert [axes.get_xlim() for axes in figure.axes] == [(0, 3 * period(slow))] * 2
    assert [axes.get_title("left") for axes in figure.axes] == ["staggered", "in step"]
    assert [axes.get_title("right").split()[0] for axes in figure.axes] == ["simulated", "measured"]


def test_a_folded_run_is_drawn_like_the_full_one():
    folded, full = pingpong(300, skip=True), pingpong(300)
    assert folded.stored_cycles < full.stored_cycles / 2
    (panel,) = panels_of([("toy", folded)], window="all")
    assert (panel.end, panel.axis.skips) == (full.cycles, ())
    assert (panel.timeline.waves[5].issue == full.waves[5].issue).all()
    (panel,) = panels_of([("toy", folded)], iterations=50)
    assert panel.end - panel.start == 50 * period(full)


def test_what_is_too_long_to_write_out_is_marked(tmp_path, monkeypatch):
    monkeypatch.setattr(axis, "DRAWN_INSTRUCTIONS", 20_000)
    timeline = pingpong(300, skip=True)
    (panel,) = panels_of([("toy", timeline)], window="all")
    assert sum(len(wave.code) for wave in panel.timeline.waves) <= 20_000
    assert panel.end == panel.timeline.cycles + panel.axis.skips[0].cycles == timeline.cycles
    assert panel.marks.number[-1] == 300


@pytest.mark.parametrize("share", [0.3, 0.6, 0.93])
def test_a_zoom_past_what_is_written_out_draws_those_very_cycles(monkeypatch, share):
    monkeypatch.setattr(axis, "DRAWN_INSTRUCTIONS", 20_000)
    full = pingpong(300)
    start = int(share * full.cycles)
    (panel,) = panels_of([("toy", pingpong(300, skip=True))], window=(start, start + 3000))

    def within(cycles):
        return cycles[(cycles >= start) & (cycles < start + 3000)].tolist()

    assert within(panel.axis.cycles(panel.timeline.waves[5].issue)) == within(full.waves[5].issue)
    heads = full.waves[0].issue[full.waves[0].heads]
    assert (heads[panel.marks.number - 1] == panel.marks.cycle).all()


def test_a_zoom_into_a_sampled_loop_draws_its_sample_and_says_so():
    sampled = replace(pingpong(), folds=(Fold(1000, 2000, 50.5, exact=False),))
    (panel,) = panels_of([("toy", sampled)], window=(60_000, 61_000))
    assert (panel.axis.time(panel.start), panel.axis.time(panel.end)) == (1000, 2000)
    assert panel.axis.cycles(panel.timeline.cycles) == sampled.cycles
    assert "sampled iterations" in panel.caption
    assert "sampled" not in panels_of([("toy", sampled)], window=(0, 61_000))[0].caption


def test_a_sampled_loop_says_what_it_leaves_out(tmp_path):
    sampled = replace(pingpong(), folds=(Fold(1000, 2000, 2.5, exact=False),))
    write_plot([("toy", sampled)], tmp_path / "toy.svg", window="all")
    assert "5,000 cycles of the loop are not drawn" in svg_texts(tmp_path / "toy.svg")
    assert timeline_figure([("toy", sampled)], window="all").axes[0].get_xlim() == (0, sampled.cycles)


def test_a_run_with_no_loop_and_632_waves_is_drawn_whole():
    timeline = straight(["global_load_dword v1, v[2:3], off", "s_waitcnt vmcnt(0)"], waves=4, groups=158)
    figure = timeline_figure([("add", timeline)])
    assert figure.axes[0].get_xlim() == (0, timeline.cycles)
    assert "no loop" in figure.axes[0].get_title("right")
    assert figure.get_figheight() < 12


def test_hostile_names_stay_text_in_svg(tmp_path):
    write_plot([(HOSTILE[-24:], pingpong(name=HOSTILE))], tmp_path / "toy.svg")
    texts = svg_texts(tmp_path / "toy.svg")
    assert any("$\\frac{ & <!--" in text for text in texts)
    assert any("</script><img" in text for text in texts)
    assert "<img" not in (tmp_path / "toy.svg").read_text()


def test_a_notebook_gets_a_png():
    assert timeline_figure([("toy", pingpong())])._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "zoom"), [("ALL", {"window": "all"}), ("5", {"iterations": 5}), ("1,000:2_000", {"window": (1000, 2000)})]
)
def test_zoom_is_read_as_people_write_it(text, zoom):
    assert parse_zoom(text) == zoom


@pytest.mark.parametrize("text", ["", "0", "-1", "9:3", "1:", "1.5", "most", "9" * 40])
def test_a_bad_zoom_is_refused(text):
    with pytest.raises(InputError, match="cannot zoom"):
        parse_zoom(text)


@pytest.mark.parametrize(
    ("name", "zoom", "message"),
    [
        ("toy.jpg", {}, r"\.png, \.svg, \.pdf, \.html"),
        ("toy.png", {"window": (10**9, 10**10)}, "the timeline ends at cycle"),
        ("toy.png", {"window": "all", "iterations": 2}, "not both"),
    ],
)
def test_a_refused_plot_leaves_the_old_file(tmp_path, name, zoom, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=message):
        write_plot([("toy", pingpong())], tmp_path / name, **zoom)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_agreement_plots_each_case_and_its_error(tmp_path):
    points = [
        AgreementPoint("a", 1000, 1100, "one", 950, 1050),
        AgreementPoint(HOSTILE, 4000, 3800, "two"),
        AgreementPoint("none", 0, 5),
    ]
    figure = agreement_figure(points, measured_on="a test")
    scatter, errors = ([line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes)
    assert [[1000, 1100]] in scatter
    assert [[4000, 3800]] in scatter
    assert [line[0][0] for line in errors[:2]] == pytest.approx([10, -5])
    write_agreement(points, tmp_path / "fit.svg", measured_on="a test")
    assert "Predicted against measured: mean error 7.5%, worst 10.0%" in svg_texts(tmp_path / "fit.svg")


def test_agreement_gives_each_case_one_row_and_hides_no_point():
    names = [("a", "one"), ("a", "two"), ("b", "one"), ("b", "one")]
    errors = agreement_figure(
        [AgreementPoint(case, 100, 110, group) for case, group in names], measured_on="a test"
    ).axes[1]
    assert [label.get_text() for label in errors.get_yticklabels()] == ["a", "b", "b"]
    heights = [height for line in errors.lines[:2] for height in line.get_ydata()]
    assert len(set(heights)) == 4
    assert sorted(map(round, heights)) == [0, 0, 1, 2]


def test_agreement_needs_a_measurement():
    with pytest.raises(InputError, match="nothing to plot"):
        agreement_figure([], measured_on="nothing")
