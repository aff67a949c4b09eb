"""The C++ for one program: its registers, its addresses, and a call of a primitive for each operation."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cusim.errors import InputError
from cusim.isa.hazards import MOST_WAIT_STATES
from cusim.isa.instruction import LONGEST_NOP
from cusim.schedule.generate.statements import CppLine, block, indented, rolled
from cusim.schedule.generate.unused import UnusedLoads
from cusim.schedule.plan import operations as ops
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.registers import address_of
from cusim.schedule.targets.nvidia import is_fenced
from cusim.schedule.targets.target import NVIDIA

_SETTLE = f'PAUSE("s_nop 15\\n\\ts_nop {MOST_WAIT_STATES - 17}");  // the most wait states that any MFMA needs'


class Workarounds(NamedTuple):
    """Departures from the plainest source, for a kernel that the compiler would get wrong without them."""

    guard: int = 0  # the least number of wait states between an MFMA and a later load to registers
    in_place: bool = False  # MFMAs are inline assembly, so that accumulators cannot move


NO_WORKAROUNDS = Workarounds()


def identifier(text: str) -> str:
    """`text` as part of a C++ name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")


def comment(text: str) -> str:
    """`text` as a one-line comment that cannot run on into the code."""
    printable = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in text)
    return "// " + " ".join(printable.split())


def wave_test(waves: range, among: range) -> str:
    """The condition that picks `waves` out of `among`."""
    lower = [f"wave >= {waves.start}"] if waves.start > among.start else []
    upper = [f"wave < {waves.stop}"] if waves.stop < among.stop else []
    return " && ".join(lower + upper) or "true"


def program_lines(plan: ops.Plan, program: ops.Program, timed: bool, workarounds: Workarounds) -> list[str]:
    """The statements that the waves of `program` run."""
    unused = UnusedLoads(program)
    writer = _CppWriter(plan, program, unused, workarounds.guard)
    prologue = writer.section(program.prologue)
    sums = [f"keep_all({array.name});" for array in program.arrays if array.use == "accumulator"]
    hold_sums = [" ".join(sums)] if sums else []
    settle = [_SETTLE] if workarounds.in_place and sums else []
    loop = _loop([writer.section(body, in_loop=True) + hold_sums for body in program.loop], timed, settle)
    epilogue = [
        *writer.section(program.epilogue[:1]),
        *_hold_unused(unused),
        *hold_sums,
        *(["watch.stop(cycles, WAVES);"] if timed else []),
        *writer.section(program.epilogue[1:]),
    ]
    head = [*map(_declaration, program.arrays), *writer.addresses()]
    return [*head, "stay_in_order();", "", *prologue, *[""] * bool(prologue), *loop, "", *epilogue]


def _hold_unused(unused: UnusedLoads) -> list[str]:
    lines = []
    for number, vectors in enumerate(unused.after_body):
        kept = rolled([_call("keep", _vector(registers)) for registers in vectors])
        if kept:
            lines += kept if len(unused.after_body) == 1 else block(f"if ((STEPS - 1) % UNROLL == {number})", kept)
    return lines and ["// What was loaded for the step after the last holds its registers until that wait.", *lines]


def _steps(operations: Sequence[ops.Operation]) -> Iterator[Sequence[ops.Operation]]:
    """The operations of each step of the scenario. Woven strands make one step."""
    # Two barriers on one line of the scenario have the same origin, and are still two steps.
    single = ops.Barrier | ops.Priority | ops.Wait
    last = {each.origin: at for at, each in enumerate(operations) if not isinstance(each, single)}
    start = end = 0
    for at, operation in enumerate(operations):
        end = max(end, at, last.get(operation.origin, at))
        if at == end:
            yield operations[start : at + 1]
            start = at + 1


