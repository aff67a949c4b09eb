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


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"x" * 101, "over the limit of 100"), (b"\x7fELF\0\0\1", "binary"), (b"\xff\xfea\0b", "cut short")],
)
def test_what_is_not_text_of_a_sane_size_is_refused(tmp_path, data, message):
    (tmp_path / "in").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_text(tmp_path / "in", 100)


def test_every_key_and_list_item_has_its_line():
    text = (
        'format = 1\n[[role]]\nnote = """\n[a]\n"""\n[[role]]\n"loop" = [ # [\n  "a, b",\n\n  { n = 1.5 },\n]\nx.y = 1'
    )
    document = parse_toml(text, "file", "test")
    places = [("role", 0, "note"), ("role", 1, "loop", 0), ("role", 1, "loop", 1, "n"), ("role", 1, "x", "y")]
    assert [document.line(*keys) for keys in places] == [3, 8, 10, 12]
    assert document.line("role", 1, "absent") == 6
