"""The C++ for one program: its registers, its prologue, its loop and its epilogue."""

from collections.abc import Callable
from typing import NamedTuple

from cusim.schedule.generate.calls import FLOAT_USES, CallWriter, call, vector
from cusim.schedule.generate.statements import block, indented, rolled
from cusim.schedule.generate.unused import UnusedLoads
from cusim.schedule.plan import operations as ops

_SETTLE = 'PAUSE("s_nop 15\\n\\ts_nop 3");  // the most wait states that any MFMA needs'
_STARTS = {"accumulator": "clear", "total": "clear", "maximum": "lower"}


class Workarounds(NamedTuple):
    """Departures from the plainest source, for a kernel that the compiler would get wrong without them."""

    guard: int = 0  # the least number of wait states between an MFMA and a later load to registers
    in_place: bool = False  # MFMAs are inline assembly, so that accumulators cannot move


NO_WORKAROUNDS = Workarounds()


def program_lines(plan: ops.Plan, program: ops.Program, timed: bool, workarounds: Workarounds) -> list[str]:
    """The statements that the waves of `program` run."""
    unused, scores = UnusedLoads(program), any(array.use == "scores" for array in program.arrays)
    writer = CallWriter(plan, program, unused, workarounds.guard, workarounds.in_place and scores)
    prologue = writer.section(program.prologue)
    sums = [f"keep_all({array.name});" for array in program.arrays if array.use == "accumulator"]
    hold_sums = [" ".join(sums)] if sums else []
    settle = [_SETTLE] if workarounds.in_place and sums else []
    loop = _loop([writer.section(body, in_loop=True) + hold_sums for body in program.loop], timed, settle)
    drain = writer.section(program.epilogue[:1])

    def ending(left: int) -> list[str]:
        """What was loaded for a K step after the last holds its registers until the wait for everything."""
        return drain + rolled([call("keep", vector(registers)) for registers in unused.after_body[left - 1]])

    if len(plan.left_over) > 1 or scores:
        rest = _left_over(plan.left_over, 0, lambda left: settle + ending(left))
    else:  # in a loop, even of one trip, the compiler leaves accumulators in their registers
        calls = [f"if (left > {at}) step{at}(trip);" for at in range(plan.unroll - 1)]
        rest = block("if (left) FOR_TRIPS(trips, trips + 1)", calls + settle) if calls else []
        rest += [line for left in range(plan.unroll) for line in block(f"if (left == {left})", ending(left))]
    epilogue = [*hold_sums, *(["watch.stop(cycles, WAVES);"] if timed else []), *writer.section(program.epilogue[1:])]
    head = [*(_declaration(array, plan.exact) for array in program.arrays), *writer.addresses()]
    return [*head, "stay_in_order();", "", *prologue, *[""] * bool(prologue), *loop, *rest, "", *epilogue]


def _left_over(counts: list[int], done: int, ending: Callable[[int], list[str]]) -> list[str]:
    """The K steps after the last whole trip. Each count has its own ending, so that no registers need to meet."""
    lines = [f"step{at}(trips);" for at in range(done, counts[0])]
    if len(counts) == 1:
        return lines + ending(counts[0])
    more = _left_over(counts[1:], counts[0], ending)
    return [*lines, *block(f"if (left == {counts[0]})", ending(counts[0]))[:-1], *block("} else", more)]


def _loop(bodies: list[list[str]], timed: bool, settle: list[str]) -> list[str]:
    """Whole trips only. A loop with a second exit would make the compiler copy registers."""
    lines = []
    for number, body in enumerate(bodies):
        start = f"const int t = trip * UNROLL{f' + {number}' if number else ''};"
        lines += [f"const auto step{number} = [&](int trip) INLINE {{", *indented([start, *body]), "};", ""]
    calls, rolled_up = [f"step{number}(trip);" for number in range(len(bodies))], "#pragma unroll 1"
    lines += settle
    if timed:
        lap = [rolled_up, *block("for (const int end = watch.start_lap(trip); trip < end; ++trip)", calls)]
        lines += [
            "Stopwatch<UNROLL> watch = {(int)steps};",
            rolled_up,
            *block("for (int trip = 0; watch.running();)", lap),
        ]
    else:
        lines += block("FOR_TRIPS(0, trips)", calls)
    return lines + settle


def _declaration(array: ops.Array, exact: bool) -> str:
    """A schedule that is only timed may use what nothing has filled, and the compiler must not know its value."""
    kind = (
        "Sums" if array.use == "accumulator" else f"{'Values' if array.use in FLOAT_USES else 'Vector'}<{array.width}>"
    )
    if array.use not in _STARTS and (exact or array.use in FLOAT_USES):
        return f"{kind} {array.name}[{array.length}] = {{}};  // {array.use}"
    start = f"REPEAT(i, {array.length}) {_STARTS.get(array.use, 'declare')}({array.name}[i]);"
    return f"{kind} {array.name}[{array.length}]; {start}  // {array.use}"
