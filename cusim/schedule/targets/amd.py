"""Operations as CDNA instructions, with the scalar and address work that the generated kernel has around them."""

from cusim.isa.decode import decode, targets_with
from cusim.isa.instruction import Instruction
from cusim.isa.waitcnt import LGKM, VM, counts_text
from cusim.schedule.plan.operations import (
    Await,
    Barrier,
    ClearFlags,
    Fetch,
    Load,
    Mfma,
    Operation,
    Origin,
    Plain,
    Plan,
    Priority,
    Program,
    RaiseFlag,
    Read,
    Registers,
    Store,
    Wait,
    Write,
)
from cusim.schedule.plan.registers import Allocation, address_of

# Scalar registers: s[4:11] arguments, then these. Buffer descriptors start at s24.
_STEP, _STEPS, _WAVE, _LDS, _K_OFFSET, _OFFSET, _SEEN, _WANTED = (f"s{number}" for number in range(12, 20))
_OUTPUT = "s[20:23]"
_DWORDS = {4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}


def _run(file: str, first: int, width: int) -> str:
    return f"{file}{first}" if width == 1 else f"{file}[{first}:{first + width - 1}]"


class AmdCode:
    """Spells one program's operations."""

    def __init__(self, plan: Plan, program: Program, allocation: Allocation) -> None:
        self.plan, self.program, self.allocation = plan, program, allocation
        self.in_agprs = {array.name for array in program.arrays if array.use == "accumulator" and allocation.agprs}
        self.after_load = False
        self.descriptors = {buffer.name: _run("s", 24 + 4 * (n % 16), 4) for n, buffer in enumerate(plan.buffers)}

    def _decoded(self, texts: list[str], origin: Origin) -> list[Instruction]:
        target, file = self.plan.machine.target, self.plan.file
        return [decode(text, target, line=origin.line, source=origin.text, file=file) for text in texts]

    def _name(self, registers: Registers) -> str:
        first = self.allocation.vectors[registers[:2]] + registers.first
        return _run("a" if registers.array in self.in_agprs else "v", first, registers.width)

    def entry(self, origin: Origin) -> list[Instruction]:
        """Arguments, the place in the grid, descriptors, lane addresses and zeroed accumulators."""
        texts = ["s_load_dwordx8 s[4:11], s[0:1], 0x0", f"v_readfirstlane_b32 {_WAVE}, v0", "s_waitcnt lgkmcnt(0)"]
        texts += [f"s_mul_i32 {_OFFSET}, s2, {_WAVE}"] * 12 * len(self.plan.buffers)
        for address, register in self.allocation.addresses.items():
            texts += [f"v_add_u32 v{register}, 1, v0"] * max(sum(term.operations for term in address.terms), 1)
        for array in self.program.arrays:
            if array.use == "accumulator":
                first = self.allocation.vectors[array.name, 0]
                registers = range(first, first + array.length * array.width)
                if array.name in self.in_agprs:
                    texts += [f"v_accvgpr_write_b32 a{register}, 0" for register in registers]
                else:
                    texts += [f"v_mov_b64 {_run('v', register, 2)}, 0" for register in registers[::2]]
        return self._decoded([*texts, f"s_mov_b32 {_STEP}, 0"], origin)

    def k_offset(self, origin: Origin) -> list[Instruction]:
        """The bytes along k of a later K step, held at the last one."""
        return self._decoded(
            [f"s_add_u32 {_K_OFFSET}, {_STEP}, 64", f"s_min_u32 {_K_OFFSET}, {_K_OFFSET}, {_STEPS}"], origin
        )

    def skip(self, origin: Origin) -> list[Instruction]:
        """A branch round what only some waves run."""
        return self._decoded([f"s_cmp_lt_u32 {_WAVE}, 4", "s_cbranch_scc1 .Lskip"], origin)

    def trip_end(self, origin: Origin) -> list[Instruction]:
        """The count of K steps and the branch back."""
        count = [f"s_add_u32 {_STEP}, {_STEP}, {self.plan.unroll}", f"s_cmp_lt_u32 {_STEP}, {_STEPS}"]
        return self._decoded([*count, "s_cbranch_scc1 .Lloop"], origin)

    def exit(self, origin: Origin) -> list[Instruction]:
        return self._decoded(["s_endpgm"], origin)

    def instructions(self, operation: Operation) -> list[Instruction]:
        """An Await ends with the two instructions that only a failed poll runs."""
        # The compiler cannot see into two loads in a row, and parts them with a wait state to be safe.
        loads = isinstance(operation, Fetch | Load)
        guard = ["s_nop 0"] if loads and self.after_load else []
        self.after_load = loads or (self.after_load and not isinstance(operation, Mfma | Priority))
        return self._decoded(guard + self._texts(operation), operation.origin)

    def _texts(self, operation: Operation) -> list[str]:
        match operation:
            case Mfma(_, first, second, accumulator):
                sums = self._name(accumulator)
                operands = f"{sums}, {self._name(first)}, {self._name(second)}, {sums}"
                return [f"{self.plan.mfma_opcode} {operands}{self.plan.mfma_formats}"]
            case Fetch() | Load() | Read() | Write():
                return self._access(operation)
            case Wait(_, vmcnt, lgkmcnt):
                return [f"s_waitcnt {counts_text({VM: vmcnt, LGKM: lgkmcnt})}"]
            case Barrier():
                return ["s_barrier"]
            case Priority(_, level):
                return [f"s_setprio {level}"]
            case Store():
                return self._store(operation)
            case Plain(_, opcode, registers, immediate):
                return [f"{opcode} {', '.join(map(self._name, registers)) or immediate}"]
        return self._flag(operation)

    def _access(self, operation: Fetch | Load | Read | Write) -> list[str]:
        address = address_of(operation, self.plan.target)
        vaddr = f"v{self.allocation.addresses[address]}"
        if isinstance(operation, Read | Write):
            data, bits = self._name(operation.registers), 32 * operation.registers.width
            operands = (
                f"read_b{bits} {data}, {vaddr}" if isinstance(operation, Read) else f"write_b{bits} {vaddr}, {data}"
            )
            return [f"ds_{operands} offset:{operation.offset - address.window}"]
        buffer = next(buffer for buffer in self.plan.buffers if buffer.name == operation.tile.buffer)
        # Even a problem too large for 32-bit offsets has a timing.
        rows = operation.source.row_offset * buffer.row_bytes * self.plan.steps % (1 << 32)
        offset = f"s_add_u32 {_OFFSET}, {_K_OFFSET}, {rows:#x}"
        source = f"{vaddr}, {self.descriptors[buffer.name]}, {_OFFSET} offen"
        if isinstance(operation, Load):
            return [offset, f"buffer_load_dwordx4 {self._name(operation.registers)}, {source}"]
        m0 = f"s_add_u32 m0, {_LDS}, {operation.offset:#x}"
        return [m0, offset, f"buffer_load_{_DWORDS[operation.width]} {source} lds"]

    def _flag(self, operation: Operation) -> list[str]:
        assert isinstance(operation, ClearFlags | RaiseFlag | Await)
        address = f"v2 offset:{operation.address - self.plan.buffers[-1].end}"
        with_data = address.replace("v2", "v2, v3")
        if isinstance(operation, ClearFlags):
            return [
                "s_and_saveexec_b64 s[2:3], vcc",
                f"ds_write_b32 {with_data}",
                "s_mov_b64 exec, s[2:3]",
                "s_waitcnt lgkmcnt(0)",
            ]
        if isinstance(operation, RaiseFlag):
            return ["s_mov_b64 exec, 1", f"ds_add_u32 {with_data}", "s_mov_b64 exec, -1"]
        return [
            f"s_add_i32 {_WANTED}, {_WANTED}, {operation.stride}",
            f"ds_read_b32 v1, {address}",
            "s_waitcnt lgkmcnt(0)",
            f"v_readfirstlane_b32 {_SEEN}, v1",
            f"s_cmp_ge_i32 {_SEEN}, {_WANTED}",
            "s_cbranch_scc1 .Lready",
            "s_sleep 0",
            "s_branch .Lpoll",
        ]

    def _store(self, store: Store) -> list[str]:
        count = store.registers.width
        values = [self._name(store.registers._replace(first=store.registers.first + n, width=1)) for n in range(count)]
        offset, place = f"s_add_u32 {_OFFSET}, {_OFFSET}, 32", f"v0, {_OUTPUT}, {_OFFSET} offen"
        if self.plan.output == "f32":
            return [offset, f"buffer_store_{_DWORDS[4 * count]} {self._name(store.registers)}, {place}"]
        texts = []
        for result, low, high in zip(("v2", "v3"), values[::2], values[1::2] or values, strict=False):
            if store.registers.array in self.in_agprs:
                texts += [f"v_accvgpr_read_b32 {result}, {low}", f"v_accvgpr_read_b32 v1, {high}"]
                low, high = result, "v1"
            texts += self._convert(result, low, high)
        return [*texts, offset, f"buffer_store_{'short v2' if count == 1 else 'dwordx2 v[2:3]'}, {place}"]

    def _convert(self, result: str, low: str, high: str) -> list[str]:
        """Two sums to one register of the output type, rounded to nearest even. Only gfx950 has one instruction."""
        packed = f"v_cvt_pk_{self.plan.output}_f32"
        if self.plan.machine.target in targets_with(packed):
            return [f"{packed} {result}, {low}, {high}"]
        if self.plan.output == "f16":
            return [
                f"v_cvt_f16_f32 {result}, {low}",
                f"v_cvt_f16_f32 v1, {high}",
                f"v_pack_b32_f16 {result}, {result}, v1",
            ]
        rounding = ("v_bfe_u32 v1, {0}, 16, 1", "v_add3_u32 {0}, {0}, v1, s3")
        return [
            *(text.format(each) for each in (low, high) for text in rounding),
            f"v_perm_b32 {result}, {high}, {low}, s2",
        ]
