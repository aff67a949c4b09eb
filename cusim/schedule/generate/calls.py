"""Operations as calls of the primitives in kernels/, and the addresses that those need worked out beforehand."""

from collections.abc import Iterator, Sequence
from copy import copy

from cusim.errors import InputError
from cusim.schedule.generate.statements import CppLine, block, comment, identifier, rolled, wave_test
from cusim.schedule.generate.unused import UnusedLoads
from cusim.schedule.plan import operations as ops
from cusim.schedule.plan.index import Index
from cusim.schedule.plan.registers import address_of
from cusim.schedule.targets.nvidia import is_fenced
from cusim.schedule.targets.spacing import VALU_WRITE_TO_MFMA, Spacing, nops
from cusim.schedule.targets.target import NVIDIA

FLOAT_USES = ("accumulator", "scores", "value", "total", "maximum")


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


class CallWriter:
    """Turns operations into statements, and collects the addresses that they need worked out beforehand."""

    def __init__(self, plan: ops.Plan, program: ops.Program, unused: UnusedLoads, guard: int, spaced: bool) -> None:
        self._plan, self._program, self._unused = plan, program, unused
        self._guard, self._owed = guard, 0  # wait states that a load must still keep from the last MFMA
        self._arrays = {array.name: array for array in program.arrays}
        self._direct = {buffer.name for buffer in plan.buffers if not buffer.stages}
        self._spacing = Spacing(plan) if spaced else None  # where the compiler cannot see the MFMAs
        self._tables: dict[str, list[str]] = {}
        self._in_loop = False
        self._written: list[ops.Operation] = []
        self._cursors: list[CppLine] = []  # on NVIDIA, one for each fetch of a K step
        self._body = -1  # the K step of the trip

    def section(self, operations: Sequence[ops.Operation], in_loop: bool = False) -> list[str]:
        """A prologue, an epilogue, or a K step of the loop, where `t` and `trip` are defined."""
        if in_loop and not self._in_loop:  # the first K step of a trip also follows the last one
            before, self._spacing = self._spacing, self._spacing and Spacing(self._plan)
            for operation in self._program.loop[-1]:
                self._pass(operation)
            if before and self._spacing:
                self._spacing.join(before)
        self._in_loop = in_loop
        if in_loop:
            self._cursors, self._body = [], self._body + 1
        lines: list[str] = []
        for step in _steps(operations):
            code: list[str] = []
            statements: list[CppLine] = []
            for operation in step:
                if self._plan.target is NVIDIA and is_fenced(self._written, operation):
                    statements.append(CppLine("stay_in_order();"))
                if isinstance(operation, ops.Seldom):
                    code, statements = [*code, *rolled(statements), *self._seldom(operation)], []
                else:
                    statements += self._statements(operation)
                self._written.append(operation)
            code += rolled(statements)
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
            # Where a fetch lands is the same in every lane, and stays in scalar registers. Q is loaded only once.
            if not name.startswith("fetch_") and (name != "from_q" or self._plan.size is None):
                lines.append(f"keep_all({name});")
        return lines + ([f"Cursor cursors[{len(self._cursors)}];", *rolled(self._cursors)] if self._cursors else [])

    def _statements(self, operation: ops.Operation) -> Iterator[CppLine]:
        if isinstance(operation, ops.Load | ops.Read) and self._unused.overwritten_by(operation):
            yield call("keep", vector(operation.registers))
        if isinstance(operation, ops.Load | ops.Read):
            yield from _pauses(self._owed)
            self._owed = 0
        if isinstance(operation, ops.Store) and self._plan.resources.agprs and not operation.registers.first:
            sums = self._arrays[operation.registers.array].use == "accumulator"
            yield from [call("keep", vector(operation.registers))] * sums  # or all would move to VGPRs at once
        yield from _pauses(self._spacing.missing([operation]) if self._spacing else 0)
        yield self._statement(operation)
        self._pass(operation)

    def _pass(self, operation: ops.Operation) -> None:
        """Counts only the operations that are sure to be an instruction in every wave."""
        sure = isinstance(operation, ops.Mfma | ops.Valu | ops.Fetch | ops.Load | ops.Read | ops.Write | ops.Plain) or (
            isinstance(operation, ops.Barrier | ops.Priority) and operation.waves is None
        )
        self._owed = self._guard if isinstance(operation, ops.Mfma) else max(self._owed - sure, 0)
        if self._spacing:
            self._spacing.passed(operation, sure)

    def _statement(self, operation: ops.Operation) -> CppLine:
        match operation:
            case ops.Fetch() if self._in_loop and self._plan.has_cursor(operation):
                return self._at_cursor(operation)
            case ops.Fetch():
                place = self._global(operation)
                place += [self._if_row(operation, _number(1))] if self._plan.masks_rows(operation) else []
                return call(f"fetch<{operation.width}>", *self._landing(operation), *place)
            case ops.Load(registers=registers):
                return call(
                    f"load<{operation.width}>", vector(registers), *self._global(operation), *self._first(registers)
                )
            case ops.Read(registers=registers):
                address = self._lds("read", operation)
                read = "lds_read_transposed" if operation.transposed else f"lds_read<{operation.width}>"
                return call(read, vector(registers), *address, *self._first(registers))
            case ops.Write(registers=registers):
                address = self._lds("write", operation)
                return call(f"lds_write<{4 * registers.width}>", *address, vector(registers), *self._first(registers))
            case ops.Mfma():
                return self._mfma(operation)
            case ops.Valu():
                return self._valu(operation)
            case ops.Store(registers=registers):
                row = CppLine(f"{{}} + {_term(operation.row)}", (operation.row_offset,))
                column = CppLine(f"{{}} + {_term(operation.column)}", (operation.column_offset,))
                return call(f"out.put<{registers.width}>", row, column, vector(registers), *self._first(registers))
            case ops.Plain():
                return self._plain(operation)
        return self._control(operation)

    def _mfma(self, mfma: ops.Mfma) -> CppLine:
        operands = [vector(mfma.accumulator), vector(mfma.first), vector(mfma.second)]
        if mfma.scales:
            return call(
                "mma", *operands, *(each for scales, byte in mfma.scales for each in (vector(scales), _number(byte)))
            )
        if self._first(mfma.first) + self._first(mfma.second):
            operands += [_number(mfma.first.first), _number(mfma.second.first)]
        return call("mma<true>" if mfma.fresh else "mma", *operands)

    def _word(self, registers: ops.Registers) -> CppLine:
        member = "value" if self._arrays[registers.array].use in FLOAT_USES else "word"
        return CppLine(f"{registers.array}[{{}}].{member}[{{}}]", registers[1:3])

    def _valu(self, valu: ops.Valu) -> CppLine:
        arguments = [self._word(each) for each in (*valu.sources, valu.carried) if each]
        if valu.formula:
            text = str(valu.formula)
            arguments.append(_number(int(text)) if text.isdigit() else CppLine(text))
        result, computed = self._word(valu.result), call(valu.function, *arguments)
        if self._arrays[valu.result.array].use == "accumulator" and self._plan.resources.agprs:
            return call("rescale_in_agpr", vector(valu.result), _number(valu.result.first), arguments[-1])
        return CppLine(f"{result.template} = {computed.template}", result.values + computed.values)

    def _seldom(self, seldom: ops.Seldom) -> list[str]:
        work = rolled([self._valu(each) for each in seldom.operations])
        if self._spacing:  # the pauses count only where the branch is taken
            before = _pauses(copy(self._spacing).missing(seldom.operations))
            work = [*map(str, before), *work, *map(str, _pauses(VALU_WRITE_TO_MFMA))]
        if seldom.factors:
            condition = f"in_any_lane({' | '.join(f'({self._word(each)} != 1)' for each in seldom.factors)})"
        else:
            condition = f"{'t + ' * self._in_loop}{seldom.ahead} >= first_masked"
            work = work if self._in_loop else ["const int t = 0;", *work]
        return block(f"if (SELDOM({condition}))", work)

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
                return call("flag_signal", self._entry("flags", f"lds + {address}"))
            case ops.Await(address=address, value=value, stride=stride):
                growth = f" + {stride} * trip" if self._in_loop else ""
                return call("flag_await", self._entry("flags", f"lds + {address}"), CppLine(f"{value}{growth}"))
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
        return call("PLAIN", CppLine(f'"{text}"'), vector(registers), _number(registers.width))

    def _only(self, waves: range | None) -> str:
        return "" if waves is None else f"if ({wave_test(waves, self._program.waves)}) "

    def _first(self, registers: ops.Registers) -> list[CppLine]:
        """The argument that picks a part of a vector, unless it is the whole."""
        return [] if registers.width == self._arrays[registers.array].width else [_number(registers.first)]

    def _entry(self, table: str, formula: str) -> CppLine:
        formulas = self._tables.setdefault(table, [])
        if formula not in formulas:
            formulas.append(formula)
        return CppLine(f"{table}[{{}}]", (formulas.index(formula),))

    def _lds(self, verb: str, access: ops.Read | ops.Write) -> tuple[CppLine, CppLine]:
        window = address_of(access, self._plan.target).window
        formula = f"lds + {window} + {_term(access.lds)}" if window else f"lds + {_term(access.lds)}"
        return self._entry(f"{verb}_{identifier(access.tile.buffer).lower()}", formula), _number(access.offset - window)

    def _global(self, access: ops.Fetch | ops.Load) -> list[CppLine]:
        """The arguments that say where in its tensor a fetch or load finds its bytes."""
        tensor, source = self._plan.tensor(access.tile.buffer), access.source
        name, row, row_offset = tensor.name, f"({source.row})", source.row_offset
        if tensor.short_rows:
            row, row_offset = f"least({_term(source.row)} + {row_offset}, {tensor.short_rows} - 1)", 0
        lane_offset = self._entry(f"from_{name.lower()}", f"{row} * {name}_ROW + {_term(source.column)}")
        along = CppLine(f"along({'t + ' * self._in_loop}{{}}, last_step, {name}_STEP)", (access.tile.ahead,))
        offset = CppLine(f"{{:factor}} * {name}_ROW", (row_offset,))
        if isinstance(access, ops.Load) and access.tile.buffer in self._direct:
            offset = CppLine(f"{offset.template} + {{}}", (row_offset, source.column_offset))
        if tensor.end:
            clamped = (
                f"least({lane_offset.template} + ({along.template} + {offset.template}), {tensor.end - access.width})"
            )
            lane_offset = CppLine(clamped, lane_offset.values + along.values + offset.values)
            along = offset = CppLine("0")
        return [CppLine(f"source_{name.lower()}"), lane_offset, along, offset]

    def _if_row(self, fetch: ops.Fetch, wanted: CppLine) -> CppLine:
        tensor = self._plan.tensor(fetch.tile.buffer)
        row = self._entry(f"row_{tensor.name.lower()}", str(fetch.source.row))
        text = f"if_row({row.template}, (int){tensor.short_rows} - ({{}}), {wanted.template})"
        return CppLine(text, (*row.values, fetch.source.row_offset, *wanted.values))

    def _landing(self, fetch: ops.Fetch) -> tuple[CppLine, CppLine]:
        table = f"fetch_{identifier(fetch.tile.buffer).lower()}"
        return self._entry(table, f"lds + {_term(fetch.lds)}"), _number(fetch.offset)

    def _at_cursor(self, fetch: ops.Fetch) -> CppLine:
        """A fetch that keeps its own address, which moves on at the end of each trip."""
        matrix, lane_offset, _, offset = self._global(fetch)
        step, ahead = f"{identifier(fetch.tile.buffer)}_STEP", (fetch.tile.ahead,)
        cursor = CppLine("cursors[{}]", (len(self._cursors),))
        start = call("cursor", matrix, lane_offset, offset, CppLine(f"{{}} * {step}, UNROLL * {step}", ahead))
        self._cursors.append(CppLine(f"{cursor.template} = {start.template}", cursor.values + start.values))
        left = CppLine("(int)last_step + 1 - t - {}", ahead)
        left = self._if_row(fetch, left) if self._plan.masks_rows(fetch) else left
        return call(f"fetch<{fetch.width}, {self._body} * {step}>", *self._landing(fetch), cursor, left)


def _pauses(states: int) -> list[CppLine]:
    return [CppLine(f'PAUSE("{nop}");') for nop in nops(states)]


def _term(index: Index) -> str:
    """The C++ for a formula, fit to stand in a sum."""
    return f"({index})" if index.symbol in "^&" else str(index)


def _number(value: int) -> CppLine:
    return CppLine("{}", (value,))


def vector(registers: ops.Registers) -> CppLine:
    return CppLine(f"{registers.array}[{{}}]", (registers.element,))


def call(function: str, *arguments: CppLine) -> CppLine:
    template = f"{function}({', '.join(argument.template for argument in arguments)});"
    return CppLine(template, tuple(value for argument in arguments for value in argument.values))
