import os

import msgspec
import pytest

from cusim.errors import InputError
from cusim.files import read_text, replacing, write_text
from cusim.tomlfile import parse_toml


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.txt"
    write_text(path, "old")

    def interrupted():
        with replacing(path) as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_folder_is_not_replaced_by_a_file(tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(InputError, match="cannot write it"):
        write_text(tmp_path / "out", "text")
    assert [each.name for each in tmp_path.iterdir()] == ["out"]


def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "out")
    with pytest.raises(InputError, match="not a plain file"):
        write_text(pipe, "text")
    assert pipe.is_fifo()


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    real, link = tmp_path / ("long" * 62), tmp_path / "link"
    write_text(real, "old")
    real.chmod(0o600)
    link.symlink_to(real)
    write_text(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"x" * 101, "over the limit of 100"), (b"\x7fELF\0\0\1", "binary"), (b"\xff\xfea\0b", "cut short")],
)
def test_what_is_not_text_of_a_sane_size_is_refused(tmp_path, data, message):
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "in", 100)


def test_spaces_pasted_from_a_web_page_are_spaces():
    assert parse_toml("format\u00a0= 1\n\u200bk =\u00a02\n", "file", "test").data == {"k": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```", "2: .*Markdown"),
        ("dtype = \u201cbf16\u201d", "2: .*curly quotes"),
        ("k = 1\nk = 2", "3: .*given twice"),
        ("[a]\n[a]", "3: .*given twice"),
        ('gpu = "C:\\Users\\me.toml"', "2: .*backslash"),
        ('loop = [\n"a"\n"b"]', "4: .*comma is missing"),
        ("swizzle = False", "2: .*small letters"),
        ("k = 8,192", "2: .*without separators"),
        ("tile = 256x256x64", "2: .*needs quotes"),
        ("dtype = bf16", "2: .*needs quotes"),
        ("k: 64", "2: .*not a colon"),
        ('note = """\n', "2: .*Check the quotes"),
        ("k = " + "9" * 5000, " not valid TOML"),
        ('base = "mi355x"', " is a machine file, not a scenario file. Give it to --gpu"),
    ],
    ids=lambda text: text[:20],
)
def test_a_slip_in_toml_is_named(text, message):
    with pytest.raises(InputError, match=f"^file:{message}"):
        parse_toml(f"format = 1\n{text}", "file", "scenario")


class Inner(msgspec.Struct, forbid_unknown_fields=True):
    waves: int = 1


class Outer(msgspec.Struct):
    stages: int = 1
    role: Inner | None = None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[role]\nstages = 2", "3: unknown key 'stages' in `role`. Move it above"),
        ("[role]\nWAVE = 2", "Did you mean 'waves'"),
        ("stages = 2.5", "expected a whole number, got 2.5"),
        ('[role]\nwaves = "2"', r"got text \('2'\)"),
    ],
)
def test_a_wrong_key_or_value_is_named(text, message):
    document = parse_toml(f"format = 1\n{text}", "file", "test")
    with pytest.raises(InputError, match=message):
        document.convert(document.data, Outer)


def test_every_key_and_list_item_has_its_line():
    text = (
        'format = 1\n[[role]]\nnote = """\n[a]\n"""\n[[role]]\n"loop" = [ # [\n  "a, b",\n\n  { n = 1.5 },\n]\nx.y = 1'
    )
    document = parse_toml(text, "file", "test")
    places = [("role", 0, "note"), ("role", 1, "loop", 0), ("role", 1, "loop", 1, "n"), ("role", 1, "x", "y")]
    assert [document.line(*keys) for keys in places] == [3, 8, 10, 12]
    assert document.line("role", 1, "absent") == 6
