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
    Seldom,
    Store,
    Valu,
    Wait,
    Write,
)
from cusim.schedule.plan.registers import Allocation, address_of
from cusim.schedule.targets.spacing import Spacing, nops

# Scalar registers: s[4:11] arguments, then these. Buffer descriptors start at s24.
_STEP, _STEPS, _WAVE, _LDS, _K_OFFSET, _OFFSET, _SEEN, _WANTED = (f"s{number}" for number in range(12, 20))
_OUTPUT = "s[20:23]"
_DWORDS = {1: "ubyte", 2: "ushort", 4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}
# The functions of kernels/softmax.h, with the result as {0} and then the sources.
_FUNCTIONS = {
    "same": [],
    "plus": ["v_add_f32 {0}, {1}, {2}"],
    "accumulate": ["v_add_f32 {0}, {1}, {2}"],
    "times": ["v_mul_f32 {0}, {1}, {2}"],
    "max2": ["v_max_f32 {0}, {1}, {2}"],
    "max3": ["v_max3_f32 {0}, {1}, {2}, {3}"],
    "power_of_2": ["v_exp_f32 {0}, {1}"],
    "inverse_of": ["v_rcp_f32 {0}, {1}"],
    "last_visible": ["v_sub_u32 {0}, v0, v0"],
    "mask": ["v_cmp_lt_i32 vcc, 0, {2}", "s_nop 1", "v_cndmask_b32 {0}, v1, {1}, vcc"],
    "in_log2": ["v_mul_f32 {0}, 0x3e0293ee, {1}"],
    "drop_from": ["v_sub_f32 {0}, {2}, {1}"],
    "raise_maximum": ["v_cmp_gt_f32 vcc, s3, {1}", "s_nop 1", "v_cndmask_b32 {0}, {3}, {2}, vcc"],
    "drop_if_raised": ["v_cndmask_b32 {0}, 0, {1}, vcc"],
    "below": ["v_fma_f32 {0}, {1}, s3, -{2}"],
    "low_halves": ["v_perm_b32 {0}, {2}, {1}, s2"],
    "high_halves": ["v_perm_b32 {0}, {2}, {1}, s3"],
}


def _run(file: str, first: int, width: int) -> str:
    return f"{file}{first}" if width == 1 else f"{file}[{first}:{first + width - 1}]"


def read_opcode(read: Read) -> str:
    return f"ds_read_{'u' if read.width < 4 else 'b'}{8 * read.width}" + "_tr_b16" * read.transposed


