"""The manual's examples run, and its links lead somewhere.

In a console block, the lines under a command are parts of its output, whose numbers may differ.
A diff block edits a file.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.cli.invoke import invoke

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SAVED_AS = re.compile(r"(?:#|;|//) (\S+\.\w+)\n")  # the first line of a block that is a file
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FINDINGS = "# exit 1"  # ends a command that is meant to find something
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def without_numbers(text):
    return re.sub(r"\d[\d,.]*\d|\d", "0", " ".join(text.split()))


def apply_diff(text):
    heading, *lines = text.splitlines(keepends=True)
    path = Path(heading.split()[1])
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert path.read_text().count(old) == 1, text
    path.write_text(path.read_text().replace(old, new))


def run_command(line, shown, request):
    words = shlex.split(line, comments=True)
    if words[0] == "clang":
        subprocess.run([request.getfixturevalue("clang"), *words[1:]], check=True)
        return
    assert words[0] == "cusim", f"a console block holds cusim and clang commands only: {line}"
    if words[1] in ("build", "validate"):
        request.getfixturevalue("clang")
    done = invoke(*words[1:])
    assert done.code == int(line.endswith(FINDINGS)), f"{line}\n{done.out}{done.err}"
    for part in shown.splitlines():
        assert without_numbers(part) in without_numbers(done.out), f"{line} does not print\n{part}\nin\n{done.out}"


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
            for line, shown in COMMAND.findall(text.replace("\\\n", " ")):
                run_command(line, shown, request)
        elif language == "diff":
            apply_diff(text)
        elif language == "python":
            if re.search(r"cusim\.(build|validate)\(", text):
                request.getfixturevalue("clang")
            if "triton" in text:
                request.getfixturevalue("triton")
            exec(compile(text, page.name, "exec"), names)
        elif saved := SAVED_AS.match(text):
            Path(saved[1]).write_text(text.removeprefix(saved[0] * (language == "sh")), encoding="utf-8")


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
