"""A plan as one self-contained HIP file, and what it takes to launch it."""

from dataclasses import dataclass, replace

from cusim.errors import InputError
from cusim.files import shipped
from cusim.machine.occupancy import allocated_registers, occupancy
from cusim.schedule.generate.program import NO_WORKAROUNDS, Workarounds, comment, identifier, program_lines, wave_test
from cusim.schedule.generate.statements import block, indented
from cusim.schedule.parse.settings import ELEMENT_BYTES
from cusim.schedule.plan import operations as ops
from cusim.schedule.plan.index import ZERO
from cusim.schedule.targets.target import NVIDIA

# With these, plain clang and ROCm's compiler need no HIP header and no device library.
CLANG_FLAGS = ("-x", "hip", "-std=c++17", "-O3", "--cuda-device-only", "-nogpuinc", "-nogpulib")
NVCC_FLAGS = ("-x", "cu", "-std=c++17", "-O3")


@dataclass(frozen=True, slots=True)
class KernelSource:
    """`name(a, b, c, cycles)`, to be launched on `grid` workgroups of `block` threads.

    It computes C[m, n] = A[m, k] x B[n, k]^T on dense row-major matrices, unless `computes` is false. Then it has only
    the schedule's timing, and takes any `a_bytes` and `b_bytes` of input. If it is `timed`, each wave writes two
    64-bit numbers to `cycles[workgroup][wave]`: the shader cycles of its steady K steps, and how many those were.
    """

    text: str
    name: str
    target: str
    grid: int
    block: int
    dynamic_lds: int
    waves: int
    m: int
    n: int
    k: int
    input_dtype: str
    output_dtype: str
    a_bytes: int
    b_bytes: int
    c_bytes: int
    computes: bool
    timed: bool


def generate(plan: ops.Plan, *, timed: bool = False, workarounds: Workarounds = NO_WORKAROUNDS) -> KernelSource:
    """The kernel that runs the plan's operations in the plan's order."""
    _require_32_bit_offsets(plan)
    target, waves = plan.machine.target, plan.resources.waves
    m, n, k = plan.size or (0, 0, 0)
    a_bytes, b_bytes = _input_bytes(plan)
    kernel = KernelSource(
        text="",
        name=("gemm_" if plan.exact else "timing_") + (identifier(plan.name) or "kernel"),
        target=target,
        grid=plan.problem.workgroups,
        block=waves * plan.machine.unit.lanes,
        dynamic_lds=plan.resources.lds_bytes if plan.target is NVIDIA else 0,
        waves=waves,
        m=m,
        n=n,
        k=k,
        input_dtype=plan.dtype,
        output_dtype=plan.output,
        a_bytes=a_bytes,
        b_bytes=b_bytes,
        c_bytes=m * n * ELEMENT_BYTES[plan.output],
        computes=plan.exact,
        timed=timed,
    )
    headers = (f"{plan.target.vendor}.h", "tiles.h")
    pieces = [
        _introduction(plan, kernel),
        _constants(plan) + ([_in_place(plan)] if workarounds.in_place else []),
        *((shipped("kernels") / header).read_text(encoding="utf-8").splitlines() for header in headers),
        _kernel(plan, kernel.name, timed, workarounds),
    ]
    return replace(kernel, text="\n\n".join(map("\n".join, pieces)) + "\n")


def _input_bytes(plan: ops.Plan) -> tuple[int, int]:
    if plan.size is not None:
        row = plan.size.k * ELEMENT_BYTES[plan.dtype]
        return plan.size.m * row, plan.size.n * row
    sizes = [buffer.stage_bytes * plan.steps for buffer in plan.buffers]
    return max(sizes[0::2], default=0), max(sizes[1::2], default=0)


def _require_32_bit_offsets(plan: ops.Plan) -> None:
    spans = [buffer.stage_bytes * plan.steps for buffer in plan.buffers]
    if plan.size is not None and plan.tile is not None:
        spans.append(plan.tile.m * plan.size.n * ELEMENT_BYTES[plan.output])
    if max(spans, default=0) >= 1 << 31:
        message = (
            f"the rows of one tile span {max(spans):,} bytes, and a kernel's offsets reach 2 GiB. Use a smaller k or n."
        )
        raise InputError(message, plan.file)


