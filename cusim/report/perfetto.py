"""Timelines as a trace for Perfetto. Its clock counts nanoseconds, so one cycle is written as one nanosecond."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from cusim.analysis.covering_waits import NO_WAIT, covering_waits
from cusim.files import replacing
from cusim.report.axis import Axis
from cusim.report.lanes import STATES, activity_of, unit_label, wave_labels
from cusim.report.panels import Panel, panels_of
from cusim.report.plot import Runs
from cusim.timeline import Busy, State, Timeline, WaveTimeline


class _Label(NamedTuple):
    name: str
    category: str
    details: tuple[tuple[str, str | int], ...] = ()


class _Slice(NamedTuple):
    start: int
    end: int
    label: _Label
    flow: int = 0  # the arrow that leaves an access
    awaited: Sequence[int] = ()  # the arrows that reach a wait


_Ids = dict[str, int]  # of interned strings
_Track = tuple[str, Iterable[_Slice]]  # its slices are in order and apart
_Process = tuple[str, list[_Track]]


def write_perfetto(runs: Runs, path: Path) -> None:
    """Write each run as a group of tracks: Trace Event JSON if `path` ends in .json, else Perfetto's own protobuf."""
    flows = count(1)
    processes = [
        (f"{panel.label}: {panel.caption} (1 ns = 1 cycle)", _tracks(panel, flows))
        for panel in panels_of(runs, window="all")
    ]
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(_as_json(processes) if path.suffix.lower() == ".json" else _as_protobuf(processes))


def _tracks(panel: Panel, flows: Iterator[int]) -> list[_Track]:
    timeline = panel.timeline
    labels, links = wave_labels(timeline.waves), covering_waits(timeline)
    slots: dict[tuple[int, int], list[tuple[WaveTimeline, list[int]]]] = defaultdict(list)
    for wave, waits in sorted(zip(timeline.waves, links, strict=True), key=lambda entry: entry[0].begin):
        slots[wave.simd, wave.slot].append((wave, waits.tolist()))
    tracks: list[_Track] = []
    for (simd, slot), waves in sorted(slots.items()):
        label = labels[timeline.waves.index(waves[0][0])] if len(waves) == 1 else f"slot {slot}"
        tracks.append((f"SIMD {simd} {label}", _slot_slices(timeline, waves, flows)))
    for name, busy in timeline.units.items():
        group, label, activity = unit_label(name)
        tracks.append((f"{group} {label}", _unit_slices(busy, [_Label(wave, activity.name) for wave in labels])))
    tracks = [(name, _on_axis(slices, panel.axis)) for name, slices in tracks]
    if skips := panel.axis.skips:
        left_out = [
            _Slice(start, start + cycles, _Label(f"{cycles:,} cycles of the loop", "loop"))
            for _, start, cycles, _ in skips
        ]
        tracks.insert(0, ("not drawn", left_out))
    if len(marks := panel.marks.cycle.tolist()) > 1:
        tracks.insert(0, ("iterations", [_Slice(*span, _Label("iteration", "loop")) for span in pairwise(marks)]))
    return tracks


def _on_axis(slices: Iterable[_Slice], axis: Axis) -> Iterator[_Slice]:
    """Each slice at its cycle of the whole run."""
    for each in slices:
        skipped = sum(skip.cycles for skip in axis.skips if skip.time <= each.start)
        yield each._replace(start=each.start + skipped, end=each.end + skipped) if skipped else each


def _unit_slices(busy: Busy, waves: Sequence[_Label]) -> Iterator[_Slice]:
    for start, end, wave in zip(busy.start.tolist(), busy.end.tolist(), busy.wave.tolist(), strict=True):
        yield _Slice(start, end, waves[wave])


def _slot_slices(
    timeline: Timeline, waves: list[tuple[WaveTimeline, list[int]]], flows: Iterator[int]
) -> Iterator[_Slice]:
    """A slice for each instruction's issue, and one for each stall before it."""

    @cache
    def label(code: int, state: int) -> _Label:
        step = timeline.workload.code[code]
        if state != State.ISSUE:
            activity, words = STATES[State(state)]
            return _Label(words, activity.name, (("line", step.line),))
        source = (("source", step.source),) if step.source else ()
        return _Label(
            step.opcode, activity_of(step.kind).name, (("instruction", step.text), ("line", step.line), *source)
        )

    issuing = int(State.ISSUE)
    for wave, waits in waves:
        arrows: dict[int, list[int]] = defaultdict(list)
        columns = (wave.code, wave.since, wave.ready, wave.issue, wave.done, wave.gap, wave.stall)
        records = zip(*(column.tolist() for column in columns), strict=True)
        for row, (code, idle, ready, issue, done, gap, stall) in enumerate(records):
            if ready > idle:
                yield _Slice(idle, ready, label(code, gap))
            if issue > ready:
                yield _Slice(ready, issue, label(code, stall))
            flow = 0
            if waits[row] != NO_WAIT:
                flow = next(flows)
                arrows[waits[row]].append(flow)
            yield _Slice(issue, done, label(code, issuing), flow, arrows.pop(row, ()))


