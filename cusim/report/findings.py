"""A check's verdict as text and as JSON."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from cusim.check.findings import Fault, Finding, Insertion, Site, Verdict
from cusim.check.source_copies import SourceCopies
from cusim.isa.operands import name_registers
from cusim.report.tables import Block, Facts, bullets
from cusim.words import counted, name_lines, name_waves
from cusim.workload import Workload

_LINES_SHOWN = 12  # runs of merged lines
_LABELS = {
    Fault.READ_AFTER_WRITE: ("write", "read"),
    Fault.WRITE_AFTER_READ: ("read", "write"),
    Fault.BARRIER_COUNT: ("unmatched", "ends at"),
    Fault.DEADLOCK: ("spins at", "held at"),
    Fault.UNCHECKED: ("at", ""),
}


def verdict_blocks(verdict: Verdict, workload: Workload, gpu: str) -> list[Block]:
    """The report."""
    blocks: list[Block] = [f"{workload.name} on {gpu}: {_outcome(verdict)}"]
    blocks += (_facts(f"{number}.", finding, workload) for number, finding in enumerate(verdict.findings, 1))
    if verdict.waived:
        rows = [(finding.fault.value, _lines(finding.involved, workload)) for finding in verdict.waived]
        blocks.append(Facts(rows, "Waived"))
    return blocks + bullets("Notes", (*workload.assumptions, *verdict.notes))


def finding_dict(finding: Finding, workload: Workload) -> dict[str, Any]:
    """One finding as plain data."""
    code, lds = workload.code, finding.lds

    def site(each: Site) -> dict[str, Any]:
        instruction = code[each.index]
        return {
            "instruction": instruction.text,
            "line": instruction.line,
            "source": instruction.source,
            "address": instruction.address if instruction.address >= 0 else None,
            "waves": list(each.waves),
        }

    def edit(each: Insertion) -> dict[str, Any]:
        action = "tighten" if each.tightens else "insert"
        return {"action": action, "text": _spelled(each, workload), "line": code[each.before[0]].line}

    return {
        "type": finding.fault.value,
        "message": finding.cause,
        "first": site(finding.first),
        "second": site(finding.second) if finding.second else None,
        "bytes": {"start": lds.start, "stop": lds.stop, "count": lds.count} if lds else None,
        "registers": name_registers(finding.registers) or None,
        "fix": _fix(finding, workload),
        "edits": [edit(each) for each in finding.edits],
        "lines": sorted({code[index].line for index in finding.involved}),
    }


def _outcome(verdict: Verdict) -> str:
    if verdict.clean:
        return "clean. No race, missing wait or unmatched barrier at any timing."
    unchecked = sum(finding.fault == Fault.UNCHECKED for finding in verdict.findings)
    faults = len(verdict.findings) - unchecked
    text = counted(faults, "finding") if faults else "no fault found" if unchecked else "no findings"
    text += f", {len(verdict.waived)} waived" if verdict.waived else ""
    return text + (f", {'and' if faults else 'but'} not everything could be checked." if unchecked else ".")


def _facts(number: str, finding: Finding, workload: Workload) -> Facts:
    labels = _LABELS.get(finding.fault, ("first", "second"))
    rows = [("cause", finding.cause), *zip(labels, (_site(site, workload) for site in finding.sites), strict=False)]
    if lds := finding.lds:
        extent = f"{lds.start:#x} to {lds.stop - 1:#x}"
        rows.append(("LDS", f"{lds.count:,} bytes, {'' if lds.count == lds.stop - lds.start else 'within '}{extent}"))
    if finding.registers:
        rows.append(("registers", name_registers(finding.registers)))
    rows.append(("fix", _fix(finding, workload)))
    if finding.others:
        rows.append(
            ("merged", f"{counted(len(finding.others), 'more instruction')}: {_lines(finding.others, workload)}")
        )
    return Facts(rows, f"{number} {finding.fault.value}")


def _site(site: Site, workload: Workload) -> str:
    instruction = workload.code[site.index]
    place = f"{PurePath(workload.file).name}:{instruction.line}"
    if workload.compiled:
        return f"{place}  {instruction.text}  ({', '.join(filter(None, (name_waves(site.waves), instruction.source)))})"
    return f'{place}  "{instruction.source}"  ({name_waves(site.waves)}, {instruction.opcode})'


def _fix(finding: Finding, workload: Workload) -> str:
    if not finding.edits:
        return finding.advice
    places: dict[tuple[int, bool], list[str]] = {}
    for edit in finding.edits:
        places.setdefault((edit.before[0], edit.tightens), []).append(f"`{_spelled(edit, workload)}`")
    text = ", and ".join(
        f"tighten {_place(index, workload)} to {texts[0]}"
        if tightens
        else f"put {' and then '.join(texts)} before {_place(index, workload)}"
        for (index, tightens), texts in places.items()
    )
    return f"{text[0].upper()}{text[1:]}."


def _spelled(edit: Insertion, workload: Workload) -> str:
    """An instruction as the user's file would have it."""
    return edit.text if workload.compiled else edit.text.replace("s_waitcnt", "wait").removeprefix("s_")


def _place(index: int, workload: Workload) -> str:
    instruction = workload.code[index]
    if workload.compiled:
        return f"line {instruction.line} (`{instruction.text}`)"
    step, code, copies = (instruction.line, instruction.source), workload.code, SourceCopies(workload.code)
    alike = {copies.of_step(at) for at, each in enumerate(code) if (each.line, each.source) == step}
    previous = code[max(copies.of_step(index)[0] - 1, 0)]
    if len(alike) == 1:
        return f"`{instruction.source}` on line {instruction.line}"
    if previous.line != instruction.line:
        return f"the first `{instruction.source}` on line {instruction.line}"
    return f"the `{instruction.source}` after `{previous.source}` on line {instruction.line}"


def _lines(indexes: Sequence[int], workload: Workload) -> str:
    return name_lines((workload.code[index].line for index in indexes), _LINES_SHOWN)
