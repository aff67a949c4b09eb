"""What lowering and code generation do about ptxas."""

import re
from pathlib import Path

import pytest

import cusim
from cusim.gpu.build import build_kernel
from cusim.gpu.compile import find_cuda_tool
from cusim.isa.instruction import VGPR, Kind
from cusim.machine.load import load_machine, with_values
from cusim.predict.inputs import load_launch, load_plan
from cusim.predict.options import Options
from cusim.predict.prediction import simulate_launch
from cusim.schedule.generate.source import generate
from cusim.schedule.lower import lower
from cusim.schedule.plan.operations import Fetch, Origin
from cusim.schedule.targets.nvidia import barrier, emit, fence
from cusim.schedule.targets.reorder import reordered
from cusim.schedule.targets.stalls import with_stalls

HERE = Origin("", 1)
READ = emit(HERE, "ldmatrix_x4", Kind.LDS_READ)
ADD = emit(HERE, "iadd", Kind.VALU)


def mfma(accumulator):
    return emit(HERE, "mma_f32_16x8x16_bf16", Kind.MFMA, (VGPR + accumulator,))


def stalls(*code):
    machine = with_values(load_machine("h100"), {"matrix.m16n8k16.cycles": 6, "matrix.m16n8k16.latency": 24})
    return [each.stall for each in with_stalls(code, machine)]


def test_what_stands_between_two_reads_shortens_the_stall():
    assert (stalls(READ, READ), stalls(READ, ADD, READ)) == ([4, 0], [0, 3, 0])


def test_mfmas_hide_the_spacing_of_fences():
    assert stalls(fence(HERE), *barrier(HERE)) == [8, 8, 0, 0]
    assert not any(stalls(fence(HERE), mfma(0), mfma(1), fence(HERE)))


def test_only_an_mfma_that_needs_a_recent_sum_is_stalled():
    assert stalls(mfma(0), mfma(1), mfma(0)) == [0, 18, 0]
    assert not any(stalls(*(mfma(number % 4) for number in range(8))))


def test_an_mfma_passes_arithmetic_that_waits_but_no_label():
    chain = [emit(HERE, "fadd", Kind.VALU, (VGPR + 9,), (VGPR + 9,)) for _ in range(2)]
    code, machine = [*chain, mfma(0), mfma(9)], load_machine("h100")
    assert reordered(code, (), machine) == [chain[0], code[2], chain[1], code[3]]
    assert reordered(code, (2,), machine) == code


def test_a_fetch_past_the_last_k_step_is_no_traffic():
    buffers = cusim.run("split-k", gpu="h100", settings={"size": "64x64x1536", "split_k": 2}).to_dict()["chip"][
        "buffers"
    ]
    assert {each["buffer"] for each in buffers} == {"A", "B", "PARTIALS", "C"}


def kernel_text(plan):
    return generate(plan).text.split("// ---- The kernel ----")[1]


@pytest.mark.parametrize("name", ["pingpong", "interleave", "producer-consumer"])
def test_each_fetch_has_a_cursor_that_moves_once_in_a_trip(name):
    plan = load_plan(name, Options(gpu="h100"))
    fetches = sum(isinstance(each, Fetch) for each in plan.programs[0].loop[0])
    text = kernel_text(plan)
    assert (text.count(f"Cursor cursors[{fetches}];"), text.count(f"REPEAT(i, {fetches}) advance(")) == (1, 1)
    assert sorted(set(re.findall(r"fetch<16, (\d) \* A_STEP>", text))) == [str(step) for step in range(plan.unroll)]
    assert sum(each.form == "iadd_64" for each in lower(plan).code) == fetches


@pytest.mark.skipif(not find_cuda_tool("nvcc"), reason="needs nvcc")
def test_the_cursors_of_a_loop_with_one_trip_stay_in_registers():
    plan = load_plan("producer-consumer", Options(gpu="h100", settings={"k": 256}))
    assert plan.steps // plan.unroll == 1
    assert not re.search(r"\bSTL\b|\bst\.local", build_kernel(plan).compiled.assembly)


@pytest.mark.skipif(not find_cuda_tool("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("size", "tile"), [("16x4096x4096", "128x192x64"), ("257x63x160", "128x64x32")])
def test_a_matrix_smaller_than_the_tile_keeps_every_mfma_and_spills_nothing(size, tile):
    def built(size):
        plan = load_plan("pingpong", Options(gpu="h100", settings={"size": size, "tile": tile}))
        return build_kernel(plan).compiled.assembly

    small, whole = built(size), built(f"768x768x{size.rpartition('x')[2]}")
    assert len(re.findall(r"HMMA|mma\.sync", small)) == len(re.findall(r"HMMA|mma\.sync", whole)) > 0
    assert not re.search(r"\bSTL\b|\bst\.local", small)


@pytest.mark.skipif(not find_cuda_tool("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("stages", "races"), [(2, True), (3, False)])
def test_a_build_says_if_the_scenario_races(stages, races):
    plan = load_plan(
        "producer-consumer", Options(gpu="h100", settings={"tile": "128x64x32", "stages": stages, "timing_only": races})
    )
    assert any("has races" in remark for remark in build_kernel(plan).remarks) == races


def test_a_k_step_that_opens_with_reads_is_fenced_from_the_mfmas_before_it():
    text = kernel_text(load_plan("producer-consumer", Options(gpu="h100"))).split("// consumer")[1]
    second_step = re.sub(r"//.*", "", text.split("const auto step1")[1])
    calls = re.findall(r"stay_in_order|lds_read|mma", second_step.split("mma")[0])
    assert (calls[0], calls[1], calls[-1]) == ("stay_in_order", "lds_read", "stay_in_order")


def test_rows_past_the_end_of_a_short_matrix_read_nothing():
    options = Options(gpu="h100", settings={"size": "8x1536x512"})
    _, chip = simulate_launch(load_launch("pingpong", options), options)
    assert {each.buffer: each.l2_bytes for each in chip.buffers}["A"] == pytest.approx(1536 // 192 * 8 * 512 * 2)
    assert "if_row(row_a[0], (int)M - (64 + 32 * i)," in generate(load_plan("pingpong", options)).text


def test_a_unit_stores_at_its_own_rate_and_the_launch_waits_for_l2_to_take_it_all():
    def seconds(size, **memory):
        settings = {"size": size} | {f"memory.{key}": value for key, value in memory.items()}
        return cusim.run("lockstep", gpu="h100", settings=settings, clock_mhz=1000).seconds

    requests = 128 * 192 // 8  # of a tile: four lanes store eight values of a row
    slower = seconds("128x192x128", write_rate=16) - seconds("128x192x128", write_rate=32)
    assert slower * 1e9 == pytest.approx(requests * (64 / 16 - 64 / 32), rel=0.05)
    l2_rate = load_machine("h100").memory.loaded_rate
    assert seconds("3072x4224x128", write_cost=8) * 1e9 > 4 * requests * 64 * 8 / l2_rate


def test_attention_is_predicted_near_what_an_h100_measured():
    measured = cusim.validate_saved(Path(__file__).parents[2] / "validation/h100/scenarios/one-head.toml")
    assert measured.worst_error < 0.08
