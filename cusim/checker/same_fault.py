"""One finding for one fault in the source, however often it was unrolled and on however many paths it shows."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from cusim.checker.findings import Fault, Finding, Insertion, Site, Span
from cusim.isa.instruction import Instruction, Kind
from cusim.isa.waitcnt import counts_text, wait_counts

_RACES = (Fault.READ_AFTER_WRITE, Fault.WRITE_AFTER_READ, Fault.WRITE_AFTER_WRITE)
_LONGEST_COPY = 2000  # instructions from the first of a finding to the second


def merge_same_faults(findings: Iterable[Finding], code: Sequence[Instruction], *, compiled: bool) -> list[Finding]:
    """Each keeps the instructions and the launch of the first that it merges."""
    faults: list[tuple[Finding, set[Hashable]]] = []
    for finding in findings:
        keys: set[Hashable] = {(finding.fault, finding.harmless, key) for key in _identities(finding, code, compiled)}
        keys.update(_race_identities(finding) if compiled else ())
        same = [at for at, (_, known) in enumerate(faults) if not keys.isdisjoint(known)]
        members = [faults.pop(at) for at in reversed(same)][::-1]
        merged = reduce(_merged, [*(each for each, _ in members), finding])
        faults.insert(min(same, default=len(faults)), (merged, keys.union(*(known for _, known in members))))
    return [finding for finding, _ in faults]


def _identities(finding: Finding, code: Sequence[Instruction], compiled: bool) -> Iterator[Hashable]:
    """Two findings of one type are the same fault if they share any of these."""
    if finding.harmless or finding.fault == Fault.BARRIER_COUNT:
        yield None
    if finding.fault in (Fault.OUT_OF_BOUNDS, Fault.UNCHECKED):
        yield finding.cause
        return
    yield from (edit.before for edit in finding.edits)
    indexes = [site.index for site in finding.sites]
    if not compiled:
        return
    yield frozenset(indexes)
    if all(code[index].source for index in indexes):
        yield tuple((code[index].source, code[index].inlined_at) for index in indexes)
        return
    # With no source lines, copies show in the same opcodes from one instruction to the other, or in the same registers.
    if max(indexes) - min(indexes) < _LONGEST_COPY:
        between = (
            step.opcode for step in code[min(indexes) : max(indexes) + 1] if step.kind not in (Kind.SALU, Kind.NOP)
        )
        yield tuple(between), indexes[0] < indexes[-1], finding.lds and finding.lds.count
    if finding.edits:
        operands = tuple((code[index].opcode, code[index].reads, code[index].writes) for index in indexes)
        yield operands, frozenset(edit.text for edit in finding.edits)


def _race_identities(finding: Finding) -> Iterator[Hashable]:
    """One missing wait or barrier may show as races of several types, and with another partner on each path."""
    if finding.fault not in _RACES or finding.harmless:
        return
    yield from (edit.before for edit in finding.edits)
    if not finding.edits:
        yield from (("no edit", site.index) for site in finding.sites)
    elif any(edit.text == "s_barrier" for edit in finding.edits):
        yield from (("barrier", *each) for each in enumerate(site.index for site in finding.sites))
        yield from (("barrier", finding.fault, index) for index in finding.involved)
    else:
        yield "wait", finding.first.index


def _merged(kept: Finding, other: Finding) -> Finding:
    def with_waves(site: Site, theirs: Site | None) -> Site:
        return Site(
            site.index, tuple(sorted({*site.waves, *(theirs.waves if theirs and theirs.index == site.index else ())}))
        )

    edits = {(edit.before, edit.text.split()[0]): edit for edit in kept.edits if not edit.text.startswith("s_nop")}
    for edit in other.edits:
        if (key := (edit.before, edit.text.split()[0])) in edits:
            edits[key] = _tighter(edits[key], edit)
        elif not edit.text.startswith("s_nop"):
            edits[key] = edit
    padded = {edit.before for edit in kept.edits}
    nops = [edit for edit in kept.edits if edit.text.startswith("s_nop")]
    nops += (edit for edit in other.edits if edit.text.startswith("s_nop") and edit.before not in padded)
    return replace(
        kept,
        first=with_waves(kept.first, other.first),
        second=kept.second and with_waves(kept.second, other.second),
        edits=tuple(sorted([*edits.values(), *nops], key=lambda edit: (edit.before, edit.text == "s_barrier"))),
        advice="" if edits else kept.advice,
        lds=kept.lds and other.lds and _widest(kept.lds, other.lds),
        registers=tuple(sorted({*kept.registers, *other.registers})),
        others=tuple(sorted({*kept.others, *other.involved} - {site.index for site in kept.sites})),
    )


def _tighter(first: Insertion, second: Insertion) -> Insertion:
    if not first.text.startswith("s_waitcnt"):
        return first
    pairs = zip(*(wait_counts(edit.text.removeprefix("s_waitcnt ")) for edit in (first, second)), strict=True)
    counts = {at: min((count for count in pair if count is not None), default=None) for at, pair in enumerate(pairs)}
    return replace(first, text=f"s_waitcnt {counts_text(counts)}")


def _widest(first: Span, second: Span) -> Span:
    """The count is exact if the two lie apart, and otherwise at least that."""
    apart = first.stop <= second.start or second.stop <= first.start
    count = first.count + second.count if apart else max(first.count, second.count)
    return Span(min(first.start, second.start), max(first.stop, second.stop), count)
