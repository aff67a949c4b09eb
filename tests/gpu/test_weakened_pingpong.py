"""The checker against the emulator: whatever weakening of `pingpong` the checker lets pass must do no harm."""

import re
from collections.abc import Iterator

import cusim
from cusim.checker.verdict import check_workload
from cusim.emulator.paths.compiled import kernel_workload
from cusim.isa.read import parse_kernel
from cusim.machine.load import load_machine
from tests.gpu.products import wrong_elements


def weakenings(assembly: str) -> Iterator[tuple[str, str]]:
    """The assembly with one barrier or wait deleted, or one count raised by 1. A looser wait allows all that does."""
    for found in re.finditer(r"(?<=;;#ASMSTART\n\t)(s_barrier|s_waitcnt .*)", assembly):
        counts = re.finditer(r"\((\d+)\)", found[0])
        looser = [found[0][: each.start(1)] + str(int(each[1]) + 1) + found[0][each.end(1) :] for each in counts]
        for text in ["", *looser]:
            line = assembly.count("\n", 0, found.start()) + 1
            yield f"line {line}: '{found[0]}' to '{text}'", assembly[: found.start()] + text + assembly[found.end() :]


def test_each_weakening_is_reported_or_harmless(clang, tmp_path):
    built = cusim.build("pingpong", tmp_path, settings={"m": 256, "n": 256, "k": 256})
    machine, report = load_machine("mi355x"), built.to_dict()
    reported, passed = {}, []
    for change, assembly in weakenings(built.assembly.read_text()):
        kernel = parse_kernel(assembly)
        if check_workload(kernel_workload(kernel, machine), machine).findings:
            reported[change] = kernel
            continue
        passed.append(change)
        for completion, order in (("late", "forward"), ("early", "reverse")):
            assert wrong_elements(kernel, report, completion=completion, order=order) == 0, (change, completion)
    assert len(reported) + len(passed) >= 40
    # The emulator can tell. These take away the prologue's wait for its fetches, and the loop's first for its reads.
    for counter in ("vmcnt", "lgkmcnt(0)"):
        change = next(change for change in reported if counter in change and change.endswith("to ''"))
        assert wrong_elements(reported[change], report) > 0, change
