"""Reading, changing and writing scenario files, and what a mistake in one is told."""

import contextlib
import random

import pytest

from cusim.errors import InputError
from cusim.machine.load import load_machine
from cusim.schedule.lower import lower
from cusim.schedule.parse.load import builtin_scenarios, load_scenario, scenario_from_dict
from cusim.schedule.parse.write import scenario_text
from cusim.schedule.plan.resolve import plan
from tests.schedule.running import planned

PINGPONG = builtin_scenarios()["pingpong"].read_text()


def texts(made):
    return [instruction.text for instruction in lower(made).code]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stages = 2", "stagse = 2", "unknown key 'stagse'. Did you mean 'stages'?"),
        ("epilogue =", "epilog =", "Did you mean 'epilogue'?"),
        ("[on.h100]", "[on.h10]", "Did you mean 'h100'?"),
        ('mfma = "16x8"', 'mfam = "16x8"', "Did you mean 'mfma'?"),
        ('gpu = "mi355x"', 'gpu = "mi355"', "Did you mean 'mi355x'?"),
        ('"bf16"', '"fp6"', "Choose from: bf16, f16, fp8, bf8, int8, mxfp8, mxfp4."),
        ("m = 8192", "size = 8192", "write `m`, `n` and `k`"),
        ("m = 8192", "m = 0", ">= 1"),
        ("m = 8192", 'm = "big"', "a whole number"),
        ('"256x256x64"', '"256x256"', 'as in "256x256x64"'),
        ("format = 1", "format = 2", "Upgrade cusim"),
        ('"read B1"', '"raed B1"', "unknown step 'raed'. Did you mean 'read'?"),
        ('"read B1"', '"read B2"', "there is no B2, only B0, B1"),
        ('"read B1"', '"read C1"', "unknown tile 'C'"),
        ('"read B1"', '"read B1.k1"', "1 slice of k"),
        ('"read B1"', '"read"', "needs tiles"),
        ('"read B1"', '""', "a step is empty"),
        ('"read B1"', '"4 read B1"', "takes no count"),
        ('"read B1"', '"read B1 | barrier"', "cannot be woven"),
        ('"read B1"', '"read B1 | 2 s_nop during 0-9"', "only 4 instructions"),
        ('"read B1"', '"store"', "Move it to the epilogue"),
        ('"read B1"', '"999999 v_exp_f32"', "over the limit"),
        ('"read B1"', '"v_exp_f23"', "Did you mean 'v_exp_f32'?"),
        ('"read B1"', '"await full"', "Add `signal full`"),
        ('"read B1"', '"barrier by 8"', "waves are 0-7"),
        ('"fetch B0 +2"', '"fetch B0 2"', "neither a tile"),
        ('"fetch B0 +2"', '"fetch B0 +99"', "over the limit"),
        ('"wait B1",', '"wait vmcnt(64)",', "from 0 to 63"),
        ('"wait B1",', '"wait lgkcnt(0)",', "Did you mean 'lgkmcnt'?"),
        ('"multiply A0 B1"', '"multiply A0 +1 B1"', "its own tiles only"),
        ('"multiply A0 B1"', '"multiply A0"', "a tile of A and a tile of B"),
        ('"multiply A0 B1"', '"mfma A0 B1"', "Did you mean 'multiply'?"),
    ],
)
def test_a_mistake_gives_file_line_and_remedy(tmp_path, old, new, message):
    path = tmp_path / "mine.toml"
    path.write_text(PINGPONG.replace(old, new, 1))
    with pytest.raises(InputError) as raised:
        planned(path)
    assert str(raised.value).startswith(f"{path}:{PINGPONG[: PINGPONG.index(old)].count(chr(10)) + 1}: ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"mi355x"', '"MI355X"'),
        ('"mi355x"', '"gfx950"'),
        ('"bf16"', '"BF16"'),
        ('"bf16"', '"bfloat16"'),
        ('"bf16"', '"torch.bfloat16"'),
        ('"256x256x64"', "[256, 256, 64]"),
        ('"256x256x64"', '"256 X 256 \u00d7 64"'),
        ('"fetch A1 +1"', '" Fetch  a1+1 "'),
        ('"read B0 A0"', '"read B0, A0"'),
        ('"wait B0"', '"wait lgkmcnt (8)"'),
    ],
)
def test_other_spellings_give_the_same_code(tmp_path, old, new):
    assert old in PINGPONG
    (tmp_path / "mine.toml").write_text(PINGPONG.replace(old, new), encoding="utf-8")
    assert texts(planned(tmp_path / "mine.toml")) == texts(planned("pingpong"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "sch\u00e9ma 1.toml"
    path.write_text(PINGPONG, encoding=encoding, newline="\r\n")
    assert load_scenario(path).table() == load_scenario("pingpong").table()


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'pingpong'"):
        load_scenario("ping-pong")


def test_a_change_beats_the_table_for_the_gpu():
    assert planned("pingpong", "mi300x").tile == (256, 256, 32)
    assert planned("pingpong", "mi300x", tile="128x128x64").tile == (128, 128, 64)
    assert planned("pingpong", "mi300x", **{"tile.m": "128"}).tile == (128, 256, 32)


def test_changes_may_be_text():
    made = planned("pingpong", size="512x1024x2048", swizzle="False", wave_grid="4x2")
    assert (made.size, made.buffers[0].swizzle_mask) == ((512, 1024, 2048), 0)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("tiel", "1", "Did you mean 'tile'"),
        ("k", "many", "--set k: .*whole number"),
        ("tile", "0x256x64", "--set tile: .*positive sizes"),
        ("size", "1x2", "one number, or three"),
        ("roles.al.waves", "2", "Did you mean 'all'"),
        ("k.m", "2", "not a table"),
    ],
)
def test_a_bad_change_is_blamed_on_the_option(key, value, message):
    with pytest.raises(InputError, match=message):
        planned("pingpong", **{key: value})


