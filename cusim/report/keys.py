"""A run and a replay as JSON. Keys are added, and never renamed or removed."""

from dataclasses import asdict
from typing import Any

import numpy as np

from cusim.analysis.difference import Difference
from cusim.analysis.idle import Cause
from cusim.analysis.profile import by_source
from cusim.analysis.summary import Summary
from cusim.isa.instruction import Instruction
from cusim.timeline import State

_DIGITS = 6


def run_keys(summary: Summary) -> dict[str, Any]:
    loop, held = summary.loop, summary.occupancy
    spread = loop and loop.p5 is not None and {key: getattr(loop, key) for key in ("p5", "median", "p95", "deviation")}
    return {
        "name": summary.name,
        "gpu": summary.gpu,
        "evidence": "measured" if summary.measured else "simulated",
        "memory": summary.memory or None,
        "limit": summary.limit,
        "cycles_per_iteration": loop and loop.cycles_per_iteration,
        "confidence_95": loop and loop.error,
        "spread": spread or None,
        "iterations": loop and loop.iterations,
        "mfma_per_iteration": loop and loop.mfma_per_iteration,
        "mfma_cycles_per_iteration": loop and loop.mfma_cycles,
        "mfma_utilization": summary.mfma_utilization,
        "overall_mfma_utilization": summary.overall_mfma_utilization,
        "overlap": summary.overlap,
        "cycles": summary.cycles,
        "instructions": summary.instructions,
        "instructions_simulated": summary.instructions_simulated,
        "unit_load": {name: round(load, _DIGITS) for name, load in summary.units.items()},
        "occupancy": {
            "workgroups": held.workgroups,
            "waves_per_workgroup": held.waves_per_workgroup,
            "waves_per_simd": held.waves_per_simd,
            "limiter": held.limiter,
            "resources": held.resources and {k: v for k, v in asdict(held.resources).items() if k != "waves"},
        },
        "idle_causes": summary.idle and _causes(summary.idle.loop),
        "overall_idle_causes": summary.idle and _causes(summary.idle.overall),
        "assumptions": list(summary.assumptions),
    }


def line_keys(summary: Summary) -> dict[str, Any]:
    """The long lists, which come last."""
    code, profile = summary.code, summary.profile
    cycles, stalled = profile.cycles.round(_DIGITS), profile.stalled.round(_DIGITS)
    idle = summary.idle.loop.sum(axis=0).round(_DIGITS) if summary.idle else None
    return {
        "waits": [
            _where(code[wait.instruction])
            | {
                "cycles": round(wait.cycles, _DIGITS),
                "reason": _state(wait.reason),
                "idle": wait.idle and round(wait.idle, _DIGITS),
            }
            for wait in summary.waits
        ],
        "bank_conflicts": [
            _where(code[each.instruction])
            | {"degree": each.degree, "cycles": round(each.cycles, _DIGITS), "in_loop": each.in_loop}
            for each in summary.conflicts
        ],
        "sources": [
            {"source": source or None, "cycles": round(spent, _DIGITS)}
            for source, spent in by_source(profile, code).items()
        ],
        "lines": [
            _where(code[index])
            | {
                "runs": round(float(profile.hits[index]), _DIGITS),
                "cycles": float(cycles[index]),
                "stalled": float(stalled[index]),
                "reason": _state(profile.reason(index)),
                "idle": None if idle is None else float(idle[index]),
            }
            for index in np.flatnonzero(profile.hits).tolist()
        ],
    }


def difference_keys(difference: Difference, code: tuple[Instruction, ...]) -> dict[str, Any]:
    measured, predicted = difference.measured.cycles.round(_DIGITS), difference.predicted.cycles.round(_DIGITS)
    return {
        "fastest_tenth": difference.fastest,
        "misplaced": round(difference.misplaced, _DIGITS),
        "barrier_intervals": [
            {
                "from_line": code[each.start].line,
                "to_line": code[each.end].line,
                "measured": round(each.measured, _DIGITS),
                "predicted": round(each.predicted, _DIGITS),
            }
            for each in difference.intervals
        ],
        "lines": [
            _where(code[index]) | {"measured": float(measured[index]), "predicted": float(predicted[index])}
            for index in np.flatnonzero(difference.measured.hits + difference.predicted.hits).tolist()
        ],
    }


def _where(instruction: Instruction) -> dict[str, Any]:
    return {"line": instruction.line, "instruction": instruction.text, "source": instruction.source or None}


def _state(state: State | None) -> str | None:
    return None if state is None else state.name.lower()


def _causes(shares: Any) -> dict[str, float]:
    return {cause.name.lower(): round(float(shares[cause].sum()), _DIGITS) for cause in Cause}
