"""Small traces in rocprofv3's layout, with times that the test chooses."""

import json

MFMA = "v_mfma_f32_16x16x16_bf16 v[0:3], v[4:5], v[6:7], v[0:3]"  # 16 cycles on gfx942
# Row 0 is the kernel's symbol, so these are rows 1 to 9.
CODE = [
    "s_mov_b32 s0, 0",
    "global_load_dword v8, v[10:11], off",
    "s_waitcnt vmcnt(0)",
    "s_barrier",
    MFMA,
    MFMA,
    "s_add_i32 s0, s0, 1",
    "s_cbranch_scc1 65527",
    "s_endpgm",
]
WAIT_ROW, BARRIER_ROW, HEAD_ROW = 3, 4, 5
LATENCY = 100
ITERATION = 156  # load 4, wait 100, barrier 4, MFMAs 4 + 16, add 4, branch 4, and 20 to fetch


def loop_records(begin, trips=6, slow=()):
    """[time, type, stall, duration, row] for one wave. In the `slow` trips the load takes 40 cycles longer."""
    records, time = [[begin, 2, 0, 4, 1]], begin + 4
    for trip in range(trips):
        wait = LATENCY + 40 * (trip in slow)
        branch = 7 if trip < trips - 1 else 8
        steps = [(4, 0, 4), (9, wait, wait), (9, 4, 4), (6, 0, 4), (6, 12, 16), (2, 0, 4), (branch, 0, 4)]
        for row, (category, stall, duration) in enumerate(steps, start=2):
            records.append([time, category, stall, duration, row])
            time += duration
        time += 20
    return [*records, [time, 11, 0, 4, 9]]


def write_folder(folder, waves, code=CODE, columns=10):
    """`waves` has (engine, simd, slot, records) for each wave."""
    folder.mkdir(parents=True)
    rows = [["; kernel", 0, 0, "", 1, 4096, 0, 0, 0, 0]]
    address = 4096
    for number, text in enumerate(code, start=1):
        rows.append([text, 0, number, f"kernel.py:{10 + number // 5}", 1, address, 0, 0, 0, 0])
        address += 4 if text.startswith("s_") else 8
    listing = {}
    for engine, simd, slot, records in waves:
        used = listing.setdefault(str(engine), {}).setdefault(str(simd), {}).setdefault(str(slot), {})
        name = f"se{engine}_sm{simd}_sl{slot}_wv{len(used)}.json"
        begin, end = records[0][0], records[-1][0] + 4
        wave = {"begin": begin, "cu": 1, "end": end, "id": len(used), "instructions": records, "simd": simd}
        wave |= {"slot": slot, "timeline": [[2, end - begin]], "waitcnt": []}
        dump(folder / name, {"duration": end - begin, "name": f"SE{engine}", "num_insts": len(records), "wave": wave})
        used[str(len(used))] = [name, begin, end]
        free = begin
        for time, _, stall, duration, row in records:
            for column, amount in enumerate((1, duration, stall, max(time - free, 0)), start=6):
                rows[row][column] += amount
            free = time + duration
    dump(folder / "code.json", {"code": [row[:columns] for row in rows], "version": "3.0.0"})
    dump(folder / "filenames.json", {"gfxip": 9, "gfxv": "vega", "version": "3.0.0", "wave_filenames": listing})
    return folder


def write_loop(folder, **options):
    """One workgroup of four waves in step, one on each SIMD."""
    return write_folder(folder, [(0, simd, 0, loop_records(1000, **options)) for simd in range(4)])


def blank_times(folder):
    """Make every instruction take four cycles, keeping only the order in which the waves started."""
    files = {path: json.loads(path.read_text()) for path in folder.glob("se*_wv*.json")}
    for rank, path in enumerate(sorted(files, key=lambda path: (files[path]["wave"]["begin"], path.name))):
        wave = files[path]["wave"]
        wave["begin"] = 4 * rank
        wave["instructions"] = [[4 * (rank + k), row[1], 0, 4, row[4]] for k, row in enumerate(wave["instructions"])]
        dump(path, files[path])


def dump(path, content):
    path.write_text(json.dumps(content, separators=(",", ":")))


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    dump(path, content)
