import io
import json
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cusim
from cusim import limits
from cusim.errors import InputError
from cusim.traces.archive import unpack
from cusim.traces.read import read_trace
from tests.traces.synthetic import CODE, ITERATION, dump, edit, loop_records, write_folder, write_loop

WAVE = "se0_sm0_sl0_wv0.json"


@pytest.fixture
def folder(tmp_path):
    return write_loop(tmp_path / "out" / "ui_output_agent_1_dispatch_2")


def same_waves(one, other):
    return len(one.waves) == len(other.waves) == 4 and all(
        a.name == b.name and np.array_equal(a.rows, b.rows) and np.array_equal(a.issued, b.issued)
        for a, b in zip(one.waves, other.waves, strict=True)
    )


def test_an_instruction_issues_after_its_stall_and_a_wait_as_it_retires(folder):
    wave = read_trace(folder).waves[0]
    assert wave.rows[:6].tolist() == [1, 2, 3, 4, 5, 6]
    assert wave.issued[:6].tolist() == [1000, 1004, 1104, 1108, 1112, 1128]


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_reads_as_its_folder(folder, tmp_path, kind):
    trace = read_trace(shutil.make_archive(tmp_path / "mon tracé", kind, folder.parent))
    assert trace.name == "mon tracé"
    assert same_waves(trace, read_trace(folder))


def test_a_parent_or_a_file_of_the_folder_stands_for_it(folder, tmp_path):
    for path in (folder.parent, tmp_path, folder / "code.json"):
        assert same_waves(read_trace(path), read_trace(folder))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_again_by_an_editor_read_the_same(folder, encoding):
    before = read_trace(folder)
    for path in folder.iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()), indent=1), encoding=encoding, newline="\r\n")
    assert same_waves(read_trace(folder), before)


def test_the_older_eight_columns_give_the_same_report(folder, tmp_path):
    old = write_folder(tmp_path / "old", [(0, simd, 0, loop_records(1000)) for simd in range(4)], columns=8)
    assert cusim.trace(old).to_dict()["lines"] == cusim.trace(folder).to_dict()["lines"]
    assert cusim.trace(old).cycles_per_iteration == ITERATION


def test_the_busiest_shader_engine_is_read_unless_another_is_asked_for(tmp_path):
    folder = write_folder(tmp_path / "t", [(0, 0, 0, loop_records(10**12, 4)), (2, 0, 0, loop_records(0, 5))])
    assert read_trace(folder).engine == 2
    assert "--engine" in read_trace(folder).assumptions[0]
    assert read_trace(folder, engine=0).waves[0].begin == 10**12
    with pytest.raises(InputError, match="Choose from: 0, 2"):
        read_trace(folder, engine=1)


def test_of_several_dispatches_the_largest_is_read_and_named(folder):
    write_loop(folder.with_name("ui_output_agent_1_dispatch_25"), trips=9)
    assert "dispatch_25" in read_trace(folder.parent).assumptions[0]
    assert same_waves(read_trace(folder.parent, kernel="dispatch_2"), read_trace(folder))
    with pytest.raises(InputError, match=r"It holds: .*dispatch_2 .*, .*dispatch_25"):
        read_trace(folder.parent, kernel="softmax")
    assert same_waves(read_trace(folder, kernel="agent_1"), read_trace(folder))
    with pytest.raises(InputError, match="has 'softmax' in its name"):
        read_trace(folder, kernel="softmax")


def test_missing_and_empty_wave_files_are_reported(folder):
    (folder / WAVE).unlink()
    edit(folder / "se0_sm1_sl0_wv0.json", lambda file: file["wave"].update(instructions=None))
    trace = read_trace(folder)
    assert len(trace.waves) == 2
    assert "1 of 3 wave files hold no instructions" in trace.assumptions[0]
    assert "1 of the wave files that filenames.json lists are missing" in trace.assumptions[1]


def records(*rows):
    return lambda folder: edit(folder / WAVE, lambda file: file["wave"].update(instructions=list(rows)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: dump(folder / "code.json", {"code": None}), "the trace is empty"),
        (lambda folder: dump(folder / "code.json", {"code": [["s_nop 0", 0]], "top_n": []}), "rocprofv2"),
        (lambda folder: dump(folder / "code.json", {"code": [["s_nop 0", 0]]}), "unsupported layout"),
        (lambda folder: dump(folder / "code.json", [1]), "no JSON object"),
        (lambda folder: (folder / "code.json").write_text('{"code": [["s_'), "cut short"),
        (lambda folder: (folder / "code.json").unlink(), "wave files but no code.json"),
        (lambda folder: edit(folder / "filenames.json", lambda file: file.update(gfxip=11, gfxv="navi")), "CDNA"),
        (lambda folder: (folder / WAVE).write_bytes((folder / WAVE).read_bytes()[:300]), f"{WAVE}: is cut short"),
        (lambda folder: (folder / WAVE).write_bytes(b""), f"{WAVE}: is cut short"),
        (records([0, 2, 0, 4, 99]), "row 99, but code.json has 10"),
        (records([0, 2, 0, 4]), "five numbers"),
        (records([0.5, 2, 0, 4, 1]), "whole numbers"),
        (records([10**30, 2, 0, 4, 1]), "in range"),
        (records([0, 2, 0, 4, 0]), "could not match the trace with the code"),
    ],
)
def test_a_damaged_trace_is_refused_with_its_cause(folder, damage, message):
    damage(folder)
    with pytest.raises(InputError, match=message):
        cusim.trace(folder)


