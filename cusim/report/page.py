"""Timelines as one interactive page that needs no network. Its scripts and styles are in web/."""

import base64
import hashlib
import html
import json
import zlib
from dataclasses import asdict
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cusim.analysis.covering_waits import NO_WAIT, covering_waits
from cusim.analysis.difference import Difference
from cusim.analysis.idle import Blame, Cause, idle_pieces
from cusim.analysis.limit import CAUSE_NAMES
from cusim.analysis.losses import Executions
from cusim.isa.instruction import Kind
from cusim.report.lanes import ACTIVITIES, CAUSES, HELD, STATES, Lane, activity_of, timeline_lanes, wave_labels
from cusim.report.page_losses import difference_table, loss_tables
from cusim.report.panels import Panel, panels_of
from cusim.report.plot import Runs, Window
from cusim.timeline import State, Timeline
from cusim.workload import Workload

_SCRIPTS = ("data.js", "view.js", "paint.js", "details.js", "listing.js", "tables.js", "panes.js", "main.js")


class _Columns:
    """All the page's arrays, end to end as compressed 32-bit integers."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._length = 0

    def add(self, values: ArrayLike) -> list[int]:
        """Store `values`, and give their offset and length."""
        array = np.asarray(values).astype("<i4")
        self._parts.append(array.tobytes())
        self._length += len(array)
        return [self._length - len(array), len(array)]

    def add_times(self, *columns: ArrayLike) -> list[int]:
        """Store columns of times row by row, each as its step from the one before, which is small and repeats."""
        return self.add(np.diff(np.stack(columns, axis=1).ravel(), prepend=0))

    def encoded(self) -> str:
        return base64.b64encode(zlib.compress(b"".join(self._parts))).decode()


def timeline_page(
    runs: Runs, *, iterations: int | None = None, window: Window | None = None, difference: Difference | None = None
) -> str:
    """The HTML of a page that holds the whole of each run, and opens on `iterations` or `window`.

    `difference` is that of a replay, whose `runs` are the trace and its prediction.
    """
    panels = panels_of(runs, iterations, window, whole=True)
    columns = _Columns()
    workloads = list({id(timeline.workload.code): timeline.workload for _, timeline in runs}.values())
    listings = {id(workload.code): number for number, workload in enumerate(workloads)}
    described, executions = [], []
    for panel, (_, timeline) in zip(panels, runs, strict=True):
        blames = idle_pieces(panel.timeline)
        executions.append(Executions(panel.timeline, blames.values(), panel.axis.time((panel.start + panel.end) // 2)))
        tables = loss_tables(panel.summary, timeline, executions[-1])
        more = {
            "listing": listings[id(timeline.workload.code)],
            "tables": [table | {"worst": columns.add(table["worst"].ravel())} for table in tables],
        }
        described.append(_run(panel, blames, columns) | _line_costs(timeline) | more)
    data = {
        "activities": [asdict(activity) for activity in ACTIVITIES],
        "states": [STATES[state][1] for state in State],
        "causes": [{"name": CAUSE_NAMES[each], "activity": ACTIVITIES.index(CAUSES.get(each, HELD))} for each in Cause],
        "listings": [_listing(workload) for workload in workloads],
        "runs": described,
        "difference": difference and difference_table(difference, panels[0].summary, executions),
    }
    web = files("cusim.report") / "web"
    script = '"use strict";\n' + "\n".join((web / name).read_text("utf-8") for name in _SCRIPTS)
    title = ", ".join(dict.fromkeys(panel.label for panel in panels))
    return Template((web / "page.html").read_text("utf-8")).substitute(
        title=html.escape("".join(letter if letter.isprintable() else " " for letter in title)),
        style=(web / "page.css").read_text("utf-8"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),  # no name can end the script element
        columns=columns.encoded(),
    )


def _listing(workload: Workload) -> dict[str, Any]:
    code = workload.code
    return {
        "text": [step.text for step in code],
        "line": [step.line for step in code],
        "source": [step.source for step in code],
        "labels": {number: step.labels for number, step in enumerate(code) if step.labels},
        "activity": [ACTIVITIES.index(activity_of(step.kind)) for step in code],
        "barriers": [number for number, step in enumerate(code) if step.kind is Kind.BARRIER],
    }


def _line_costs(timeline: Timeline) -> dict[str, Any]:
    """For each instruction, how often all waves together execute it in the whole run, and the cycles that takes."""
    size = len(timeline.workload.code)
    hits, cycles = np.zeros(size), np.zeros(size)
    for wave in timeline.waves:
        weights = timeline.weights(wave.issue)
        hits += np.bincount(wave.code, weights, size)
        cycles += np.bincount(wave.code, weights * (wave.done - wave.since), size)
    return {"hits": hits.round(1).tolist(), "cycles": cycles.round(1).tolist()}


def _run(panel: Panel, blames: dict[int, Blame], columns: _Columns) -> dict[str, Any]:
    timeline, summary = panel.timeline, panel.summary
    labels, links = wave_labels(timeline.waves), covering_waits(timeline)
    waves = [
        {
            "label": label,
            "group": wave.group,
            "begin": wave.begin,
            "code": columns.add(wave.code),
            "times": columns.add_times(wave.ready, wave.issue, wave.done),
            "latency": columns.add(wave.complete - wave.issue),
            "gap": columns.add(wave.gap),
            "stall": columns.add(wave.stall),
            "toWait": columns.add(np.where(waits == NO_WAIT, 0, waits - np.arange(len(waits)))),
        }
        for wave, label, waits in zip(timeline.waves, labels, links, strict=True)
    ]
    return {
        "label": panel.label,
        "caption": panel.caption,
        "measured": timeline.measured,
        "verdict": summary.limit,
        "hot": np.flatnonzero(summary.profile.hits).tolist() if summary.loop else [],
        "length": summary.cycles,
        "start": panel.start,
        "end": panel.end,
        "marks": {name: column.tolist() for name, column in panel.marks._asdict().items()},
        "skips": [skip._asdict() for skip in panel.axis.skips],
        "waves": waves,
        "lanes": [_lane(lane, blames.get(lane.simd), columns) for lane in timeline_lanes(timeline)],
    }


def _lane(lane: Lane, blame: Blame | None, columns: _Columns) -> dict[str, Any]:
    layers = [
        {
            "activity": ACTIVITIES.index(layer.activity),
            "top": layer.top,
            "bottom": layer.bottom,
            "edges": columns.add_times(layer.start, layer.end),
        }
        for layer in lane.layers
    ]
    idle = blame and {
        "edges": columns.add_times(blame.start, blame.end),
        "cause": columns.add(blame.cause),
        "wave": columns.add(blame.wave),
        "row": columns.add_times(blame.record),
    }
    return {
        "kind": lane.kind,
        "group": lane.group,
        "label": lane.label,
        "waves": lane.waves,
        "layers": layers,
        "idle": idle,
    }