def _loop(bodies: list[list[str]], timed: bool, settle: list[str]) -> list[str]:
    """Whole trips, and then the K steps left over. A loop with a second exit would make the compiler copy registers."""
    lines = []
    for number, body in enumerate(bodies):
        start = f"const int t = trip * UNROLL{f' + {number}' if number else ''};"
        lines += [f"const auto step{number} = [&](int trip) INLINE {{", *indented([start, *body]), "};", ""]
    calls, rolled_up = [f"step{number}(trip);" for number in range(len(bodies))], "#pragma unroll 1"
    lines += settle
    if timed:
        lap = [rolled_up, *block("for (const int end = watch.start_lap(); trip < end; ++trip)", calls)]
        lines += ["Stopwatch<STEPS, UNROLL> watch;", rolled_up, *block("for (int trip = 0; watch.running();)", lap)]
    else:
        lines += block("FOR_TRIPS(0, TRIPS)", calls)
    lines += settle
    if len(bodies) > 1:
        left_over = [calls[0], *(f"if (STEPS % UNROLL > {at}) {calls[at]}" for at in range(1, len(bodies) - 1))]
        lines += block("if (STEPS % UNROLL) FOR_TRIPS(TRIPS, TRIPS + 1)", left_over + settle)
    return lines


def _declaration(array: ops.Array) -> str:
    kind, start = ("Sums", "clear") if array.use == "accumulator" else (f"Vector<{array.width}>", "declare")
    return f"{kind} {array.name}[{array.length}]; {start}_all({array.name});  // {array.use}"