def _as_json(processes: list[_Process]) -> Iterator[bytes]:
    yield b'{"displayTimeUnit":"ns","traceEvents":['
    for number, event in enumerate(_json_events(processes)):
        yield (b",\n" if number else b"\n") + json.dumps(event, separators=(",", ":")).encode()
    yield b"\n]}\n"


def _json_events(processes: list[_Process]) -> Iterator[dict[str, Any]]:
    threads = count(len(processes) + 1)
    for pid, (title, tracks) in enumerate(processes, 1):
        yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": title}}
        for label, slices in tracks:
            place = {"pid": pid, "tid": next(threads)}
            yield {"ph": "M", **place, "name": "thread_name", "args": {"name": label}}
            for part in slices:
                at = {**place, "ts": part.start / 1000}  # microseconds
                length = (part.end - part.start) / 1000
                name, category, details = part.label
                yield {"ph": "X", **at, "dur": length, "name": name, "cat": category, "args": dict(details)}
                if part.flow:
                    yield {"ph": "s", **at, "id": part.flow, "name": "wait", "cat": "wait"}
                for flow in part.awaited:
                    yield {"ph": "f", **at, "id": flow, "name": "wait", "cat": "wait", "bp": "e"}


def _as_protobuf(processes: list[_Process]) -> Iterator[bytes]:
    """Serialized Trace messages, one for each track. Joined, they are one Trace."""
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackDescriptor

    uuids = count(1)
    for title, tracks in processes:
        trace, parent = Trace(), next(uuids)
        group = TrackDescriptor(uuid=parent, name=_encodable(title), child_ordering=TrackDescriptor.EXPLICIT)
        trace.packet.add(track_descriptor=group)
        yield trace.SerializeToString()
        for rank, (label, slices) in enumerate(tracks):
            trace, uuid = Trace(), next(uuids)
            track = TrackDescriptor(uuid=uuid, parent_uuid=parent, name=_encodable(label), sibling_order_rank=rank)
            trace.packet.add(track_descriptor=track)
            _add_slices(trace, uuid, slices)
            yield trace.SerializeToString()


def _add_slices(trace: Any, uuid: int, slices: Iterable[_Slice]) -> None:
    """Add one track as a packet sequence of its own, whose first packet holds each string once."""
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import TracePacket, TrackEvent

    first = trace.packet.add(trusted_packet_sequence_id=uuid, sequence_flags=TracePacket.SEQ_INCREMENTAL_STATE_CLEARED)
    names, categories, keys, values = (defaultdict[str, int](count(1).__next__) for _ in range(4))
    common = {"trusted_packet_sequence_id": uuid, "sequence_flags": TracePacket.SEQ_NEEDS_INCREMENTAL_STATE}

    @cache
    def beginning(label: _Label) -> bytes:
        """Parsing a packet is quicker than filling one in."""
        packet = TracePacket(**common)
        event = packet.track_event
        event.type, event.track_uuid, event.name_iid = TrackEvent.TYPE_SLICE_BEGIN, uuid, names[label.name]
        event.category_iids.append(categories[label.category])
        for key, value in label.details:
            if isinstance(value, str):
                event.debug_annotations.add(name_iid=keys[key], string_value_iid=values[value])
            else:
                event.debug_annotations.add(name_iid=keys[key], int_value=value)
        return bytes(packet.SerializeToString())

    end = TrackEvent(type=TrackEvent.TYPE_SLICE_END, track_uuid=uuid)
    ending, add = TracePacket(**common, track_event=end).SerializeToString(), trace.packet.add
    for part in slices:
        packet = add()
        packet.MergeFromString(beginning(part.label))
        packet.timestamp = part.start
        if part.flow:
            packet.track_event.flow_ids.append(part.flow)
        if part.awaited:
            packet.track_event.terminating_flow_ids.extend(part.awaited)
        packet = add()
        packet.MergeFromString(ending)
        packet.timestamp = part.end
    _intern(first.interned_data, names, categories, keys, values)


def _intern(table: Any, names: _Ids, categories: _Ids, keys: _Ids, values: _Ids) -> None:
    for entries, strings in (
        (table.event_names, names),
        (table.event_categories, categories),
        (table.debug_annotation_names, keys),
    ):
        for text, iid in strings.items():
            entries.add(iid=iid, name=_encodable(text))
    for text, iid in values.items():
        table.debug_annotation_string_values.add(iid=iid, str=_encodable(text).encode())


def _encodable(text: str) -> str:
    """A file name that is not valid Unicode cannot go into a protobuf as it is."""
    return text.encode(errors="replace").decode()
