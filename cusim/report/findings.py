"""A check's verdict as text and as JSON."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from cusim.checker.findings import Fault, Finding, Insertion, Site, Verdict
from cusim.checker.fix_text import fix_sentence, spelled
from cusim.isa.operands import name_registers
from cusim.report.tables import Block, Facts, bullets
from cusim.words import counted, name_lines, name_waves
from cusim.workload import Workload

_LINES_SHOWN = 12  # runs of merged lines
_CLEAN_SCENARIO = "No LDS race, missing wait or unmatched barrier, at any timing."
_CLEAN_KERNEL = (
    "No LDS race or overrun, missing wait or wait state, or unmatched barrier, at any timing, in any workgroup and "
    "for any values of the arguments that were not given."
)
_LABELS = {
    Fault.READ_AFTER_WRITE: ("write", "read"),
    Fault.WRITE_AFTER_READ: ("read", "write"),
    Fault.BARRIER_COUNT: ("unmatched", "ends at"),
    Fault.DEADLOCK: ("spins at", "held at"),
    Fault.OUT_OF_BOUNDS: ("at", ""),
    Fault.UNCHECKED: ("at", ""),
}


def verdict_blocks(verdict: Verdict, workload: Workload, gpu: str) -> list[Block]:
    """The report."""
    blocks: list[Block] = [f"{workload.name} on {gpu}: {_outcome(verdict, workload)}"]
    blocks += (_facts(f"{number}.", finding, workload) for number, finding in enumerate(verdict.findings, 1))
    if verdict.waived:
        rows = [(finding.fault.value, _lines(finding.involved, workload)) for finding in verdict.waived]
        blocks.append(Facts(rows, "Waived"))
    if verdict.harmless:
        rows = [(each.fault.value, f"{_lines(each.involved, workload)}: {each.harmless}") for each in verdict.harmless]
        blocks.append(Facts(rows, "Harmless"))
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
            "inlined_at": instruction.inlined_at or None,
            "address": instruction.address if instruction.address >= 0 else None,
            "waves": list(each.waves),
        }

    def edit(each: Insertion) -> dict[str, Any]:
        action = "tighten" if each.tightens else "insert"
        return {"action": action, "text": spelled(each, workload), "line": code[each.before[0]].line}

    return {
        "type": finding.fault.value,
        "message": finding.cause,
        "first": site(finding.first),
        "second": site(finding.second) if finding.second else None,
        "bytes": {"start": lds.start, "stop": lds.stop, "count": lds.count} if lds else None,
        "registers": name_registers(finding.registers) or None,
        "fix": fix_sentence(finding, workload),
        "edits": [edit(each) for each in finding.edits],
        "arguments": dict(finding.witness.arguments) if finding.witness else {},
        "needs_data": bool(finding.witness and finding.witness.needs_data),
        "lines": sorted({code[index].line for index in finding.involved}),
    } | ({"reason": finding.harmless} if finding.harmless else {})


def _outcome(verdict: Verdict, workload: Workload) -> str:
    if verdict.clean:
        covered = _CLEAN_KERNEL if workload.compiled else _CLEAN_SCENARIO
        return f"clean. {covered} Races between workgroups are not checked."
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
    if finding.fault != Fault.UNCHECKED and (launch := _launch(finding)):
        rows.append(("shown by", launch))
    rows.append(("fix", fix_sentence(finding, workload)))
    if finding.others:
        rows.append(
            ("merged", f"{counted(len(finding.others), 'more instruction')}: {_lines(finding.others, workload)}")
        )
    return Facts(rows, f"{number} {finding.fault.value}")


def _launch(finding: Finding) -> str:
    if not (witness := finding.witness):
        return ""
    flags = " ".join(f"--arg {key}={value}" for key, value in witness.arguments.items())
    return ", with ".join(filter(None, (flags, "certain values in memory" * witness.needs_data)))


def _site(site: Site, workload: Workload) -> str:
    instruction = workload.code[site.index]
    place = f"{PurePath(workload.file).name}:{instruction.line}"
    if workload.compiled:
        source = " inlined at ".join(filter(None, (instruction.source, instruction.inlined_at)))
        details = ", ".join(filter(None, (name_waves(site.waves) * bool(site.waves), source)))
        return f"{place}  {instruction.text}" + f"  ({details})" * bool(details)
    return f'{place}  "{instruction.source}"  ({name_waves(site.waves)}, {instruction.opcode})'


def _lines(indexes: Sequence[int], workload: Workload) -> str:
    return name_lines((workload.code[index].line for index in indexes), _LINES_SHOWN)
