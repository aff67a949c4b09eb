"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import cusim

PACKAGE = Path(cusim.__file__).parent
# A module may import from its own package and from the layers before its own.
LAYERS = [
    ["errors", "version", "words", "confidence"],
    ["limits"],
    ["files"],
    ["tomlfile", "tomlwrite"],
    ["isa"],
    ["workload"],
    ["machine"],
    ["timeline"],
    ["emulator", "schedule", "traces", "memory"],
    ["engine", "check", "analysis"],
    ["predict"],
    ["gpu"],
    ["optimize"],
    ["report"],
    ["api"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imported(source):
    """The parts of cusim that a module imports, at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, part in ([*name.split("."), "__init__"][:2] for name in names):
            if top == "cusim":
                yield part if part in RANK else "__init__"


def backwards(part, source):
    return {other for other in imported(source) if other != part and RANK[other] >= RANK[part]}


@pytest.mark.parametrize("part", sorted({path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}))
def test_a_part_imports_only_from_earlier_layers(part):
    paths = [PACKAGE / part] if part.endswith(".py") else (PACKAGE / part).rglob("*.py")
    found = {path.name: backwards(part.removesuffix(".py"), path.read_text(encoding="utf-8")) for path in paths}
    assert {name: others for name, others in found.items() if others} == {}


def test_a_backward_import_is_noticed_inside_a_function():
    assert backwards("engine", "def late():\n    from cusim import report, isa\n    import cusim.traces.read") == {
        "report",
        "traces",
    }
