import pytest

from cusim.errors import InputError
from cusim.machine.load import load_machine
from cusim.traces.paths import trace_workload
from cusim.traces.read import read_trace
from cusim.traces.target import trace_gpu
from tests.traces.synthetic import CODE, HEAD_ROW, MFMA, blank_times, edit, loop_records, write_folder, write_loop


def workload_of(folder, gpu="mi300x", **options):
    return trace_workload(read_trace(folder), load_machine(gpu), **options)


def test_a_workload_keeps_rows_addresses_places_and_names(tmp_path):
    workload = workload_of(write_loop(tmp_path / "t"))
    waves = list(workload.waves())
    assert [(each.line, each.address, each.size) for each in workload.code[:3]] == [
        (1, 4096, 4),
        (2, 4100, 8),
        (3, 4108, 4),
    ]
    assert [(wave.place, wave.name) for wave in waves] == [((k, 0), f"se0_sm{k}_sl0_wv0.json") for k in range(4)]
    assert {workload.code[wave.head].line for wave in waves} == {HEAD_ROW}
    assert len({wave.segments[0] for wave in waves}) == 1


def eight_waves(folder, second_simds, second_begin):
    """The first four start at 0, 4, 8 and 12; all times but `begin` are the same within a workgroup."""
    waves = []
    for slot, (simds, begin) in enumerate([((0, 2, 1, 3), 100), (second_simds, second_begin)]):
        for rank, simd in enumerate(simds):
            records = loop_records(begin)
            records[0][0] = 16 * slot + 4 * rank
            waves.append((0, simd, slot, records))
    return write_folder(folder, waves)


@pytest.mark.parametrize("blank", [False, True])
@pytest.mark.parametrize(("simds", "begin", "sizes"), [((0, 2, 1, 3), 100, [8]), ((2, 1, 3, 0), 160, [4, 4])])
def test_one_group_of_eight_is_told_from_two_of_four(tmp_path, simds, begin, sizes, blank):
    folder = eight_waves(tmp_path / "t", simds, begin)
    if blank:
        blank_times(folder)
    workload = workload_of(folder)
    assert [len(group) for group in workload.groups] == sizes
    assert any("not to be trusted" in text for text in workload.assumptions) == blank


def test_a_given_size_is_used_and_doubted_if_the_barriers_disagree(tmp_path):
    workload = workload_of(eight_waves(tmp_path / "t", (2, 1, 3, 0), 160), waves=8)
    assert [len(group) for group in workload.groups] == [8]
    assert "do not leave their barriers together" in workload.assumptions[0]


@pytest.mark.parametrize("waves", [0, 8, 64])
def test_an_impossible_size_is_refused(tmp_path, waves):
    folder = write_folder(tmp_path / "t", [(0, k % 4, 0, loop_records(5000 * (k // 4))) for k in range(8)])
    assert len(workload_of(folder).groups) == 2
    with pytest.raises(InputError, match="--waves"):
        workload_of(folder, waves=waves)


def straight(rows):
    return [[4 * k, 2, 0, 4, row] for k, row in enumerate(rows)]


def test_each_role_has_its_own_loop_and_a_spin_is_not_the_hot_one(tmp_path):
    code = ["s_sleep 1", "s_cbranch_scc1 65534", MFMA, "s_cbranch_scc1 65531", "s_nop 0", "s_branch 65534", "s_endpgm"]
    consumer, producer = ([1, 2] * 20 + [3, 4]) * 3 + [7], [5, 6] * 3 + [7]
    workload = workload_of(
        write_folder(tmp_path / "t", [(0, 0, 0, straight(consumer)), (0, 1, 0, straight(producer))], code)
    )
    assert [workload.code[wave.head].line for wave in workload.waves()] == [3, 5]


def test_a_branch_over_rows_that_an_older_trace_omits_stays_taken(tmp_path):
    folder = write_folder(tmp_path / "t", [(0, 0, 0, straight([1, 2]))], ["s_branch 10", "s_endpgm"])
    edit(folder / "code.json", lambda file: file["code"][2].__setitem__(5, 4096 + 44))
    assert next(workload_of(folder).waves()).segments[0].steps.tolist() == [0, 2]


def test_waves_that_stop_early_are_reported(tmp_path):
    workload = workload_of(write_folder(tmp_path / "t", [(0, 0, 0, loop_records(0)[:-5])]))
    assert "stop before s_endpgm" in workload.assumptions[-1]


def test_the_gpu_is_inferred_from_what_only_it_can_run(tmp_path):
    newer = [text.replace(MFMA, "v_mfma_f32_16x16x32_bf16 v[0:3], v[4:7], v[12:15], v[0:3]") for text in CODE]
    folder = write_folder(tmp_path / "new", [(0, 0, 0, loop_records(0))], newer)
    assert trace_gpu(read_trace(write_loop(tmp_path / "old")))[0] == "gfx942"
    target, sentence = trace_gpu(read_trace(folder))
    assert target == "gfx950"
    assert "v_mfma_f32_16x16x32_bf16" in sentence
    with pytest.raises(InputError, match="v_mfma_f32_16x16x32_bf16"):
        workload_of(folder, "mi300x")
    with pytest.raises(InputError, match="h100 is sm_90"):
        workload_of(folder, "h100")
