"""Fixtures for all tests."""

import os

import pytest


def pytest_collection_modifyitems(items):
    """A long file that started last would leave the other workers idle."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.fixture(autouse=True)
def _wide_terminal(monkeypatch):
    """Reports wrap at the terminal's width, which would otherwise decide where a sentence breaks."""
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture(scope="session")
def clang() -> str:
    """The path of a compiler for gfx942 and gfx950. Without one the test skips, except in CI, where it fails."""
    from cusim.errors import MissingToolError
    from cusim.gpu.compile import find_clang
    from cusim.isa.llvm import find_tool

    try:
        find_tool("llvm-objdump", "to read code objects")
        return find_clang("gfx950")[0]
    except MissingToolError as error:
        _skip_outside_ci(str(error))


@pytest.fixture(scope="session")
def triton(tmp_path_factory):
    """The package, with a cache of its own."""
    try:
        import triton
    except ImportError:
        _skip_outside_ci("Triton is not installed. `CI=true scripts/test` installs it")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")  # Triton warns unless it is set
        yield triton


def _skip_outside_ci(reason):
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"CI may not skip this test: {reason}", pytrace=False)
    pytest.skip(reason)