class _CppWriter:
    """Turns operations into statements, and collects the addresses that they need worked out beforehand."""

    def __init__(self, plan: ops.Plan, program: ops.Program, unused: UnusedLoads, guard: int) -> None:
        self._plan, self._program, self._unused = plan, program, unused
        self._guard, self._owed = guard, 0  # wait states that a load must still keep from the last MFMA
        self._widths = {array.name: array.width for array in program.arrays}
        self._tables: dict[str, list[str]] = {}
        self._in_loop = False
        self._written: list[ops.Operation] = []
        self._cursors: list[CppLine] = []  # on NVIDIA, one for each fetch of a K step
        self._body = -1  # the K step of the trip

    def section(self, operations: Sequence[ops.Operation], in_loop: bool = False) -> list[str]:
        """A prologue, an epilogue, or a K step of the loop, where `t` and `trip` are defined."""
        if in_loop and not self._in_loop:  # the first K step of a trip also follows the last one
            for operation in self._program.loop[-1]:
                self._pass(operation)
        self._in_loop = in_loop
        if in_loop:
            self._cursors, self._body = [], self._body + 1
        lines: list[str] = []
        for step in _steps(operations):
            statements = []
            for operation in step:
                if self._plan.target is NVIDIA and is_fenced(self._written, operation):
                    statements.append(CppLine("stay_in_order();"))
                statements += self._statements(operation)
                self._written.append(operation)
            code = rolled(statements)
            note = comment(" | ".join(dict.fromkeys(operation.origin.text for operation in step)))
            if len(code) > 1 or len(code[0]) + len(note) > 108:
                lines += [note, *code]
            elif code[0].startswith(("barrier(", "priority<")):
                lines += code
            else:
                lines.append(f"{code[0]}  {note}")
        if in_loop and self._cursors and self._body == self._plan.unroll - 1:
            lines.append(f"REPEAT(i, {len(self._cursors)}) advance(cursors[i]);")
        return lines

    def addresses(self) -> list[str]:
        """The declarations of the addresses that the sections so far use."""
        lines = []
        for name, formulas in self._tables.items():
            if len(formulas) == 1:
                lines.append(f"u32 {name}[] = {{{formulas[0]}}};")
            else:
                lines += [f"u32 {name}[] = {{", *(f"    {formula}," for formula in formulas), "};"]
            if not name.startswith("fetch_"):  # those are the same in every lane, and stay in scalar registers
                lines.append(f"keep_all({name});")
        return lines + ([f"Cursor cursors[{len(self._cursors)}];", *rolled(self._cursors)] if self._cursors else [])

    def _statements(self, operation: ops.Operation) -> Iterator[CppLine]:
        if isinstance(operation, ops.Load | ops.Read) and self._unused.overwritten_by(operation):
            yield _call("keep", _vector(operation.registers))
        if isinstance(operation, ops.Load | ops.Read):
            while self._owed:
                states = min(self._owed, LONGEST_NOP)
                self._owed -= states
                yield CppLine(f'PAUSE("s_nop {states - 1}");')
        yield self._statement(operation)
        self._pass(operation)

    def _pass(self, operation: ops.Operation) -> None:
        """Counts only the operations that are sure to be an instruction in every wave."""
        if isinstance(operation, ops.Mfma):
            self._owed = self._guard
        elif isinstance(operation, ops.Fetch | ops.Load | ops.Read | ops.Write | ops.Plain) or (
            isinstance(operation, ops.Barrier | ops.Priority) and operation.waves is None
        ):
            self._owed = max(self._owed - 1, 0)

    def _statement(self, operation: ops.Operation) -> CppLine:
        match operation:
            case ops.Fetch() if self._in_loop and self._plan.target.pointer_registers:
                return self._at_cursor(operation)
            case ops.Fetch(tile=tile):
                place = self._global(tile, operation.source)
                return _call(f"fetch<{operation.width}>", *self._landing(operation), *place)
            case ops.Load(tile=tile, registers=registers):
                return _call("load", _vector(registers), *self._global(tile, operation.source))
            case ops.Read(registers=registers):
                address = self._lds("read", operation)
                return _call(f"lds_read<{4 * registers.width}>", _vector(registers), *address, *self._first(registers))
            case ops.Write(registers=registers):
                address = self._lds("write", operation)
                return _call(f"lds_write<{4 * registers.width}>", *address, _vector(registers), *self._first(registers))
            case ops.Mfma(first=first, second=second):
                words = (
                    [_number(first.first), _number(second.first)] if self._first(first) + self._first(second) else []
                )
                return _call("mma", _vector(operation.accumulator), _vector(first), _vector(second), *words)
            case ops.Store(registers=registers):
                row = CppLine(f"{{}} + {_term(operation.row)}", (operation.row_offset,))
                column = CppLine(f"{{}} + {_term(operation.column)}", (operation.column_offset,))
                return _call(f"out.put<{registers.width}>", row, column, _vector(registers), *self._first(registers))
            case ops.Plain():
                return self._plain(operation)
        return self._control(operation)

    def _control(self, operation: ops.Operation) -> CppLine:
        match operation:
            case ops.Wait():
                return CppLine(self._wait(operation))
            case ops.Commit():
                return CppLine("commit();")
            case ops.Barrier(waves=waves):
                return CppLine(self._only(waves) + "barrier();")
            case ops.Priority(level=level, waves=waves):
                return CppLine(self._only(waves) + f"priority<{level}>();")
            case ops.ClearFlags(address=address, count=count):
                return CppLine(f"if (wave == 0) flags_clear(lds + {address}, {count});")
            case ops.RaiseFlag(address=address):
                return _call("flag_signal", self._entry("flags", f"lds + {address}"))
            case ops.Await(address=address, value=value, stride=stride):
                growth = f" + {stride} * trip" if self._in_loop else ""
                return _call("flag_await", self._entry("flags", f"lds + {address}"), CppLine(f"{value}{growth}"))
        raise TypeError(f"no primitive stands for {operation}")

    def _wait(self, wait: ops.Wait) -> str:
        loads = wait.groups if self._plan.target.fetch_groups else wait.vmcnt
        if loads is None:
            return "stay_in_order();" if wait.lgkmcnt is None else f"wait_lds<{wait.lgkmcnt}>();"
        return f"wait_loads<{loads}>();" if wait.lgkmcnt is None else f"wait_both<{loads}, {wait.lgkmcnt}>();"

    def _plain(self, plain: ops.Plain) -> CppLine:
        if self._plan.target is NVIDIA:
            message = f"{plain.opcode} is an AMD instruction, so this scenario builds only for gfx942 and gfx950"
            raise InputError(message, self._plan.file, plain.origin.line)
        if not plain.registers:
            return CppLine(f'PAUSE("{plain.opcode} {plain.immediate}");')
        text, registers = f"{plain.opcode} {', '.join(['%0'] * len(plain.registers))}", plain.registers[0]
        return _call("PLAIN", CppLine(f'"{text}"'), _vector(registers), _number(registers.width))

    def _only(self, waves: range | None) -> str:
        return "" if waves is None else f"if ({wave_test(waves, self._program.waves)}) "

    def _first(self, registers: ops.Registers) -> list[CppLine]:
        """The argument that picks a part of a vector, unless it is the whole."""
        return [] if registers.width == self._widths[registers.array] else [_number(registers.first)]

    def _entry(self, table: str, formula: str) -> CppLine:
        formulas = self._tables.setdefault(table, [])
        if formula not in formulas:
            formulas.append(formula)
        return CppLine(f"{table}[{{}}]", (formulas.index(formula),))

    def _lds(self, verb: str, access: ops.Read | ops.Write) -> tuple[CppLine, CppLine]:
        window = address_of(access, self._plan.target).window
        formula = f"lds + {window} + {_term(access.lds)}" if window else f"lds + {_term(access.lds)}"
        return self._entry(f"{verb}_{identifier(access.tile.buffer).lower()}", formula), _number(access.offset - window)

    def _global(self, tile: ops.Tile, source: ops.TensorAddress) -> list[CppLine]:
        """The arguments that say where in its matrix a fetch or load finds its bytes."""
        name = identifier(tile.buffer)
        row, row_offset = f"({source.row})", source.row_offset
        if rows := self._plan.tensor(tile.buffer).short_rows:
            row, row_offset = f"least({_term(source.row)} + {row_offset}, {rows} - 1)", 0
        lane_offset = self._entry(f"from_{name.lower()}", f"{row} * {name}_ROW + {_term(source.column)}")
        step = "t + {}" if self._in_loop else "{}"
        return [
            CppLine(f"source_{name.lower()}"),
            lane_offset,
            CppLine(f"along<{name}_STEP>({step})", (tile.ahead,)),
            CppLine(f"{{:factor}} * {name}_ROW", (row_offset,)),
        ]

    def _landing(self, fetch: ops.Fetch) -> tuple[CppLine, CppLine]:
        table = f"fetch_{identifier(fetch.tile.buffer).lower()}"
        return self._entry(table, f"lds + {_term(fetch.lds)}"), _number(fetch.offset)

    def _at_cursor(self, fetch: ops.Fetch) -> CppLine:
        """A fetch that keeps its own address, which moves on at the end of each trip."""
        matrix, lane_offset, _, offset = self._global(fetch.tile, fetch.source)
        step, ahead = f"{identifier(fetch.tile.buffer)}_STEP", (fetch.tile.ahead,)
        cursor = CppLine("cursors[{}]", (len(self._cursors),))
        start = _call("cursor", matrix, lane_offset, offset, CppLine(f"{{}} * {step}, UNROLL * {step}", ahead))
        self._cursors.append(CppLine(f"{cursor.template} = {start.template}", cursor.values + start.values))
        left = CppLine("STEPS - t - {}", ahead)
        return _call(f"fetch<{fetch.width}, {self._body} * {step}>", *self._landing(fetch), cursor, left)


def _term(index: Index) -> str:
    """The C++ for a formula, fit to stand in a sum."""
    return f"({index})" if index.symbol in "^&" else str(index)


def _number(value: int) -> CppLine:
    return CppLine("{}", (value,))


def _vector(registers: ops.Registers) -> CppLine:
    return CppLine(f"{registers.array}[{{}}]", (registers.element,))


def _call(function: str, *arguments: CppLine) -> CppLine:
    template = f"{function}({', '.join(argument.template for argument in arguments)});"
    return CppLine(template, tuple(value for argument in arguments for value in argument.values))
