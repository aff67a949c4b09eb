"""A plan as one self-contained HIP file, and what it takes to launch it."""

import math
import textwrap
from dataclasses import dataclass

from cusim.errors import InputError
from cusim.files import shipped
from cusim.machine.occupancy import allocated_registers, occupancy
from cusim.schedule.generate.program import NO_WORKAROUNDS, Workarounds, program_lines
from cusim.schedule.generate.statements import block, comment, identifier, indented, wave_test
from cusim.schedule.parse.formats import FORMATS
from cusim.schedule.plan import operations as ops
from cusim.schedule.plan.index import ZERO
from cusim.schedule.plan.tensors import Attention, Shape
from cusim.schedule.problems.arguments import argument_bytes, layouts, purpose
from cusim.schedule.targets.target import NVIDIA

# With these, plain clang and ROCm's compiler need no HIP header and no device library.
CLANG_FLAGS = ("-x", "hip", "-std=c++17", "-O3", "--cuda-device-only", "-nogpuinc", "-nogpulib")
NVCC_FLAGS = ("-x", "cu", "-std=c++17", "-O3")
_RAISE_BY = 8  # with a lazy rescale, a row's maximum may lag its scores by this power of 2


@dataclass(frozen=True, slots=True)
class KernelSource:
    """`name(*arguments, cycles)`, to be launched on `grid` workgroups of `block` threads.

    If it is `timed`, each wave writes two 64-bit numbers to `cycles[workgroup][wave]`: the shader cycles of its steady
    K steps, and how many those were.
    """

    text: str
    name: str
    target: str
    grid: int
    block: int
    dynamic_lds: int
    arguments: dict[str, int]  # the bytes of each buffer, with the output last
    timed: bool
    flags: tuple[str, ...]  # for the compiler, beyond the usual


def generate(plan: ops.Plan, *, timed: bool = False, workarounds: Workarounds = NO_WORKAROUNDS) -> KernelSource:
    """The kernel that runs the plan's operations in the plan's order."""
    _require_32_bit_offsets(plan)
    attends = isinstance(plan.size, Attention)
    prefix = "timing" if not plan.exact else "attend" if attends else "gemm"
    name, arguments = f"{prefix}_{identifier(plan.name) or 'kernel'}", argument_bytes(plan)
    launch = (plan.problem.workgroups, plan.resources.waves * plan.machine.unit.lanes)
    dynamic_lds = plan.resources.lds_bytes if plan.target is NVIDIA else 0
    headers = (plan.target.vendor, "tiles", *["softmax"] * attends)
    pieces = [
        _introduction(plan, name, (*launch, dynamic_lds), timed),
        _constants(plan, workarounds),
        *((shipped("kernels") / f"{header}.h").read_text(encoding="utf-8").splitlines() for header in headers),
        _kernel(plan, name, timed, workarounds),
    ]
    text = "\n\n".join(map("\n".join, pieces)) + "\n"
    return KernelSource(text, name, plan.machine.target, *launch, dynamic_lds, arguments, timed, _flags(plan))


def _flags(plan: ops.Plan) -> tuple[str, ...]:
    attends = isinstance(plan.size, Attention)
    wanted = {
        # Packed f32 instructions would stall MFMAs.
        ("-fno-slp-vectorize",): any(isinstance(each, ops.Valu) for each in plan.programs[-1].loop[0]) or attends,
        # Each maximum would first quiet its operands.
        ("-fno-honor-nans",): attends,
        # Rearranged as if lanes could part there, a branch keeps the registers of both its arms.
        ("-mllvm", "-structurizecfg-skip-uniform-regions"): attends or len(plan.left_over) > 1,
    }
    return tuple(flag for flags, needed in wanted.items() if needed and plan.target is not NVIDIA for flag in flags)