def _introduction(plan: ops.Plan, kernel: KernelSource) -> list[str]:
    if kernel.computes:
        does = [
            "It computes C[M, N] = A[M, K] x B[N, K]^T, summed in f32. The matrices are dense and row-major:",
            f"A and B in {plan.dtype}, C in {plan.output}.",
        ]
    else:
        does = [
            "A TIMING KERNEL: it has the scenario's instruction mix, and computes nothing of use.",
            f"Give it any {kernel.a_bytes:,} bytes as a, {kernel.b_bytes:,} as b and {kernel.c_bytes:,} as c.",
        ]
    launch = f"(kernel, {kernel.grid}, 1, 1, {kernel.block}, 1, 1, {kernel.dynamic_lds}, stream, arguments, 0);"
    if plan.target is NVIDIA:
        command = f"nvcc {' '.join(NVCC_FLAGS)} -arch={kernel.target} -cubin THIS_FILE"
        allow = f"cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, {kernel.dynamic_lds});"
        calls = [allow, f"cuLaunchKernel{launch}"]
    else:
        output = f"--offload-arch={kernel.target} --no-gpu-bundle-output THIS_FILE -o kernel.hsaco"
        command, calls = f"clang {' '.join(CLANG_FLAGS)} {output}", [f"hipModuleLaunchKernel{launch}"]
    cycles = "Each wave writes two u64 to `cycles`: the cycles of its steady K steps, and how many those were."
    lines = [
        *does,
        "",
        "Compile it:",
        f"    {command}",
        f'Load the module, get the function "{kernel.name}", and launch it:',
        *indented(["void* arguments[] = {&a, &b, &c, &cycles};", *calls]),
        cycles if kernel.timed else "`cycles` is not used, and may be null.",
    ]
    return [
        comment(f"Generated by cusim from the scenario {plan.name}, for {kernel.target}. The kernel is at the end."),
        *([comment(plan.description)] if plan.description else []),
        *(f"// {line}".rstrip() for line in ["", *lines]),
    ]


def _constants(plan: ops.Plan) -> list[str]:
    machine = plan.machine
    lines = [
        f"#define INPUT_{plan.dtype.upper()}",
        f"#define OUTPUT_{plan.output.upper()}",
        *(f"#define MFMA_{letter} {size}" for letter, size in zip("MNK", plan.mfma, strict=True)),
    ]
    if plan.target is NVIDIA:
        return [*lines, f"#define WORKGROUPS_PER_UNIT {occupancy(plan.resources, machine).workgroups}"]
    operand, builtin = _mfma_builtin(plan)
    crowded = allocated_registers(plan.resources, machine) > machine.unit.wave_registers
    return [
        *lines,
        f"#define MFMA_OPERAND {operand}",
        f"#define MFMA(x, y, sums) {builtin}",
        '#define SUMS_FILE "a"' if crowded else '#define SUMS_FILE "v"',
        f"#define WAVES_PER_SIMD {occupancy(plan.resources, machine).waves_per_simd}",
    ]


def _mfma_builtin(plan: ops.Plan) -> tuple[str, str]:
    """The operand type of the plan's MFMA, and the call of its builtin, whose names and types follow no one rule."""
    shape, dtype = plan.mfma, plan.dtype
    count = shape.m * shape.k // plan.machine.unit.lanes
    if plan.mfma_opcode.endswith("f8f6f4"):
        kind = int(dtype == "bf8")  # with scales of zero the compiler picks the unscaled instruction
        return (
            "Packed<int, 8>",
            f"__builtin_amdgcn_mfma_scale_f32_{shape}_f8f6f4(x, y, sums, {kind}, {kind}, 0, 0, 0, 0)",
        )
    operand, suffix = {
        ("fp8", 8): ("long", "_fp8_fp8"),
        ("bf8", 8): ("long", "_bf8_bf8"),
        ("f16", 4): ("Packed<_Float16, 4>", "f16"),
        ("f16", 8): ("Packed<_Float16, 8>", "_f16"),
        ("bf16", 4): ("Packed<short, 4>", "bf16_1k"),
        ("bf16", 8): ("Packed<__bf16, 8>", "_bf16"),
    }.get((dtype, count), ("", ""))
    if not operand:
        raise InputError(f"no kernel can be generated with {plan.mfma_opcode}. Choose a deeper MFMA shape.", plan.file)
    return operand, f"__builtin_amdgcn_mfma_f32_{shape}{suffix}(x, y, sums, 0, 0, 0)"


