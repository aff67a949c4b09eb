"""Advice as text and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from cusim.memory.setting import BUSY_SETTINGS
from cusim.optimize.advice.edits import NOP, NOP_BYTES, Edit, InputForm, Proposal, Spot, Topic
from cusim.optimize.advice.rank import NO_GAIN_LISTED, Change
from cusim.optimize.advice.study import Study
from cusim.optimize.advice.trials import SMALLEST_GAIN, Gain
from cusim.optimize.advice.writing import Written
from cusim.report.chip import microseconds
from cusim.report.findings import finding_dict, verdict_blocks
from cusim.report.run import assumptions_block, evidence, period
from cusim.report.tables import Block, Facts, Table, bullets, number, percent
from cusim.words import counted, name_lines
from cusim.workload import Workload

_SOURCES_SHOWN = 4
_EDITS_SHOWN = 12
_CLEAR_LOSS = 0.02  # of an iteration
_RESOURCES = {
    "matrix": "Matrix pipe",
    "memory": "Global memory",
    "memory_latency": "Memory latency alone",
    "lds": "LDS",
    "bank_conflicts": "Bank conflicts alone",
    "barriers": "Barriers",
    "valu": "VALU instructions",
    "scalar": "Scalar instructions and s_nop",
}
_PRIORITIES = {
    "drop": "drop the priorities",
    "raise": "raise the priority of the MFMAs",
    "lower": "lower the priority of the MFMAs",
    "fix": "give some waves a fixed high priority",
}
_IN_SOURCE = {
    Topic.WAIT: "A wait that the compiler placed moves only with its loads or their first use, or with a "
    "`__syncthreads()`. In HIP, `__builtin_amdgcn_s_barrier()` with an `s_waitcnt` in inline assembly sets your own.",
    Topic.BARRIER: "In HIP a barrier is `__syncthreads()` or `__builtin_amdgcn_s_barrier()`. Triton places its own.",
    Topic.PRIORITY: "In HIP a priority is `__builtin_amdgcn_s_setprio(N)`.",
    Topic.ALIGNMENT: "Clang aligns loops with `-falign-loops=32`.",
    Topic.PACKED: "Clang packs less with `-fno-slp-vectorize`, and not at all with "
    "`-Xclang -target-feature -Xclang -packed-fp32-ops`.",
}


def advice_blocks(study: Study, written: Written | None = None) -> list[Block]:
    """The report."""
    summary, ranking = study.summary, study.ranking
    numbers = _numbers(study)
    blocks: list[Block] = [
        f"{summary.name} on {summary.gpu} ({evidence(summary)})",
        f"It takes {_time(study.cycles, study.seconds, study)}. {summary.limit}",
        *(verdict_blocks(study.faults, _plain_workload(study), summary.gpu) if study.faults.findings else ()),
        _outcome(study),
        *(_written_blocks(study, written) if written else ()),
    ]
    if ranking.changes:
        blocks.append(_table(ranking.changes, "Changes, each made alone", study))
    if len(together := ranking.together.changes) > 1 and (gain := ranking.together.gain):
        blocks.append(
            f"{_listed(str(numbers[each]) for each in together)} are also safe together, and then save "
            f"{_saving(gain, study)}. Check any other combination with `cusim check`."
        )
    explained = dict.fromkeys((*ranking.changes, *together, *ranking.to_write.changes))
    blocks += (_facts(numbers[each], each, study.editable.form) for each in explained)
    if ranking.unverified:
        blocks.append(_table(ranking.unverified, "NOT VERIFIED: these gain, but may not be safe", study))
        blocks += bullets("The checker cannot vouch for them:", ranking.doubts)
        blocks += (_facts(numbers[each], each, study.editable.form) for each in ranking.unverified)
    blocks += bullets("Making the changes", _remarks([*explained, *ranking.unverified], study))
    if ranking.no_gain:
        shown = [each for at, each in enumerate(ranking.no_gain) if at < NO_GAIN_LISTED or each in explained]
        more = f" ({len(shown)} of {len(ranking.no_gain)})" * (len(shown) < len(ranking.no_gain))
        blocks.append(_table(shown, f"Safe, but no gain alone{more}", study))
    blocks += [_speedup_bounds(study)] if study.bounds else []
    if any(each.cycles > study.cycles * (1 + _CLEAR_LOSS) for each in study.bounds):
        blocks.append("Where a free resource loses cycles, its delays were keeping the waves out of each other's way.")
    warnings = (each.message + f" See {name_lines(each.lines)}." * bool(each.lines) for each in study.warnings)
    return [*blocks, *bullets("Warnings", warnings), *assumptions_block(study.notes)]


def advice_dict(study: Study, written: Written | None = None) -> dict[str, Any]:
    """The same as plain data."""
    summary, ranking, numbers = study.summary, study.ranking, _numbers(study)

    def change(each: Change) -> dict[str, Any]:
        proposal = each.proposal
        return {
            "number": numbers[each],
            "type": proposal.topic.value,
            "change": _title(proposal),
            "lines": sorted({spot.line for spot in proposal.spots if spot.line}),
            **_gain_dict(each.gain),
            "how": [
                *(_sentence(edit, study.editable.form) for edit in _in_order(proposal)),
                *filter(None, [proposal.hint]),
            ],
            "edits": [_edit_dict(edit) for edit in _in_order(proposal)],
        }

    together = None
    if len(ranking.together.changes) > 1 and ranking.together.gain:
        together = {
            "numbers": [numbers[each] for each in ranking.together.changes],
            **_gain_dict(ranking.together.gain),
        }
    return {
        "name": summary.name,
        "gpu": summary.gpu,
        "memory": summary.memory,
        "loop": summary.loop is not None,
        "cycles": study.cycles,
        "seconds": study.seconds,
        "limit": summary.limit,
        "outcome": _outcome(study),
        "findings": len(study.faults.findings),
        "faults": [finding_dict(finding, study.editable.workload) for finding in study.faults.findings],
        "changes": list(map(change, ranking.changes)),
        "together": together,
        "written": written
        and {
            "file": str(written.path),
            "numbers": [numbers[each] for each in ranking.to_write.changes],
            "cycles": written.timing.cycles,
            "seconds": written.timing.seconds,
            "saved": study.cycles - written.timing.cycles,
            "left_out": [{"number": numbers[each], "reason": why} for each, why in ranking.unwritable.items()],
        },
        "unverified": list(map(change, ranking.unverified)),
        "doubts": list(ranking.doubts),
        "no_gain": list(map(change, ranking.no_gain)),
        "free": {each.resource: each.cycles for each in study.bounds},
        "warnings": [
            {"type": each.type, "message": each.message, "lines": list(each.lines)} for each in study.warnings
        ],
        "assumptions": list(dict.fromkeys(study.notes)),
    }


def _gain_dict(gain: Gain) -> dict[str, Any]:
    return {
        "cycles": gain.after.cycles,
        "seconds": gain.after.seconds,
        "saved": gain.saved,
        "saved_range": [gain.low, gain.high],
        "whole_run_saved": gain.whole_share,
    }


def _edit_dict(edit: Edit) -> dict[str, Any]:
    spot = edit.spot
    return {
        "action": edit.action,
        "line": spot.line or None,
        "at": spot.text,
        "occurrence": spot.occurrence,
        "texts": list(edit.texts),
        "source": spot.source,
        "address": spot.address if spot.address >= 0 else None,
    }


def _numbers(study: Study) -> dict[Change, int]:
    ranking = study.ranking
    return {each: at for at, each in enumerate((*ranking.changes, *ranking.unverified, *ranking.no_gain), 1)}


def _outcome(study: Study) -> str:
    ranking = study.ranking
    if ranking.changes:
        best = ranking.changes[0]
        first = (
            "Fix what the checker found first. Best change that adds no finding"
            if study.faults.findings
            else "Best change"
        )
        return f"{first}: {_title(best.proposal)}, which saves {_saving(best.gain, study)}."
    noise = " beyond the noise of memory" * (study.summary.memory in BUSY_SETTINGS)
    return (
        f"No gain: no {'verified' if ranking.unverified else 'safe'} change that was tried saves "
        f"{percent(SMALLEST_GAIN)}{noise}."
    )


def _plain_workload(study: Study) -> Workload:
    """Without its assumptions, which the report lists at its end."""
    return replace(study.editable.workload, assumptions=())


def _written_blocks(study: Study, written: Written) -> list[Block]:
    numbers, changes = _numbers(study), study.ranking.to_write.changes
    made = _listed(str(numbers[each]) for each in changes).lower() if changes else "no change"
    verdict, timing = study.editable.verdict, written.timing
    findings = "no new finding" if verdict.findings or verdict.waived else "no finding"
    return [
        f"Wrote {written.path} with {made}. Checked again, it has {findings}, and takes "
        f"{_time(timing.cycles, timing.seconds, study)}.",
        *(f"Change {numbers[each]} is left out: {why}." for each, why in study.ranking.unwritable.items()),
        *(f"The file now sets `{key}` itself, so run it without --set {key}." for key in written.dropped_settings),
    ]


def _time(cycles: float, seconds: float | None, study: Study) -> str:
    launch = f", and {microseconds(seconds)} us for the launch" if seconds else ""
    return f"{number(cycles)} cycles {period(study.summary)}{launch}"


def _saving(gain: Gain, study: Study) -> str:
    savings = [f"{counted(round(gain.saved), 'cycle')} ({percent(gain.saved / study.cycles)})"] * (gain.saved >= 1)
    if study.seconds and gain.after.seconds:
        savings.append(
            f"{microseconds(study.seconds - gain.after.seconds)} us of the launch ({percent(gain.whole_share)})"
        )
    return " and ".join(savings)


def _table(changes: Sequence[Change], title: str, study: Study) -> Table:
    numbers = _numbers(study)
    seeds = any(each.gain.low != each.gain.high for each in changes)
    timed = all(each.gain.after.seconds for each in changes)
    rows = [
        [
            str(numbers[each]),
            _title(each.proposal),
            number(each.gain.after.cycles),
            number(each.gain.saved),
            *([_range(each.gain)] if seeds else []),
            *[microseconds(each.gain.after.seconds or 0)] * timed,
            percent(each.gain.whole_share),
        ]
        for each in changes
    ]
    whole = ["Launch, us", "Time saved"] if timed else ["Of whole run"]
    return Table(["#", "Change", "Cycles", "Saved", *["Over seeds"] * seeds, *whole], rows, "rl", title)


def _range(gain: Gain) -> str:
    return "-" if gain.low == gain.high else f"{number(gain.low)} to {number(gain.high)}"


def _title(proposal: Proposal) -> str:
    count, where = len(proposal.spots), name_lines(spot.line for spot in proposal.spots)
    if proposal.topic == Topic.BANK_CONFLICT:
        return f"remove the bank conflicts on {where}"
    if proposal.topic == Topic.GRID_ORDER:
        return "change the order of the grid"
    if proposal.topic == Topic.PRIORITY:
        return _PRIORITIES[proposal.verb]
    if proposal.topic == Topic.ALIGNMENT:
        nops = len(proposal.edits[0].texts) - 1
        return f"align the loop on {where}" + f", {NOP_BYTES * nops} bytes into a fetch block" * bool(nops)
    if proposal.topic == Topic.PACKED:
        return f"unpack the packed f32 work on {where}"
    if proposal.topic == Topic.WAIT and count == 1:
        return f"{proposal.verb} `{proposal.spots[0].text}` on {where}"
    what = f"the {proposal.topic}" if count == 1 else f"{count} {proposal.topic}s"
    eases = proposal.topic == Topic.BARRIER and len(proposal.edits) > count
    return f"{proposal.verb} {what} on {where}{', with the wait before' * eases}"


def _facts(at: int, change: Change, form: InputForm) -> Facts:
    proposal = change.proposal
    sentences = [_sentence(edit, form) for edit in _in_order(proposal)]
    rows = [("edit", sentence) for sentence in sentences[:_EDITS_SHOWN]]
    if len(sentences) > _EDITS_SHOWN:
        rows.append(("", f"And {len(sentences) - _EDITS_SHOWN} more, which --json lists."))
    if proposal.hint:
        rows.append(("order" if proposal.order else "layout", proposal.hint))
    if sources := list(dict.fromkeys(spot.source for spot in proposal.spots if spot.source)):
        rows.append(("source", ", ".join(sources[:_SOURCES_SHOWN]) + ", ..." * (len(sources) > _SOURCES_SHOWN)))
    title = _title(proposal)
    return Facts(rows, f"{at}. {title[0].upper()}{title[1:]}")


def _in_order(proposal: Proposal) -> list[Edit]:
    return sorted(proposal.edits, key=lambda edit: (edit.spot.line, edit.spot.indexes[:1], edit.action != "insert"))


def _sentence(edit: Edit, form: InputForm) -> str:
    spot = edit.spot
    new = " and ".join(f"`{text}`" + f" {count} times" * (count > 1) for text, count in Counter(edit.texts).items())
    if edit.action == "set":
        (table, _, name), value = spot.key.rpartition("."), edit.texts[0]
        if spot.line:
            return f"Line {spot.line}: set `{name} = {value}`."
        where, bare = f"under `[{table}]`" if table else "at the top of the file", value.strip('"')
        return f"Set `{name} = {value}` {where}, or give --set {spot.key}={bare}."
    place = f"Address {spot.address:#x}" if form is InputForm.CODE_OBJECT else f"Line {spot.line}"
    if edit.action == "delete":
        return f"{place}: delete {_named(spot)}."
    if edit.action == "insert":
        return f"{place}: put {new} before {_named(spot)}."
    return f"{place}: replace {_named(spot)} by {new}."


def _named(spot: Spot) -> str:
    return f"`{spot.text}`" + f" (number {spot.occurrence} of {spot.alike} on that line)" * (spot.alike > 1)


def _remarks(changes: Sequence[Change], study: Study) -> Iterator[str]:
    form = study.editable.form
    edits = [edit for change in changes for edit in change.proposal.edits]
    if form is InputForm.BUILT_IN and edits:
        yield f"The lines are those of the copy that `cusim copy {study.summary.name}` makes."
    if form in (InputForm.BUILT_IN, InputForm.SCENARIO):
        if any("cnt(" in text for edit in edits for text in edit.texts):
            yield "A literal count holds for this tile and GPU only."
        return
    if form is InputForm.CODE_OBJECT and changes:
        yield "A line of a code object is an instruction's number. Edit the source or the assembly, and compile again."
    if expanded := [edit.spot.line for edit in edits if edit.spot.expanded]:
        yield f"First write out the macro on {name_lines(expanded)}, as --write does."
    if any(edit.action == "replace" and edit.texts == (NOP,) for edit in edits):
        yield "An `s_nop 0` stands in where deleting would shift the code's alignment or take away a wait state."
    if any(change.proposal.new_layout for change in changes):
        yield "The gain of a layout assumes that its addresses take no more instructions in the loop, and no more LDS."
    topics = {change.proposal.topic for change in changes}
    yield from (text for topic, text in _IN_SOURCE.items() if topic in topics)
    if edits and study.editable.options.args:
        yield "Edits are checked for these arguments. Run `cusim check` without them to cover your other sizes."


def _speedup_bounds(study: Study) -> Table:
    rows = [
        [_RESOURCES[resource], number(cycles), number(study.cycles - cycles), percent(1 - cycles / study.cycles)]
        for resource, cycles in study.bounds
    ]
    return Table(["Resource", "Cycles", "Saved", "Share"], rows, title="If one resource were free")


def _listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"Changes {', '.join(others)} and {last}" if others else f"Change {last}"
