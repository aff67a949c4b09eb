"""Moving the hot loop within the blocks in which code is fetched, since an instruction that spans two has to wait."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cusim.analysis.profile import profile_of
from cusim.analysis.residency import residency_of
from cusim.isa.instruction import Kind
from cusim.optimize.advice.edits import NOP, NOP_BYTES, Edit, Proposal, Topic
from cusim.optimize.advice.hot_loop import HotLoop
from cusim.optimize.advice.kernel import KernelSubject
from cusim.optimize.advice.trials import Trials, edits_of, timing_of
from cusim.timeline import State, Timeline

_LONG_RUN = 12  # instructions of 8 bytes. A shorter run loses less out of line than an s_nop costs


def alignment_proposals(trials: Trials, hot: HotLoop, made: Sequence[Proposal] = ()) -> Iterator[Proposal]:
    """The best start for the loop once other changes are made, alone and then with its long runs put in line.

    A scenario gets none: its addresses are the compiler's to choose.
    """
    subject, block = trials.subject, trials.machine.issue.fetch_block
    if not (isinstance(subject, KernelSubject) and block and hot.steady.pacers):
        return
    label = subject.label_before(hot.indexes[0])
    if label is None or _avoidable_fetch_cycles(now := trials.quiet_run(made)) < trials.smallest:
        return
    best = timing_of(now).cycles
    starts = [
        Edit("insert", label, (f".p2align {block.bit_length() - 1}", *[NOP] * count))
        for count in range(block // NOP_BYTES)
    ]
    plain = [Proposal(Topic.ALIGNMENT, "align", (label,), (start,)) for start in starts]
    padded = [
        Proposal(Topic.ALIGNMENT, "align", (label,), (start, *nops))
        for start in starts
        if (nops := _nops_before_runs(trials, hot, (*edits_of(made), start)))
    ]
    for proposals in filter(None, (plain, padded)):
        cycles = [timing_of(trials.quiet_run([*made, each])).cycles for each in proposals]
        if min(cycles) <= best - trials.smallest:
            best = min(cycles)
            yield proposals[cycles.index(best)]


def _avoidable_fetch_cycles(timeline: Timeline) -> float:
    """What the waves of a SIMD together wait for code in an iteration, beyond what the branch back always costs."""
    issue = timeline.machine.issue
    fetching = float(profile_of(timeline).states[:, State.FETCH].sum())
    return (fetching - issue.branch_taken + issue.period) * residency_of(timeline).waves_per_simd


def _nops_before_runs(trials: Trials, hot: HotLoop, edits: tuple[Edit, ...]) -> list[Edit]:
    """An s_nop before each long run of 8-byte instructions that is out of line. MFMAs are slow enough not to mind."""
    edited, editable = trials.edited(edits), set(hot.spots()) - {edit.spot for edit in edits}
    assert edited
    nops: list[Edit] = []
    placed = zip(edited.workload.code, edited.origins, strict=True)
    for wide, run in groupby(placed, lambda each: each[0].size == 2 * NOP_BYTES and each[0].kind != Kind.MFMA):
        (first, spot), *rest = run
        out_of_line = (first.address // NOP_BYTES + len(nops)) % 2
        if wide and out_of_line and len(rest) + 1 >= _LONG_RUN and spot in editable and len(spot.indexes) == 1:
            nops.append(Edit("insert", spot, (NOP,)))
    return nops