def test_what_is_no_trace_is_refused_with_its_cause(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        read_trace(tmp_path / "absent")
    with pytest.raises(InputError, match="rocprofv3 --att"):
        read_trace(tmp_path)
    (tmp_path / "gemm.tar.xz").touch()
    with pytest.raises(InputError, match=r"archives such as gemm\.tar\.xz"):
        read_trace(tmp_path)
    (tmp_path / "kernel_shader_engine_0.att").write_bytes(b"\0\1\2")
    with pytest.raises(InputError, match="never decoded"):
        read_trace(tmp_path)
    with pytest.raises(InputError, match="is not a trace"):
        read_trace(tmp_path / "kernel_shader_engine_0.att")
    (tmp_path / "times.csv").write_text("Name,Calls\ngemm,3\n")
    with pytest.raises(InputError, match="lacks CodeObj"):
        read_trace(tmp_path / "times.csv")


def test_random_damage_gives_a_report_or_a_clear_error(folder):
    generator, outcomes = random.Random(4), set()
    for _ in range(80):
        path = generator.choice([folder / WAVE, folder / "code.json", folder / "filenames.json"])
        sound = path.read_bytes()
        at = generator.randrange(len(sound))
        path.write_bytes(
            sound[:at] + generator.choice([b"", b"9", b"-", b"[", b"],", b'"', b"77777"]) + sound[at + 1 :]
        )
        try:
            outcomes.add(0 <= cusim.trace(folder).mfma_utilization <= 1)
        except InputError:
            outcomes.add("refused")
        path.write_bytes(sound)
    assert outcomes == {True, "refused"}


def test_an_unknown_opcode_matters_only_if_it_runs(tmp_path):
    waves = [(0, 0, 0, loop_records(0))]
    assert cusim.trace(write_folder(tmp_path / "unused", waves, [*CODE, "v_future v0"])).cycles_per_iteration
    folder = write_folder(tmp_path / "used", waves, ["s_future s0", *CODE[1:]])
    with pytest.raises(InputError, match=r"row 1 .*s_future"):
        cusim.trace(folder)
    assert any("s_future" in text for text in cusim.replay(folder, unknown_cost=8).predicted.assumptions)


def tar_of(path, *members):
    with tarfile.open(path, "w") as tar:
        for member in members:
            tar.addfile(member, io.BytesIO(b"x" * member.size))
    return path


def member(name, size=0, **fields):
    info = tarfile.TarInfo(str(name))
    info.size = size
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def test_an_archive_writes_nothing_outside_its_folder(tmp_path, monkeypatch):
    scratch, outside = tmp_path / "scratch", tmp_path / "outside"
    scratch.mkdir()
    outside.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    for name in ("../../outside/code.json", outside / "code.json", "..\\..\\outside\\code.json"):
        with pytest.raises(InputError, match="lies outside"):
            read_trace(tar_of(tmp_path / "a.tar", member(name, 1)))
    link = member("link", type=tarfile.SYMTYPE, linkname=str(outside))
    with pytest.raises(InputError, match=r"a\.tar/link/code\.json: is not valid JSON"):
        read_trace(tar_of(tmp_path / "a.tar", link, member("link/code.json", 1)))
    assert not [*outside.iterdir(), *scratch.iterdir()]


@pytest.mark.parametrize("limit", ["ARCHIVE_BYTES", "ARCHIVE_MEMBERS", "TRACE_FILE_BYTES"])
def test_an_archive_that_expands_too_far_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="over the limit of 2"):
        read_trace(tar_of(tmp_path / "a.tar", *(member(f"{name}.bin", 3) for name in "abc")))


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_cut_short_says_so(folder, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "t", kind, folder)
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short"):
        read_trace(archive)


def test_a_zip_that_expands_too_far_is_refused_before_any_of_it_is_unpacked(folder, tmp_path, monkeypatch):
    archive = Path(shutil.make_archive(tmp_path / "packed", "zip", folder))
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", sum(path.stat().st_size for path in folder.iterdir()) - 1)
    with pytest.raises(InputError, match="over the limit"):
        unpack(archive, tmp_path / "unpacked")
    assert not (tmp_path / "unpacked").exists()


def test_a_zip_with_a_damaged_name_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "trace.zip", "w") as archive:
        archive.writestr("é/code.json", "{}")
    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xff\xff"))
    with pytest.raises(InputError, match="cannot unpack it"):
        read_trace(path)
