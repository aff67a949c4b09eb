"""The protobuf is read back through Perfetto's published schema, and by its trace processor where that is on PATH."""

import json
import shutil
from collections import Counter, defaultdict

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

from cusim.report.perfetto import write_perfetto
from tests.report.small_runs import HOSTILE, pingpong

TRIPS, WAVES = 12, 8
MFMA = "v_mfma_f32_16x16x32_bf16"


def read_slices(path):
    """For each track's name, its slices as dictionaries."""
    trace = Trace.FromString(path.read_bytes())
    names, tables, tracks = {}, {}, defaultdict(list)
    for packet in trace.packet:
        if packet.HasField("track_descriptor"):
            assert packet.track_descriptor.parent_uuid in (0, *names)
            assert packet.track_descriptor.uuid not in names
            names[packet.track_descriptor.uuid] = packet.track_descriptor.name
        elif packet.sequence_flags == packet.SEQ_INCREMENTAL_STATE_CLEARED:
            data = packet.interned_data
            tables[packet.trusted_packet_sequence_id] = (
                {entry.iid: entry.name for entry in data.event_names},
                {entry.iid: entry.name for entry in data.debug_annotation_names},
                {entry.iid: entry.str.decode() for entry in data.debug_annotation_string_values},
            )
        else:
            event, (events, keys, values) = packet.track_event, tables[packet.trusted_packet_sequence_id]
            slices = tracks[names[event.track_uuid]]
            if event.type == TrackEvent.TYPE_SLICE_END:
                slices[-1]["end"] = packet.timestamp
                continue
            assert not slices or slices[-1]["end"] <= packet.timestamp
            details = {keys[n.name_iid]: values.get(n.string_value_iid, n.int_value) for n in event.debug_annotations}
            flows = {"out": list(event.flow_ids), "in": list(event.terminating_flow_ids)}
            slices.append({"name": events[event.name_iid], "start": packet.timestamp, **details, **flows})
    return tracks


def test_a_wave_has_a_slice_for_each_instruction_and_stall(tmp_path):
    timeline = pingpong()
    write_perfetto([("toy", timeline)], tmp_path / "toy.pftrace")
    tracks, wave = read_slices(tmp_path / "toy.pftrace"), timeline.waves[0]
    slices = tracks[f"SIMD {wave.simd} wave 0 (toy)"]
    issued = [part for part in slices if "instruction" in part]
    assert [part["start"] for part in issued] == wave.issue.tolist()
    assert [part["instruction"] for part in issued] == [timeline.workload.code[code].text for code in wave.code]
    assert issued[0]["source"] == "toy:2"
    assert sum(part["end"] - part["start"] for part in slices) == wave.end - wave.begin
    assert "waiting for LDS accesses" in {part["name"] for part in slices}
    assert sum(part["end"] - part["start"] for part in tracks["SIMD 0 matrix pipe"]) == 2 * TRIPS * 256


def test_an_arrow_leads_from_each_access_to_its_wait(tmp_path):
    write_perfetto([("toy", pingpong())], tmp_path / "toy.pftrace")
    slices = [part for track in read_slices(tmp_path / "toy.pftrace").values() for part in track]
    sources = {flow: part["name"] for part in slices for flow in part["out"]}
    assert Counter((sources[flow], part["instruction"]) for part in slices for flow in part["in"]) == {
        ("ds_read_b128", "s_waitcnt lgkmcnt(0)"): 2 * TRIPS * WAVES,
        ("buffer_load_dwordx4", "s_waitcnt vmcnt(0)"): TRIPS * WAVES,
    }


def test_json_holds_each_run_as_a_process(tmp_path):
    write_perfetto([("one", pingpong()), (HOSTILE, pingpong(name=HOSTILE))], tmp_path / "toy.json")
    events = json.loads((tmp_path / "toy.json").read_text())["traceEvents"]
    titles = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert [title.partition(": simulated")[0] for title in titles] == ["one", HOSTILE]
    assert Counter(event["pid"] for event in events if event["name"] == MFMA) == dict.fromkeys((1, 2), 16 * 96)
    first = next(event for event in events if event["name"] == MFMA)
    assert round(1000 * first["ts"]) in pingpong().units["matrix0"].start
    starts, ends = ([event["id"] for event in events if event["ph"] == phase] for phase in "sf")
    assert sorted(starts) == sorted(set(ends))


def test_a_rerun_with_hostile_names_gives_the_same_bytes(tmp_path):
    for name in ("first", "second"):
        write_perfetto([(HOSTILE, pingpong(name=HOSTILE))], tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert any("</script>" in name for name in read_slices(tmp_path / "first"))


@pytest.mark.parametrize("name", ["toy.pftrace", "toy.json"])
def test_the_trace_processor_reads_it_without_loss(tmp_path, name):
    shell = shutil.which("trace_processor_shell")
    if shell is None:
        pytest.skip("Perfetto's trace_processor_shell is not on PATH, and no package registry has it")
    from perfetto.trace_processor import TraceProcessor, TraceProcessorConfig

    write_perfetto([("toy", pingpong())], tmp_path / name)
    queries = {
        f"select count(*) n from slice where name = '{MFMA}'": 16 * TRIPS * WAVES,
        "select count(*) n from flow": 3 * TRIPS * WAVES,
        "select count(*) n from stats where value > 0 and severity in ('error', 'data_loss')": 0,
    }
    with TraceProcessor(trace=str(tmp_path / name), config=TraceProcessorConfig(bin_path=shell)) as processor:
        assert {query: next(iter(processor.query(query))).n for query in queries} == queries
