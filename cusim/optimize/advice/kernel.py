"""Editing a compiled kernel. No edit changes what it computes, so its paths need not be emulated again."""

from collections import Counter
from collections.abc import Sequence

from cusim.check.executed_flow import ExecutedFlow
from cusim.check.source_copies import SourceCopies
from cusim.check.wait_states import WaitStates
from cusim.isa.decode import decode
from cusim.isa.instruction import Instruction
from cusim.isa.waitcnt import counts_text
from cusim.optimize.advice.edits import Counts, Edit, Edited, Edits, Spot
from cusim.workload import Workload
from cusim.workload.splice import splice


class KernelSubject:
    """Each spot is an instruction of the file. One in a `.rept` stands for all its copies."""

    def __init__(self, workload: Workload) -> None:
        code, copies = workload.code, SourceCopies(workload.code)
        groups = list(dict.fromkeys(copies.of(index) for index in range(len(code))))
        on_line = Counter(code[indexes[0]].line for indexes in groups)
        alike = Counter((code[indexes[0]].line, code[indexes[0]].text) for indexes in groups)
        seen: Counter[tuple[int, str]] = Counter()
        spots: dict[int, Spot] = {}
        for indexes in groups:
            first = code[indexes[0]]
            seen[key := (first.line, first.text)] += 1
            place = first.source, first.address, seen[key], alike[key], on_line[first.line] > 1
            spots |= dict.fromkeys(indexes, Spot(first.text, first.line, indexes, first.kind, *place))
        self.original = Edited(workload, [spots[index] for index in range(len(code))])
        self._wait_states = WaitStates(workload, ExecutedFlow(workload))

    def apply(self, edits: Edits) -> Edited:
        workload = self.original.workload
        runs: dict[int, list[Instruction]] = {}
        for action, spot, texts in sorted(edits, key=lambda edit: edit.action == "insert"):
            for index in spot.indexes:
                old = workload.code[index]
                new = [decode(text, workload.target, line=old.line, source=old.source) for text in texts]
                runs[index] = new + runs.get(index, [old]) if action == "insert" else new
        changed, origins = splice(workload, runs)
        return Edited(changed, [self.original.origins[index] for index in origins])

    def wait(self, counts: Counts) -> str:
        return f"s_waitcnt {counts_text(counts)}"

    def priority(self, level: int) -> str:
        return f"s_setprio {level}"

    def removals(self, spot: Spot) -> Sequence[Edit]:
        """An `s_nop` keeps the alignment of the code, and the wait state that the instruction may have served as."""
        nop = Edit("replace", spot, ("s_nop 0",))
        return [nop] if self._wait_states.relies_on(spot.indexes) else [Edit("delete", spot), nop]
