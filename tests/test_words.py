"""Numbers in sentences."""

from cusim.words import counted, name_lines, name_waves


def test_only_one_is_singular():
    assert [counted(count, "wave") for count in (0, 1, 2048)] == ["0 waves", "1 wave", "2,048 waves"]
    assert [name_waves([2, 2]), name_waves([6, 0, 1, 2, 3])] == ["wave 2", "waves 0-3, 6"]


def test_a_long_list_of_lines_is_cut_short():
    assert name_lines([1, 2, 4, 6], most=2) == "lines 1-2, 4, 6"
    assert name_lines([1, 2, 4, 6, 8], most=2) == "lines 1-2, 4 and 2 more places"
