from cusim.report.tables import Facts, Table, as_html, as_text, number, percent, signed_percent


def test_columns_are_aligned_under_their_title():
    text = as_text([Table(["name", "cycles"], [["a", "1,024"], ["longer", "8"]], title="Loops"), "Done."])
    assert text == "Loops\n  name    cycles\n  ------  ------\n  a        1,024\n  longer       8\n\nDone."


def test_a_long_value_wraps_beside_its_label(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    lines = as_text([Facts([("Limit", "word " * 20)])]).splitlines()
    assert max(map(len, lines)) <= 60
    assert lines[1].startswith(" " * 7 + "word")


def test_names_from_files_stay_text():
    name = "<script>[red]\x1b[2J&"
    blocks = [name, Table([name], [[name]], title=name), Facts([(name, name)], name)]
    assert as_text(blocks).count("<script>[red]?[2J&") == as_html(blocks).count("&lt;script&gt;[red]?[2J&amp;") == 7


def test_figures_have_separators_and_no_negative_zero():
    assert [number(4159.6), number(None), number(-0.2), percent(0.9497)] == ["4,160", "-", "0", "95.0%"]
    assert signed_percent(-0.0001) == "+0.0%"
