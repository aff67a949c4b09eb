"""A timeline as lanes of coloured spans. The pictures and the interactive page draw the same lanes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cusim.analysis.idle import Cause
from cusim.analysis.spans import Spans, union
from cusim.isa.instruction import LDS_KINDS, MEMORY_KINDS, VECTOR_KINDS, Kind
from cusim.timeline import State, Timeline, Times, WaveTimeline


@dataclass(frozen=True, slots=True)
class Activity:
    """A colour of the legend. Work fills a wave's lane and waiting is thinner, so that colour is not the only cue."""

    name: str
    colour: str
    dark_colour: str  # on a dark page
    thickness: float = 1.0


MFMA = Activity("MFMA", "#0072B2", "#2E8FE0")
LDS = Activity("LDS access", "#E69F00", "#F2A91C")
MEMORY = Activity("memory access", "#A3271F", "#C8301E")
VALU = Activity("VALU", "#009E73", "#35D0A5")
SCALAR = Activity("scalar, control", "#222222", "#F2F2F2", 0.3)
FOR_MATRIX = Activity("waits for matrix pipe", "#8FCBF5", "#1F4A78", 0.6)
FOR_LDS = Activity("waits for LDS", "#F7E08A", "#8C8250", 0.6)
FOR_MEMORY = Activity("waits for memory", "#D98CB3", "#A85A80", 0.6)
AT_BARRIER = Activity("waits at barrier or flag", "#D4D4D4", "#474747", 0.3)
HELD = Activity("other stall", "#6F6A80", "#A9A0D0", 0.3)
ACTIVITIES = (MFMA, LDS, MEMORY, VALU, SCALAR, FOR_MATRIX, FOR_LDS, FOR_MEMORY, AT_BARRIER, HELD)

# For each state, its colour and the words that follow "12 cycles".
STATES = {
    State.ISSUE: (SCALAR, "issuing"),
    State.FETCH: (HELD, "fetching instructions"),
    State.INTERLOCK: (HELD, "waiting for an earlier ALU result"),
    State.ARBITRATION: (HELD, "waiting while another wave took the turn"),
    State.MATRIX_BUSY: (FOR_MATRIX, "waiting for the matrix pipe"),
    State.VALU_BUSY: (HELD, "waiting for the VALU"),
    State.LDS_QUEUE: (FOR_LDS, "waiting for room in the LDS queue"),
    State.MEMORY_QUEUE: (FOR_MEMORY, "waiting for room in the memory queue"),
    State.WAIT_LDS: (FOR_LDS, "waiting for LDS accesses"),
    State.WAIT_MEMORY: (FOR_MEMORY, "waiting for memory accesses"),
    State.WAIT_SCALAR: (FOR_MEMORY, "waiting for a scalar load"),
    State.BARRIER: (AT_BARRIER, "waiting at the barrier"),
    State.POLL: (AT_BARRIER, "polling an LDS flag"),
    State.SLEEP: (HELD, "in s_nop or s_sleep"),
    State.UNKNOWN: (HELD, "for a cause that the trace does not record"),
}

# The colour of each cause of an idle matrix pipe. The rest have that of HELD.
CAUSES = {
    **dict.fromkeys((Cause.MEMORY_WAIT, Cause.SCALAR_WAIT, Cause.MEMORY_QUEUE), FOR_MEMORY),
    **dict.fromkeys((Cause.LDS_WAIT, Cause.LDS_QUEUE), FOR_LDS),
    **dict.fromkeys((Cause.BARRIER, Cause.FLAG), AT_BARRIER),
    Cause.MEMORY_ISSUE: MEMORY,
    Cause.LDS_ISSUE: LDS,
    Cause.VALU: VALU,
    Cause.SCALAR: SCALAR,
    Cause.OTHER_MFMA: FOR_MATRIX,
    Cause.MFMA_SHADOW: FOR_MATRIX,
}

_UNITS = {  # by the name in Timeline.units, without its number
    "lds": ("LDS", "banks", LDS),
    "lds_bus": ("LDS", "return bus", LDS),
    "address": ("memory", "address unit", MEMORY),
    "memory": ("memory", "data from L2", MEMORY),
}
_MFMA_STRIP = 0.55  # of a wave's lane, where an MFMA stays visible over the work in its shadow


@dataclass(frozen=True, slots=True, eq=False)
class Layer:
    """Spans of one colour, in order and apart, from `top` to `bottom` as shares of the lane's height."""

    activity: Activity
    start: Times
    end: Times
    top: float = 0.0
    bottom: float = 1.0


@dataclass(frozen=True, slots=True, eq=False)
class Lane:
    """A wave slot or a unit. Later layers cover earlier ones."""

    kind: Literal["wave", "matrix", "unit"]
    group: str  # "SIMD 0", "LDS", "memory"
    label: str
    layers: tuple[Layer, ...]
    waves: tuple[int, ...] = ()  # indexes into Timeline.waves: those that use the slot, in order
    simd: int = -1  # of a matrix pipe


def activity_of(kind: Kind) -> Activity:
    """The colour of an instruction while it issues."""
    if kind in LDS_KINDS:
        return LDS
    if kind in MEMORY_KINDS:
        return MEMORY
    return MFMA if kind is Kind.MFMA else VALU if kind in VECTOR_KINDS else SCALAR