def test_a_machine_file_is_found_beside_the_scenario(tmp_path):
    (tmp_path / "mine.toml").write_text(PINGPONG.replace('"mi355x"', '"gpu.toml"'))
    assert load_scenario(tmp_path / "mine.toml").gpu == str(tmp_path / "gpu.toml")


@pytest.mark.parametrize("name", builtin_scenarios())
def test_written_text_loads_as_the_same_scenario(tmp_path, name):
    scenario = load_scenario(name, {"description": 'a "quoted"\\ line\n\u00e9\x7f'})
    (tmp_path / "copy.toml").write_text(scenario_text(scenario, "two\nlines"), encoding="utf-8")
    assert load_scenario(tmp_path / "copy.toml").table() == scenario.table()
    assert scenario_from_dict(scenario.table()).table() == scenario.table()


@pytest.mark.parametrize("seed", range(2))
def test_shuffled_words_never_crash(seed):
    """A scenario with some words or values swapped is either refused or lowered."""
    chance = random.Random(seed)
    words = ["A", "B0", "A1.k0", "K", "+1", "-1", "|", "by", "during", "0-2", "3", "vmcnt(1)", "read", "write", "load"]
    words += ["fetch", "wait", "signal", "await", "full", "barrier", "stagger", "store", "multiply", "v_pk_mul_f32"]
    values = [0, 1, 3, 8, "2x2", "1x1x2", "32x32", "64x64x32", "f32", "fp8", True, [], {}]
    lowered = 0
    for _ in range(30):
        table = load_scenario(chance.choice(["pingpong", "producer-consumer-flags", "attention"])).table()
        table["timing_only"] = chance.random() < 0.7
        steps = chance.choice(
            [each for role in table["roles"].values() for each in role.values() if type(each) is list]
        )
        if chance.random() < 0.3:
            table[chance.choice([*table, "parts", "lds_width", "output", "buffers"])] = chance.choice(values)
        elif chance.random() < 0.5:
            steps.insert(chance.randrange(len(steps)), steps.pop())
        else:
            parts = steps[index := chance.randrange(len(steps))].split()
            parts[chance.randrange(len(parts))] = " ".join(chance.sample(words, chance.randint(1, 2)))
            steps[index] = " ".join(parts)
        with contextlib.suppress(InputError):
            lowered += bool(
                lower(plan(scenario_from_dict(table), load_machine(chance.choice(["mi355x", "h100"])))).code
            )
    assert 0 < lowered < 30


def test_a_key_cannot_be_set_inside_what_is_no_table():
    with pytest.raises(InputError, match="`roles` is not a table"):
        load_scenario("pingpong", {"roles": "3", "roles.all.waves": "4"})
