"""Imports point one way, among packages and among modules."""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "cusim"
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
}
# A module may import from its own package and from the layers before its own.
LAYERS = [
    ["errors", "version", "words", "confidence"],
    ["limits"],
    ["files"],
    ["tomlfile", "tomlwrite", "stamps"],
    ["isa"],
    ["workload"],
    ["machine"],
    ["timeline"],
    ["emulator", "schedule", "traces", "memory"],
    ["engine", "checker", "analysis"],
    ["predict"],
    ["gpu"],
    ["optimize"],
    ["report"],
    ["api"],
    [""],
    ["cli"],
    ["__main__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def imported(source):
    """The modules of cusim that a module imports, inside its functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from {name if name in SOURCES else node.module for name in names} & SOURCES.keys()
        elif isinstance(node, ast.Import):
            yield from {alias.name for alias in node.names} & SOURCES.keys()


def layer(module):
    return [*module.split("."), ""][1]


def backwards(module, source):
    others = {layer(other) for other in imported(source)} - {layer(module)}
    return {other for other in others if RANK[other] >= RANK[layer(module)]}


def order(sources):
    return list(TopologicalSorter({module: imported(source) for module, source in sources.items()}).static_order())


def test_a_package_imports_only_from_earlier_layers():
    assert {module: found for module, source in SOURCES.items() if (found := backwards(module, source))} == {}


def test_no_modules_import_each_other_in_a_circle():
    assert set(order(SOURCES)) == set(SOURCES)


def test_each_class_name_has_one_meaning():
    trees = map(ast.parse, SOURCES.values())
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_backward_import_and_a_circle_are_noticed_inside_a_function():
    late = "def late():\n    from cusim import report, isa\n    import cusim.checker.verdict"
    assert backwards("cusim.engine.simd", late) == {"report", "checker"}
    with pytest.raises(CycleError):
        order({"cusim.checker.verdict": "import cusim.words", "cusim.words": late})