def _in_place(plan: ops.Plan) -> str:
    return f'#define MFMA_IN_PLACE "{plan.mfma_opcode} %0, %1, %2, %0{plan.mfma_formats}"'


def _sizes(plan: ops.Plan) -> list[str]:
    grid, lines = plan.grid, []
    if grid.sizes:
        lines = [
            f"// You may change {', '.join(grid.sizes)} here. The grid is ROWS * COLUMNS workgroups.",
            f"constexpr int {', '.join(f'{name} = {size}' for name, size in grid.sizes.items())};",
        ]
    lines += [
        f"constexpr {'u32' if name.endswith('_ROW') else 'int'} {name} = {value};"
        for name, value in grid.formulas.items()
        if name.isupper()
    ]
    if plan.size and plan.tile:
        lines.append('static_assert(K > 0 && K % TILE_K == 0, "K must be a multiple of TILE_K");')
        lines += [
            f'static_assert({name} >= TILE_{name}, "for a smaller {name}, generate the kernel again");'
            for name, whole, part in zip("MN", plan.size, plan.tile, strict=False)
            if whole >= part
        ]
    return [
        *lines,
        f"constexpr int WAVES = {plan.resources.waves}, UNROLL = {plan.unroll}, TRIPS = STEPS / UNROLL;",
        *(f"constexpr u32 {each.name}_STEP = {each.step_bytes};  // bytes" for each in plan.tensors if each.step_bytes),
        "",
        "// Where a K step starts in a row. A fetch for a step past the last one gets the last one again.",
        "template <u32 BYTES> DEVICE u32 along(u32 step) { return least(step * BYTES, (STEPS - 1) * BYTES); }",
    ]


def _matrices(plan: ops.Plan) -> list[str]:
    """The workgroup's place in the grid, and its share of each tensor."""
    lines = [f"const u32 {name} = {value};" for name, value in plan.grid.formulas.items() if not name.isupper()]
    for tensor in plan.tensors:
        start = tensor.argument
        if tensor.first_row != ZERO:
            start += f" + (u64)({tensor.first_row}) * ({tensor.pitch})"
        if tensor.first_byte != ZERO:
            start += f" + {tensor.first_byte}"
        if tensor.step_bytes:
            lines.append(f"const Source source_{tensor.name.lower()} = source({start});")
        else:
            lines.append(f"const OutputTile<M, N, TILE_M, TILE_N, {tensor.format.bits // 8}> out = {{{start}}};")
    return ["const u32 workgroup = workgroup_id();", *lines]


def _kernel(plan: ops.Plan, name: str, timed: bool, workarounds: Workarounds) -> list[str]:
    body = [
        f"const u32 lane = lane_id(), wave = wave_id(), lds = lds_base<{max(plan.resources.lds_bytes, 4)}>();",
        *([] if plan.target is NVIDIA else ["have(a), have(b), have(c)" + ", have(cycles)" * timed + ";"]),
        *_matrices(plan),
        "",
    ]
    if len(plan.programs) == 1:
        body += program_lines(plan, plan.programs[0], timed, workarounds)
    else:
        remaining = range(plan.resources.waves)
        for number, program in enumerate(sorted(plan.programs, key=lambda each: each.waves.start)):
            test = wave_test(program.waves, remaining)
            opening = f"{'} else ' if number else ''}{'' if test == 'true' else f'if ({test}) '}{{"
            body += [f"{opening}  {comment(program.role)}", *indented(program_lines(plan, program, timed, workarounds))]
            remaining = range(program.waves.stop, remaining.stop)
        body.append("}")
    signature = f"KERNEL(WAVES * LANES) void {name}(const char* a, const char* b, char* c, u64* cycles)"
    return ["// ---- The kernel ----", "", *_sizes(plan), "", *block(signature, body)]