def wave_labels(waves: Sequence[WaveTimeline]) -> list[str]:
    """Such as "workgroup 1 wave 4 (consumer)", without a workgroup or a role that all of `waves` share."""
    groups, roles = {wave.group for wave in waves}, {wave.wave.role for wave in waves}
    return [
        (f"workgroup {wave.group} " if len(groups) > 1 else "")
        + f"wave {wave.index}"
        + (f" ({wave.wave.role})" if wave.wave.role and len(roles) > 1 else "")
        for wave in waves
    ]


def unit_label(name: str) -> tuple[str, str, Activity]:
    """The group, label and colour of an entry of Timeline.units."""
    stem = name.rstrip("0123456789")
    number = name[len(stem) :]
    if stem == "matrix":
        return f"SIMD {number}", "matrix pipe", MFMA
    group, label, activity = _UNITS.get(stem, ("other", stem, SCALAR))
    return group, f"{label} {number}".strip(), activity


def timeline_lanes(timeline: Timeline, window: tuple[int, int] | None = None) -> list[Lane]:
    """For each SIMD its wave slots and its matrix pipe, then LDS and memory, all cut to `window`."""
    start, end = window or (0, timeline.stored_cycles)
    colours = np.array([ACTIVITIES.index(activity_of(step.kind)) for step in timeline.workload.code], dtype=np.uint8)
    shown = {number: wave for number, wave in enumerate(timeline.waves) if wave.begin < end and wave.end > start}
    labels = dict(zip(shown, wave_labels(list(shown.values())), strict=True))
    slots: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, wave in sorted(shown.items(), key=lambda entry: entry[1].begin):
        slots[wave.simd][wave.slot].append(number)
    lanes = []
    for simd in sorted(slots):
        for slot, numbers in sorted(slots[simd].items()):
            waves = [timeline.waves[number] for number in numbers]
            label = labels[numbers[0]] if len(waves) == 1 else f"slot {slot}: {len(waves)} waves"
            lanes.append(Lane("wave", f"SIMD {simd}", label, _wave_layers(waves, colours, window), tuple(numbers)))
        if (pipe := timeline.units.get(f"matrix{simd}")) is not None and len(pipe.start):
            busy = _layer(MFMA, [(pipe.start, pipe.end)], window)
            lanes.append(Lane("matrix", f"SIMD {simd}", "matrix pipe", (busy,), simd=simd))
    return lanes + _unit_lanes(timeline, colours, window)


def _unit_lanes(timeline: Timeline, colours: NDArray[np.uint8], window: tuple[int, int] | None) -> list[Lane]:
    lanes = []
    for name, busy in timeline.units.items():
        if not name.startswith("matrix"):
            group, label, activity = unit_label(name)
            lanes.append(Lane("unit", group, label, (_layer(activity, [(busy.start, busy.end)], window),)))
    for group, activity in (("LDS", LDS), ("memory", MEMORY)):
        if not any(lane.group == group for lane in lanes):  # a trace records when an access issues, and no more
            chosen = [(wave, colours[wave.code] == ACTIVITIES.index(activity)) for wave in timeline.waves]
            spans = [(wave.issue[rows], wave.done[rows]) for wave, rows in chosen]
            lanes.append(Lane("unit", group, "issue, all waves", (_layer(activity, spans, window),)))
    return sorted(lanes, key=lambda lane: (lane.group, lane.label))


def _wave_layers(
    waves: Sequence[WaveTimeline], colours: NDArray[np.uint8], window: tuple[int, int] | None
) -> tuple[Layer, ...]:
    """Waiting lies under the wave's own MFMAs, and the work that it issues in their shadow shows below them."""
    of_state = np.array([ACTIVITIES.index(STATES[state][0]) for state in State], dtype=np.uint8)
    parts: list[tuple[NDArray[np.uint8], Times, Times]] = []
    for wave in waves:
        issued = colours[wave.code]
        finish = np.where(issued == ACTIVITIES.index(MFMA), wave.complete, wave.done)
        parts += [
            (of_state[wave.gap], wave.since, wave.ready),
            (of_state[wave.stall], wave.ready, wave.issue),
            (issued, wave.issue, finish),
        ]
    colour, start, end = (np.concatenate(column) for column in zip(*parts, strict=True))
    layers = {}
    for number, activity in enumerate(ACTIVITIES):
        layers[activity] = _layer(activity, [(start[colour == number], end[colour == number])], window)
    order = (FOR_MATRIX, FOR_LDS, FOR_MEMORY, AT_BARRIER, HELD, SCALAR, MFMA, VALU, LDS, MEMORY)
    strip = Layer(MFMA, layers[MFMA].start, layers[MFMA].end, 0.0, _MFMA_STRIP)
    return tuple(layer for layer in (*(layers[activity] for activity in order), strip) if len(layer.start))


def _layer(activity: Activity, spans: Iterable[tuple[Times, Times]], window: tuple[int, int] | None) -> Layer:
    """The union of `spans`, cut to the window."""
    start, end = union(Spans(*(np.clip(times, *window) if window else times for times in part)) for part in spans)
    margin = (1 - activity.thickness) / 2
    return Layer(activity, start, end, margin, 1 - margin)
