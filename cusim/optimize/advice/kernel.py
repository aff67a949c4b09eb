"""Editing a compiled kernel. No edit changes what it computes, so its paths need not be found again."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

from cusim.checker.executed_flow import ExecutedFlow
from cusim.checker.source_copies import SourceCopies
from cusim.checker.wait_states import WaitStates
from cusim.errors import InputError
from cusim.isa.decode import decode
from cusim.isa.instruction import Instruction
from cusim.isa.kernel import Kernel
from cusim.isa.waitcnt import counts_text
from cusim.optimize.advice.assembly_text import AssemblyText
from cusim.optimize.advice.edits import NOP, NOP_BYTES, Counts, Edit, Edited, Edits, Spot, texts_by_index
from cusim.workload import Workload
from cusim.workload.coverage import Runs
from cusim.workload.launch import Launch, same_accesses
from cusim.workload.splice import splice, without_conflicts


class KernelSubject:
    """Each spot is an instruction of the file. One in a `.rept` stands for all its copies."""

    def __init__(
        self,
        workload: Workload,
        launch: Launch,
        text: AssemblyText | None = None,
        relaunch: Callable[[Kernel], Launch] | None = None,
    ) -> None:
        """`workload` has all the paths that the checker follows. `relaunch` takes an edited copy of the `text`."""
        self._launch, self._text, self._relaunch = launch, text, relaunch
        self._from_text = lru_cache(maxsize=2)(self._launch_from_text)
        code, copies = workload.code, SourceCopies(workload.code)
        by_line = defaultdict(list)
        for index, instruction in enumerate(code):
            by_line[instruction.line].append(index)
        spelt = {line: tuple(indexes) for line, indexes in by_line.items() if text and text.spells(code[indexes[0]])}
        groups = list(dict.fromkeys(spelt.get(each.line) or copies.of(index) for index, each in enumerate(code)))
        alike = Counter((code[indexes[0]].line, code[indexes[0]].text) for indexes in groups)
        seen: Counter[tuple[int, str]] = Counter()
        spots: dict[int, Spot] = {}
        for indexes in groups:
            first = code[indexes[0]]
            seen[key := (first.line, first.text)] += 1
            place = first.source, first.address, seen[key], alike[key], bool(text) and first.line not in spelt
            spots |= dict.fromkeys(indexes, Spot(first.text, first.line, indexes, first.kind, *place))
        self.original = Edited(workload, [spots[index] for index in range(len(code))])
        self._wait_states = WaitStates(workload, ExecutedFlow(workload))
        self._labels: dict[int, Spot] = {}

    def apply(self, edits: Edits) -> Edited:
        return self.spliced(self.original.workload, edits)

    def spliced(self, workload: Workload, edits: Edits) -> Edited:
        """Any paths of this kernel, with the edits made."""
        changed, origins = splice(workload, runs_of(workload, edits))
        for edit in edits:
            if edit.spot.label_of >= 0:
                changed = _aligned(changed, bisect_left(origins, edit.spot.label_of), edit.texts)
        return Edited(changed, [self.original.origins[index] for index in origins])

    def workload(self, edits: Edits, laid_out: Collection[Spot], workgroup: int, *, exact: bool) -> Workload:
        unchanged = self._launch.workload_of(workgroup)
        if exact and not laid_out and self._moves_padding(edits, unchanged) and (launch := self._from_text(edits)):
            return launch.workload_of(workgroup)
        workload, origins = self.spliced(unchanged, edits) if edits else (unchanged, self.original.origins)
        indexes = [index for index, spot in enumerate(origins) if spot in laid_out]
        return without_conflicts(workload, indexes) if indexes else workload

    def launch(self, edits: Edits, laid_out: Collection[Spot]) -> Launch:
        if not laid_out and (launch := self._from_text(edits) if edits else self._launch):
            return launch
        workload_of = cache(lambda workgroup: self.workload(edits, laid_out, workgroup, exact=False))
        places = same_accesses(self.original.workload.code, workload_of(0).code)
        streams = tuple(replace(each, instruction=places[each.instruction]) for each in self._launch.streams)
        return replace(self._launch, streams=streams, workload_of=workload_of)

    def _moves_padding(self, edits: Edits, workload: Workload) -> bool:
        """A splice keeps the padding of alignment directives as it was, and no wave executes any that it adds."""
        if not (edits and self._text):
            return False
        loops = [segment.steps.max() for wave in workload.waves() for segment in wave.segments if segment.repeats > 1]
        first, last = min(edit.spot.line for edit in edits), workload.code[max(loops, default=-1)].line
        return any(edit.spot.label_of >= 0 for edit in edits) or self._text.aligns_between(first, last)

    def _launch_from_text(self, edits: Edits) -> Launch | None:
        if self._text and self._relaunch:
            with suppress(InputError):  # edits that cannot be written have no file to agree with
                return self._relaunch(self._text.edited(edits)[1])
        return None

    def text(self, edits: Edits, folder: Path) -> str:
        if self._text is None:
            raise InputError("it is no assembly file")
        return self._text.edited(edits)[0]

    def label_before(self, index: int) -> Spot | None:
        """The place before an instruction and its labels. None in a pasted piece, whose addresses are unknown."""
        if self._text and self._text.kernel.fragment:
            return None
        first = self.original.workload.code[index]
        text, line = (self._text and self._text.label_line(index)) or (first.text, first.line)
        return self._labels.setdefault(index, Spot(text, line, address=first.address, label_of=index))

    def wait(self, counts: Counts) -> str:
        return f"s_waitcnt {counts_text(counts)}"

    def priority(self, level: int) -> str:
        return f"s_setprio {level}"

    def removals(self, spot: Spot) -> Sequence[Edit]:
        """An `s_nop` keeps the alignment of the code, and the wait state that the instruction may have served as."""
        nop = Edit("replace", spot, (NOP,))
        return [nop] if self._wait_states.relies_on(spot.indexes) else [Edit("delete", spot), nop]


def runs_of(workload: Workload, edits: Edits) -> Runs:
    def run(old: Instruction, texts: Sequence[str | None]) -> list[Instruction]:
        return [decode(text, workload.target, line=old.line, source=old.source) if text else old for text in texts]

    return {index: run(workload.code[index], texts) for index, texts in texts_by_index(edits).items()}


def _aligned(workload: Workload, index: int, texts: Sequence[str]) -> Workload:
    """The code from `index` on, at the addresses that a `.p2align` and some s_nop before it give."""
    directive, *nops = texts
    shift = -workload.code[index].address % (1 << int(directive.split()[1])) + NOP_BYTES * len(nops)
    moved = (replace(each, address=each.address + shift) for each in workload.code[index:])
    return replace(workload, code=(*workload.code[:index], *moved))
