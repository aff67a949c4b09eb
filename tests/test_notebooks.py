"""The notebooks run, show tables and pictures, and use only the public API."""

import re

import nbformat
import pytest

import cusim
from benchmarks.notebooks import NOTEBOOKS, executed

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def test_there_are_five():
    assert [path.name[0] for path in NOTEBOOKS] == ["1", "2", "3", "4", "5"]


@each_notebook
def test_it_runs_and_shows_tables_and_pictures(path):
    before = set(path.parent.iterdir())
    results = outputs(executed(path))
    shown = " ".join(f"{kind} {text}" for result in results for kind, text in result.get("data", {}).items())
    assert "image/png" in shown
    assert "<table" in shown or "|:--" in shown
    assert [result.text for result in results if result.get("name") == "stderr"] == []
    assert set(path.parent.iterdir()) == before


@each_notebook
def test_it_uses_only_the_public_api(path):
    code = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code")
    assert set(re.findall(r"\bcusim\.(\w+)", code)) <= set(cusim.__all__)
    assert not re.search(r"\._|from cusim|import benchmarks|from benchmarks", code)


@each_notebook
def test_it_is_saved_small_with_its_results_and_its_links_lead_somewhere(path):
    notebook = nbformat.read(path, as_version=4)
    assert outputs(notebook)
    assert path.stat().st_size < 400_000, "save it with `python -m benchmarks.notebooks`"
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert [link for link in re.findall(r"\]\((?!https:)([^)#]+)", text) if not (path.parent / link).exists()] == []
