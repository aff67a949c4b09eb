"""The order of the grid, and the addresses of a launch against those that its kernel touches in the emulator."""

from collections import Counter

import numpy as np
import pytest

import cusim
from cusim.emulator.execute import transfers
from cusim.errors import InputError
from cusim.gpu.build import build_kernel
from cusim.isa.instruction import MEMORY_KINDS, Kind
from cusim.schedule.launch import launch_of
from cusim.workload.launch import ABSENT
from tests.schedule.running import planned
from tests.shared import SKETCH


def tiles(rows, columns, **grid):
    plan = planned("pingpong", m=256 * rows, n=256 * columns, **{f"grid.{key}": value for key, value in grid.items()})
    names = plan.grid.values(np.arange(rows * columns))
    return list(zip(names["tile_row"].tolist(), names["tile_column"].tolist(), strict=True))


@pytest.mark.parametrize("chunk", [1, 2, 5, 1000, 1 << 31, "even"])
@pytest.mark.parametrize("band", [1, 3, 8, 1 << 31])
def test_every_order_takes_each_tile_once(band, chunk):
    assert sorted(tiles(13, 7, band=band, chunk=chunk)) == [(row, column) for row in range(13) for column in range(7)]


def test_a_band_goes_down_its_rows_and_a_chunk_stays_on_its_die():
    assert tiles(3, 2, band=1, chunk=1) == [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)]
    assert tiles(3, 2, band=2, chunk=1) == [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (2, 1)]
    assert [column for _, column in tiles(1, 48, chunk=3)[1::8]] == [3, 4, 5, 27, 28, 29]
    assert [column for _, column in tiles(1, 48)[1::8]] == [6, 7, 8, 9, 10, 11]


@pytest.mark.parametrize("setting", [{"grid.chunk": "odd"}, {"grid.chunk": 0}, {"grid.band": 0}])
def test_a_bad_order_is_refused(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        planned("pingpong", **setting)


def predicted(launch):
    """By workgroup, how often each (buffer, address, bytes, is it a store) is touched."""
    code, touched = launch.workload_of(0).code, [Counter() for _ in launch.work]
    for stream in launch.streams:
        stores = code[stream.instruction].kind is Kind.STORE
        for workgroup, start in enumerate(stream.workgroups):
            trips = stream.trips[: None if stream.executions is None else stream.executions[workgroup]]
            addresses = (stream.lanes[stream.lanes != ABSENT] + trips[:, None] + start).ravel()
            if stream.ends is not None:  # lanes beyond the end take the last bytes again
                addresses = np.minimum(addresses, stream.ends[workgroup] - stream.width)
            if start != ABSENT:
                touched[workgroup].update((stream.buffer, at, stream.width, stores) for at in addresses.tolist())
    return touched


def emulated(built, monkeypatch, folder):
    """The same, seen as the built kernel runs."""
    touched, locate = {}, transfers._in_memory

    def spy(instruction):
        def target(wave):
            found = inner(wave)
            reached = found.addresses if found.reached is None else found.addresses[found.reached]
            counts = touched.setdefault(wave.lds, Counter())
            for address in reached.ravel().tolist():
                number = next(n for n, region in enumerate(regions(wave)) if region.base <= address < region.end)
                at = address - regions(wave)[number].base
                counts[names[number], at, found.size, instruction.kind is Kind.STORE] += 1
            return found

        inner = locate(instruction)
        return target

    def regions(wave):
        return [each for each in wave.memory._regions if not each.name.startswith("the ")]

    names = [name.upper() for name in built.source.arguments]
    monkeypatch.setattr(transfers, "_in_memory", spy)
    source, code_object = built.source, folder / "kernel.hsaco"
    code_object.write_bytes(built.compiled.binary)
    cusim.emulate(
        code_object, [*(np.zeros(size, np.uint8) for size in source.arguments.values()), None], grid=source.grid
    )
    return list(touched.values())


SMALL = {"tile": "64x128x32", "parts": "2x2", "k": 96}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("producer-consumer", SMALL | {"m": 130, "n": 390, "parts": "4x1", "tile": "128x64x32", "grid.chunk": 2}),
        ("pingpong-gfx942", {"tile": "64x128x64", "m": 20, "n": 77, "k": 192}),
        (SKETCH, {"iterations": 1, "workgroups": 1}),
        (
            "attention-interleave",
            {"batch": 1, "heads": 2, "kv_heads": 1, "sequence": 140, "causal": True, "head_size": 32},
        ),
        ("preshuffled", {"dtype": "mxfp4", "tile": "32x64x256", "size": "40x70x1280", "split_k": 2}),
    ],
)
def test_a_launch_has_the_addresses_of_its_kernel(clang, monkeypatch, tmp_path, name, settings):
    built = build_kernel(planned(name, **settings))
    launch = launch_of(built.plan)
    for kernel, own in zip(built.kernels, (launch, launch.then), strict=False):
        with monkeypatch.context() as patch:
            assert predicted(own) == emulated(kernel, patch, tmp_path)


@pytest.mark.parametrize(("name", "gpu"), [("pingpong", None), ("producer-consumer-flags", None), ("lockstep", "h100")])
def test_progress_and_work_count_the_instructions_of_a_path(name, gpu):
    launch = launch_of(planned(name, gpu, k=64 * 7))
    workload = launch.workload_of(5)
    paths = [wave.expand().steps for wave in workload.waves()]
    assert launch.work[5] == len(paths[0])
    assert {each.instruction for each in launch.streams} <= {
        index for index, each in enumerate(workload.code) if each.kind in MEMORY_KINDS
    }
    for stream in launch.streams:
        path = next(path for path in paths if stream.instruction in path)
        assert (path[stream.progress] == stream.instruction).all()
