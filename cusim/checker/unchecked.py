"""Findings for what could not be checked."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cusim.checker.findings import Fault, Finding, Site
from cusim.checker.lds_races import TOUCHING_LDS
from cusim.checker.workgroup import CheckedWorkgroup
from cusim.isa.instruction import Kind


class Doubt(Enum):
    """The cause and the advice."""

    ADDRESS = (
        "LDS addresses are unknown, so races on them can be neither found nor ruled out.",
        "If they depend on a kernel argument, give it with --arg; if on code outside the file, check the whole kernel.",
    )
    OVERLAP = (
        "Nothing orders LDS accesses whose addresses depend on data or arguments, and they may share bytes.",
        "Give the arguments with --arg. If the data keeps them apart, waive this finding.",
    )
    FLAT = (
        "A flat instruction may reach LDS through a generic pointer, at an unknown address.",
        "Keep the pointer in the shared address space, so that the compiler emits ds_ instructions.",
    )
    OPCODE = ("An unknown opcode may touch LDS or a counter.", "If it touches neither, waive this finding.")
    PATH = (
        "A fault lies on a path for which no arguments or data were found. It may be impossible.",
        "If no launch comes there, waive this finding; if you know one that does, give its arguments with --arg.",
    )
    SEARCH = (
        "The search for paths ended before it had covered this code.",
        "Give the arguments that it depends on with --arg.",
    )
    TOO_MANY = (
        "So many LDS accesses are unordered that the search for races stopped early.",
        "Mend the races listed, or check a smaller problem.",
    )


class Unchecked(NamedTuple):
    doubt: Doubt
    indexes: tuple[int, ...]  # of instructions
    waves: tuple[int, ...]


def unknown_accesses(group: CheckedWorkgroup, known: NDArray[np.bool_]) -> Iterator[Unchecked]:
    """Each instruction whose effect on LDS is not known. `known` says that for each access."""
    code, kinds = group.counters.code, group.counters.kinds
    touches, opaque = np.isin(kinds, TOUCHING_LDS), kinds == Kind.OPAQUE
    if any("shared_base" in step.text for step in code):
        touches |= np.array([step.opcode.startswith("flat_") for step in code])
    waves: dict[int, list[int]] = {}
    for number, wave in enumerate(group.waves):
        for index in set(wave.steps[opaque[wave.steps] | (touches[wave.steps] & ~known[wave.accesses])].tolist()):
            waves.setdefault(index, []).append(number)
    for index in sorted(waves):
        doubt = (
            Doubt.OPCODE if opaque[index] else Doubt.FLAT if code[index].opcode.startswith("flat_") else Doubt.ADDRESS
        )
        yield Unchecked(doubt, (index,), tuple(waves[index]))


def unchecked_findings(cases: Sequence[Unchecked]) -> Iterator[Finding]:
    """One for each kind of doubt."""
    for doubt in Doubt:
        if members := [each for each in cases if each.doubt is doubt]:
            first, waves = members[0].indexes[0], tuple(sorted({wave for each in members for wave in each.waves}))
            others = tuple(sorted({index for each in members for index in each.indexes} - {first}))
            yield Finding(Fault.UNCHECKED, doubt.value[0], Site(first, waves), advice=doubt.value[1], others=others)
