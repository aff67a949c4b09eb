"""Ranking configs with the real Triton, by itself and inside its autotuner."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import cusim
from cusim import InputError, tensor

ON = {"gpu": "mi300x", "jobs": 1}
SIZE = (1024, 1024, 256)


@pytest.fixture(scope="module")
def configs(kernels):
    """A poor tile, a better one, one that needs too much LDS, and one that the kernel refuses."""
    shapes = [(16, 16, 16, 1), (64, 32, 64), (16, 16, 256, 4, 6), (16, 16, 8)]
    return [kernels.tile(*each, SPLIT=1) for each in shapes]


def test_configs_are_ranked_and_those_with_no_time_say_why(kernels, configs):
    heard = []
    ranked = cusim.rank(
        kernels.matmul, configs, *kernels.matmul_call(*SIZE), gpu="mi300x", jobs=2, progress=lambda *a: heard.append(a)
    )
    best, poor, large, refused = ranked
    assert (ranked.best, ranked.configs) == (configs[1], [configs[1], configs[0]])
    assert best["seconds"] < poor["seconds"] / 1.3
    assert (best["workgroups"], best["assumptions"]) == (16 * 32, [])
    assert best["seconds"] == cusim.run(best["file"], args=best["args"]).to_dict()["chip"]["seconds"]
    assert large["reason"].startswith("does not fit: a workgroup needs")
    assert (refused["seconds"], refused["reason"]) == (None, "does not compile: BK is too small")
    assert best["limit"] in str(ranked)
    assert heard == sorted(heard)
    assert heard[-1] == (1, "predicted 4 of 4 configs of matmul")


@pytest.mark.parametrize("told", ["configs", "lambda", "nothing"])
def test_tritons_autotuner_times_only_what_the_hook_ranks_first(triton, kernels, configs, monkeypatch, told):
    """The autotuner is Triton's own. With no GPU, only the launch and the stopwatch are stand-ins."""
    subject = (lambda: tuned) if told == "lambda" else kernels.matmul
    model = cusim.perf_model(subject, configs if told == "configs" else None, **ON)
    answers, launched = [], []

    def perf_model(**values):
        answers.append(model(**values))
        return answers[-1]

    launcher = SimpleNamespace(
        fn=kernels.matmul,
        arg_names=kernels.matmul.arg_names,
        run=lambda *args, **values: launched.append(values["BM"]),
    )
    tuned = triton.autotune(
        configs,
        key=["M"],
        prune_configs_by={"perf_model": perf_model, "top_k": 2},
        do_bench=lambda call, quantiles: (call(), [launched[-1]] * 3)[1],
    )(launcher)
    grid, args = kernels.matmul_call(*SIZE)
    tuned[grid](*args)
    assert (launched, tuned.best_config) == ([64, 16, 16], configs[0])  # the stopwatch has the last word
    assert 0.002 < answers[1] < answers[0] < 1  # milliseconds
    assert answers[2:] == [math.inf] * 2


def test_the_autotuners_own_configs_and_pruning_are_the_default(triton, kernels, configs):
    prune = {"early_config_prune": lambda configs, named, **more: configs[2 + (named["M"] == SIZE[0]) :]}
    tuned = triton.autotune(configs, key=["M"], prune_configs_by=prune)(kernels.matmul)
    ranked = cusim.rank(tuned, None, *kernels.matmul_call(*SIZE), **ON)
    assert [row["config"]["BK"] for row in ranked] == [8]
    with pytest.raises(InputError, match="no config of matmul has a time"):
        assert ranked.best


def test_a_causal_mask_saves_attention_its_later_keys(kernels):
    config = {"BM": 32, "BN": 32, "num_warps": 1, "num_stages": 1}
    causal, whole = (
        cusim.rank(kernels.attention, config, *kernels.attention_call(2048, 224, 32, mask), memory="l2", **ON)[0]
        for mask in (True, False)
    )
    assert 0.5 < causal["seconds"] / whole["seconds"] < 0.95
    assert causal["assumptions"] == []


@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_a_kernel_that_streams_is_no_faster_than_hbm(kernels, name):
    x, row = tensor((16384, 2048), "fp32"), np.zeros(2048, np.float32)
    grid, args = (1024, [x, x, 16384, 2048]) if name == "softmax" else (16384, [x, x, row, None, np.int32(2048), 1e-5])
    (found,) = cusim.rank(getattr(kernels, name), {"BLOCK": 2048}, grid, args, memory="cold", **ON)
    assert 1 < found["seconds"] / (4 * x.numel() / 5.3e12) < 6
    assert found["assumptions"] == []


def test_descriptors_get_their_blocks_from_a_hook_that_cannot_reach_the_callers(triton, kernels):
    from triton.tools.tensor_descriptor import TensorDescriptor

    def give_blocks(values):
        values["source"].block_shape = values["target"].block_shape = [values["BLOCK"]] * 2

    source, target = (TensorDescriptor.from_tensor(tensor((256, 512), "fp32"), [1, 4]) for _ in range(2))
    config = triton.Config({"BLOCK": 32}, pre_hook=give_blocks)
    (found,) = cusim.rank(kernels.copy_tiles, config, 8, [source, target, (256, 512)], **ON)
    buffers = cusim.run(found["file"], args=found["args"]).to_dict()["chip"]["buffers"]
    written = sum(each["written_bytes"] for each in buffers)
    assert (written, source.block_shape) == (256 * 512 * 4, [1, 4])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"kernel": print}, "must be a @triton.jit function"),
        ({"configs": []}, "has no configs"),
        ({"configs": [64]}, "a triton.Config or a dict"),
        ({"configs": {"BLOK": 64}}, "no parameter 'BLOK'.*BLOCK"),
        ({"configs": {}}, "give softmax its BLOCK"),
        ({"grid": (0,)}, "positive integers"),
        ({"grid": None}, "positive integers"),
        ({"args": [1] * 6}, "takes 5 arguments"),
        ({"kwargs": {"rows": 1}}, "given twice"),
        ({"kwargs": {"BLOCK": 1}}, "both an argument"),
        ({"gpu": "h100"}, "AMD code only"),
    ],
)
def test_a_mistake_in_the_call_is_named(kernels, change, words):
    x = tensor((8, 64), "fp32")
    call = {"kernel": kernels.softmax, "configs": {"BLOCK": 64}, "grid": 8, "args": [x, x, 8, 64], **ON}
    with pytest.raises(InputError, match=words):
        cusim.rank(**call | change)


def test_a_tensor_is_described_as_pytorch_would():
    made = tensor((3, 5, 7), np.float16).T
    assert (made.shape, made.stride(), made.element_size(), made.ptr_range()) == ((7, 5, 3), (1, 7, 35), 2, 210)
    with pytest.raises(InputError, match=r"no type 'bfloat'.*bfloat16"):
        tensor(4, "bfloat")