class AmdCode:
    """Spells one program's operations."""

    def __init__(self, plan: Plan, program: Program, allocation: Allocation) -> None:
        self.plan, self.program, self.allocation = plan, program, allocation
        self.in_agprs = {array.name for array in program.arrays if array.use == "accumulator" and allocation.agprs}
        self.after_load = False
        self.descriptors = {buffer.name: _run("s", 24 + 4 * (n % 16), 4) for n, buffer in enumerate(plan.tensors)}
        self.spacing = Spacing(plan) if any(array.use == "scores" for array in program.arrays) else None

    def _decoded(self, texts: list[str], origin: Origin) -> list[Instruction]:
        target, file = self.plan.machine.target, self.plan.file
        return [decode(text, target, line=origin.line, source=origin.text, file=file) for text in texts]

    def _name(self, registers: Registers) -> str:
        first = self.allocation.vectors[registers[:2]] + registers.first
        return _run("a" if registers.array in self.in_agprs else "v", first, registers.width)

    def entry(self, origin: Origin) -> list[Instruction]:
        """Arguments, the place in the grid, descriptors, lane addresses and zeroed accumulators."""
        texts = ["s_load_dwordx8 s[4:11], s[0:1], 0x0", f"v_readfirstlane_b32 {_WAVE}, v0", "s_waitcnt lgkmcnt(0)"]
        texts += [f"s_mul_i32 {_OFFSET}, s2, {_WAVE}"] * 12 * (len(self.plan.buffers) or 1)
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

    def skipped(self, seldom: Seldom) -> list[Instruction]:
        """What lies out of line, and the branch back."""
        texts = [text for operation in seldom.operations for text in self._valu(operation)]
        return self._decoded([*texts, "s_branch .Lback"], seldom.origin)

    def exit(self, origin: Origin) -> list[Instruction]:
        return self._decoded(["s_endpgm"], origin)

    def instructions(self, operation: Operation) -> list[Instruction]:
        """An Await ends with the two instructions that only a failed poll runs."""
        # The compiler cannot see into two loads in a row, and parts them with a wait state to be safe.
        loads = isinstance(operation, Fetch | Load)
        guard = ["s_nop 0"] if loads and self.after_load else []
        self.after_load = loads or (self.after_load and not isinstance(operation, Mfma | Priority))
        texts = guard + self._texts(operation)
        if self.spacing:
            missing = self.spacing.missing([operation])
            self.spacing.passed(operation, len(texts))
            texts = nops(missing) + texts
        return self._decoded(texts, operation.origin)

    def _valu(self, valu: Valu) -> list[str]:
        names = [self._name(each) for each in (valu.result, *valu.sources, valu.carried) if each]
        if valu.function == "pack":
            return self._convert(self.plan.dtype, names[0], names[1], names[2], ties_to_even=False)
        if valu.function.endswith("_across"):
            swap = f"v_permlane{valu.formula}_swap_b32"
            if self.plan.machine.target in targets_with(swap):
                exchange = [f"v_mov_b32 v1, {names[0]}", "s_nop 1", f"{swap} {names[0]}, v1"]
            else:
                exchange = [f"ds_bpermute_b32 v1, v0, {names[0]}", "s_waitcnt lgkmcnt(0)"]
            return [*exchange, f"v_{'max' if valu.function == 'max_across' else 'add'}_f32 {names[0]}, {names[0]}, v1"]
        # VALU cannot reach an AGPR.
        before = [f"v_accvgpr_read_b32 v1, {name}" for name in names[1:] if name[0] == "a"]
        after = [f"v_accvgpr_write_b32 {names[0]}, v1"] * (names[0][0] == "a")
        names = ["v1" if name[0] == "a" else name for name in names]
        return [*before, *(text.format(*names) for text in _FUNCTIONS[valu.function]), *after]

    def _mfma(self, mfma: Mfma) -> str:
        sums = self._name(mfma.accumulator)
        operands = f"{sums}, {self._name(mfma.first)}, {self._name(mfma.second)}, {0 if mfma.fresh else sums}"
        if mfma.scales:
            (x_scales, x_byte), (y_scales, y_byte) = mfma.scales
            operands += f", {self._name(x_scales)}, {self._name(y_scales)} op_sel:[{x_byte % 2},{y_byte % 2},0]"
            operands += f" op_sel_hi:[{x_byte // 2},{y_byte // 2},0]"
        return f"{self.plan.mfma_opcode} {operands}{self.plan.mfma_formats}"

    def _texts(self, operation: Operation) -> list[str]:
        match operation:
            case Mfma():
                return [self._mfma(operation)]
            case Valu():
                return self._valu(operation)
            case Seldom(factors=()):
                return [f"s_cmp_ge_u32 {_STEP}, {_SEEN}", "s_cbranch_scc1 .Lmask"]
            case Seldom(factors=factors):
                return [
                    *(f"v_cmp_neq_f32 vcc, 1.0, {self._name(each)}" for each in factors),
                    "s_cbranch_vccnz .Lrescale",
                ]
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
            data, offset = self._name(operation.registers), f"offset:{operation.offset - address.window}"
            if isinstance(operation, Write):
                return [f"ds_write_b{32 * operation.registers.width} {vaddr}, {data} {offset}"]
            return [f"{read_opcode(operation)} {data}, {vaddr} {offset}"]
        tensor, clamp = self.plan.tensor(operation.tile.buffer), []
        # Even a problem too large for 32-bit offsets has a timing.
        rows = operation.source.row_offset * tensor.pitch.value(self.plan.grid.constants) % (1 << 32)
        offset = f"s_add_u32 {_OFFSET}, {_K_OFFSET}, {rows:#x}"
        if tensor.end:
            clamp, vaddr = [offset, f"v_add_u32 v1, {_OFFSET}, {vaddr}", "v_min_u32 v1, 0xfffff0, v1"], "v1"
        source = f"{vaddr}, {self.descriptors[tensor.name]}, {_OFFSET} offen"
        if isinstance(operation, Load):
            return [
                *clamp,
                offset,
                f"buffer_load_{_DWORDS[operation.width]} {self._name(operation.registers)}, {source}",
            ]
        m0 = f"s_add_u32 m0, {_LDS}, {operation.offset:#x}"
        return [*clamp, m0, offset, f"buffer_load_{_DWORDS[operation.width]} {source} lds"]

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
        kind = self.plan.tensors[-1].format
        if kind.bits == 32:
            return [offset, f"buffer_store_{_DWORDS[4 * count]} {self._name(store.registers)}, {place}"]
        texts = []
        for result, low, high in zip(("v2", "v3"), values[::2], values[1::2] or values, strict=False):
            if store.registers.array in self.in_agprs:
                texts += [f"v_accvgpr_read_b32 {result}, {low}", f"v_accvgpr_read_b32 v1, {high}"]
                low, high = result, "v1"
            texts += self._convert(kind.name, result, low, high)
        return [*texts, offset, f"buffer_store_{'short v2' if count == 1 else 'dwordx2 v[2:3]'}, {place}"]

    def _convert(self, dtype: str, result: str, low: str, high: str, ties_to_even: bool = True) -> list[str]:
        """Two sums to one register of a 16-bit type, rounded to nearest. Only gfx950 has one instruction."""
        packed = f"v_cvt_pk_{dtype}_f32"
        if self.plan.machine.target in targets_with(packed):
            return [f"{packed} {result}, {low}, {high}"]
        if dtype == "f16":
            return [
                f"v_cvt_f16_f32 {result}, {low}",
                f"v_cvt_f16_f32 v1, {high}",
                f"v_pack_b32_f16 {result}, {result}, v1",
            ]
        if not ties_to_even:
            return [
                f"v_add_u32 v1, 0x8000, {low}",
                f"v_add_u32 {result}, 0x8000, {high}",
                f"v_perm_b32 {result}, {result}, v1, s2",
            ]
        rounding = ("v_bfe_u32 v1, {0}, 16, 1", "v_add3_u32 {0}, {0}, v1, s3")
        return [
            *(text.format(each) for each in (low, high) for text in rounding),
            f"v_perm_b32 {result}, {high}, {low}, s2",
        ]
