"""A finding's fix, in the words of the user's file."""

from cusim.checker.findings import Finding, Insertion
from cusim.checker.source_copies import SourceCopies
from cusim.words import name_lines
from cusim.workload import Workload

_PLACES_SPELLED = 2


def fix_sentence(finding: Finding, workload: Workload) -> str:
    """What to change, with the lines."""
    if not finding.edits:
        return finding.advice
    places: dict[tuple[int, bool], list[str]] = {}
    for edit in finding.edits:
        places.setdefault((edit.before[0], edit.tightens), []).append(f"`{spelled(edit, workload)}`")
    text = ", and ".join(
        f"tighten {_place(index, workload)} to {texts[0]}"
        if tightens
        else f"put {' and then '.join(texts)} before {_place(index, workload)}"
        for (index, tightens), texts in list(places.items())[:_PLACES_SPELLED]
    )
    if rest := [workload.code[index].line for index, _ in places][_PLACES_SPELLED:]:
        text += f", and likewise at {name_lines(rest)}"
    return f"{text[0].upper()}{text[1:]}."


def spelled(edit: Insertion, workload: Workload) -> str:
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
