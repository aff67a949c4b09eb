"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from tests.cli.invoke import invoke

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SAVED_AS = re.compile(r"(?:#|;|//) (\S+\.\w+)\n")  # the first line of a block that is a file
FINDINGS = "# exit 1"  # ends a command that is meant to find something
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def run_command(line, request):
    words = shlex.split(line, comments=True)
    assert words[0] == "cusim", f"a console block holds cusim commands only: {line}"
    if words[1] in ("build", "validate"):
        request.getfixturevalue("clang")
    done = invoke(*words[1:])
    assert done.code == int(line.endswith(FINDINGS)), f"{line}\n{done.out}{done.err}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"console", "python"} & {language for language, _ in blocks(page)}],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in blocks(page):
        if language == "console":
            for line in re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE):
                run_command(line, request)
        elif language == "python":
            if re.search(r"cusim\.(build|validate)\(", text):
                request.getfixturevalue("clang")
            exec(compile(text, page.name, "exec"), names)
        elif saved := SAVED_AS.match(text):
            Path(saved[1]).write_text(text, encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", page.read_text(encoding="utf-8"))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