def _require_32_bit_offsets(plan: ops.Plan) -> None:
    names = plan.grid.values(0)
    rows = {buffer.name: buffer.rows for buffer in plan.buffers}
    span = max(
        max(
            rows.get(each.name, names.get("TILE_M", 0)) * each.pitch.value(names),
            (names["last_step"] + 1) * each.step_bytes,
        )
        for each in plan.tensors
    )
    if span >= 1 << 31:
        remedy = "a shorter sequence" if isinstance(plan.size, Attention) else "a smaller k, n or split_k"
        raise InputError(
            f"the rows of one tile span {span:,} bytes, and a kernel's offsets reach 2 GiB. Use {remedy}.", plan.file
        )
    if max(plan.problem.workgroups, *(each.size // each.pitch.value(names) for each in plan.tensors)) >= 1 << 31:
        raise InputError(
            "a kernel counts its workgroups and its tensors' rows up to 2^31. Use a smaller problem.", plan.file
        )


def _introduction(plan: ops.Plan, name: str, shape: tuple[int, int, int], timed: bool) -> list[str]:
    arguments, target = argument_bytes(plan), plan.machine.target
    if plan.exact:
        does = [f"It computes {purpose(plan)}.", *(f"{key}: {text}." for key, text in layouts(plan).items())]
    else:
        does = [
            "A TIMING KERNEL: it has the scenario's instruction mix, and computes nothing of use.",
            f"Give it any bytes: {', '.join(f'{size:,} as {key}' for key, size in arguments.items())}.",
        ]
    launch = "(kernel, {}, 1, 1, {}, 1, 1, {}, stream, arguments, 0);".format(*shape)
    if plan.target is NVIDIA:
        command = f"nvcc {' '.join(NVCC_FLAGS)} -arch={target} -cubin THIS_FILE"
        allow = f"cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, {shape[2]});"
        calls = [allow, f"cuLaunchKernel{launch}"]
    else:
        output = f"--offload-arch={target} --no-gpu-bundle-output THIS_FILE -o kernel.hsaco"
        command, calls = f"clang {' '.join(CLANG_FLAGS + _flags(plan))} {output}", [f"hipModuleLaunchKernel{launch}"]
    cycles = "Each wave writes two u64 to `cycles`: the cycles of its steady K steps, and how many those were."
    lines = [
        *(line for each in does for line in textwrap.wrap(each, 116, subsequent_indent="    ")),
        "",
        "Compile it:",
        f"    {command}",
        f'Load the module, get the function "{name}", and launch it:',
        *indented([f"void* arguments[] = {{{', '.join(f'&{key}' for key in (*arguments, 'cycles'))}}};", *calls]),
        cycles if timed else "`cycles` is not used, and may be null.",
    ]
    return [
        comment(f"Generated by cusim from the scenario {plan.name}, for {target}. The kernel is at the end."),
        *([comment(plan.description)] if plan.description else []),
        *(f"// {line}".rstrip() for line in ["", *lines]),
    ]


def _constants(plan: ops.Plan, workarounds: Workarounds) -> list[str]:
    machine, output = plan.machine, plan.tensors[-1]
    lines = [
        f"#define INPUT_{plan.dtype.upper()}",
        f"#define OUTPUT_{output.format.name.upper() if output.output else 'F32'}",
        *(f"#define MFMA_{letter} {size}" for letter, size in zip("MNK", plan.mfma, strict=True)),
    ]
    if isinstance(plan.size, Attention):
        lazy = any(
            isinstance(each, ops.Seldom) and each.factors for program in plan.programs for each in program.loop[0]
        )
        scale = math.log2(math.e) / math.sqrt(plan.size.head_size)
        lines.append(f"constexpr float LOG2_SCALE = {scale:.9g}f, RAISE_BY = {_RAISE_BY * lazy};")
    if plan.target is NVIDIA:
        return [
            *lines,
            f"#define WORKGROUPS_PER_UNIT {occupancy(plan.resources, machine).workgroups if plan.tile else 1}",
        ]
    operand, builtin = _mfma_builtin(plan)
    crowded = allocated_registers(plan.resources, machine) > machine.unit.wave_registers
    lines += [
        f"#define MFMA_OPERAND {operand}",
        f"#define MFMA{builtin}",
        '#define SUMS_FILE "a"' if crowded else '#define SUMS_FILE "v"',
        f"#define WAVES_PER_SIMD {occupancy(plan.resources, machine).waves_per_simd}",
    ]
    scales = ", %3, %4 op_sel:[%c5,%c6,0] op_sel_hi:[%c7,%c8,0]" * FORMATS[plan.dtype].scaled
    in_place = f'#define MFMA_IN_PLACE "{plan.mfma_opcode} %0, %1, %2, %0{scales}{plan.mfma_formats}"'
    return lines + [in_place, f'#define MFMA_FRESH "{plan.mfma_opcode} %0, %1, %2, 0"'] * workarounds.in_place


def _mfma_builtin(plan: ops.Plan) -> tuple[str, str]:
    """The operand type of the plan's MFMA, and a macro for its builtin, whose names and types follow no one rule."""
    shape, kind = plan.mfma, FORMATS[plan.dtype]
    count = shape.m * shape.k // plan.machine.unit.lanes
    if plan.mfma_opcode.endswith("f8f6f4"):  # with scales of zero the compiler picks the unscaled instruction
        scales = "x_byte, x_scales, y_byte, y_scales"
        builtin = f"__builtin_amdgcn_mfma_scale_f32_{shape}_f8f6f4(x, y, sums, {kind.selector}, {kind.selector}"
        macro = (
            f"_SCALED(x, y, sums, {scales}) {builtin}, {scales})"
            if kind.scaled
            else f"(x, y, sums) {builtin}, 0, 0, 0, 0)"
        )
        return f"Packed<int, {kind.bits}>", macro
    operand, suffix = {
        ("fp8", 8): ("long", "_fp8_fp8"),
        ("bf8", 8): ("long", "_bf8_bf8"),
        ("int8", 8): ("long", "_i8"),
        ("int8", 16): ("Packed<int, 4>", "_i8"),
        ("f16", 4): ("Packed<_Float16, 4>", "f16"),
        ("f16", 8): ("Packed<_Float16, 8>", "_f16"),
        ("bf16", 4): ("Packed<short, 4>", "bf16_1k"),
        ("bf16", 8): ("Packed<__bf16, 8>", "_bf16"),
    }.get((plan.dtype, count), ("", ""))
    if not operand:
        raise InputError(f"no kernel can be generated with {plan.mfma_opcode}. Choose a deeper MFMA shape.", plan.file)
    return operand, f"(x, y, sums) __builtin_amdgcn_mfma_{kind.sums[0]}32_{shape}{suffix}(x, y, sums, 0, 0, 0)"


def _sizes(plan: ops.Plan) -> list[str]:
    grid, lines = plan.grid, []
    editable = plan.then is None
    if grid.sizes:
        lines = [f"// You may change {', '.join(grid.sizes)} here. The grid is WORKGROUPS."] * editable
        lines.append(f"constexpr int {', '.join(f'{name} = {size}' for name, size in grid.sizes.items())};")
    for name, value in grid.formulas.items():
        lines += [f"constexpr {'u32' if name.endswith('_ROW') else 'int'} {name} = {value};"] * name.isupper()
    if isinstance(plan.size, Shape) and plan.tile:
        lines.append('static_assert(K > 0 && K % TILE_K == 0, "K must be a multiple of TILE_K");')
        lines += [
            f'static_assert({name} >= TILE_{name}, "for a smaller {name}, generate the kernel again");'
            for name, whole, part in zip("MN", plan.size, plan.tile, strict=False)
            if whole >= part
        ]
    return [
        *lines,
        f"constexpr int WAVES = {plan.resources.waves}, UNROLL = {plan.unroll};",
        *(f"constexpr u32 {each.name}_STEP = {each.step_bytes};  // bytes" for each in plan.tensors if not each.output),
    ]


def _tensors(plan: ops.Plan) -> list[str]:
    """The workgroup's place in the grid, and its share of each tensor."""
    lines = [f"const u32 {name} = {value};" for name, value in plan.grid.formulas.items() if not name.isupper()]
    fixed = len(plan.left_over) == 1 and (plan.then or not plan.grid.sizes)  # the compiler may not see that
    lines.append(f"const int trips = steps / UNROLL, left = {plan.left_over[0] if fixed else 'steps % UNROLL'};")
    for tensor in plan.tensors:
        start = tensor.argument
        if tensor.first_row != ZERO:
            start += f" + (u64)({tensor.first_row}) * ({tensor.pitch})"
        if tensor.first_byte != ZERO:
            start += f" + {tensor.first_byte}"
        if tensor.output:
            lines.append(f"const OutputTile<M, N, TILE_M, TILE_N, {tensor.format.bytes(1)}> out = {{{start}}};")
        else:
            lines.append(f"const Source source_{tensor.name.lower()} = source({start});")
    return ["const u32 workgroup = workgroup_id();", *lines]


def _kernel(plan: ops.Plan, name: str, timed: bool, workarounds: Workarounds) -> list[str]:
    *inputs, output = argument_bytes(plan)
    used = ", ".join(f"have({each})" for each in (*inputs, output, *["cycles"] * timed))
    body = [
        f"const u32 lane = lane_id(), wave = wave_id(), lds = lds_base<{max(plan.resources.lds_bytes, 4)}>();",
        *([] if plan.target is NVIDIA else [f"{used};"]),
        *_tensors(plan),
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
    parameters = ", ".join([*(f"const char* {each}" for each in inputs), f"char* {output}", "u64* cycles"])
    return [
        "// ---- The kernel ----",
        "",
        *_sizes(plan),
        "",
        *block(f"KERNEL(WAVES * LANES) void {name}({parameters})", body),
    ]
