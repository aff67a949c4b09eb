import pytest

from cusim.errors import InputError
from cusim.isa.decode import decode
from cusim.isa.instruction import LDS_KINDS, Kind
from cusim.isa.opcodes import opcodes
from cusim.machine.load import gpu_names, load_machine, parameters, with_values

HEAD = 'format = 1\nbase = "mi355x"\n'


def written(tmp_path, text, name="mine.toml"):
    (tmp_path / name).write_text(text)
    return load_machine(tmp_path / name)


@pytest.mark.parametrize("name", ["mi300x", "mi325x", "mi350x", "mi355x"])
def test_every_number_that_is_set_has_a_source(name):
    machine = load_machine(name)
    assert name in gpu_names()
    unsourced = {key for key, value in parameters(machine).items() if value and key not in machine.provenance}
    assert {key for key in unsourced if not key.endswith(".addresses")} == set()


@pytest.mark.parametrize("name", ["MI355X", "gfx950", "gfx950:sramecc+:xnack-", " mi355x "])
def test_other_names_for_a_gpu(name):
    assert load_machine(name) == load_machine("mi355x")


def test_an_unknown_gpu_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'mi355x'"):
        load_machine("mi355")


def test_a_file_inherits_from_a_file_beside_it(tmp_path):
    written(tmp_path, HEAD + "[lds]\nlatency = 99\n", "parent.toml")
    machine = written(tmp_path, 'format = 1\nbase = "parent.toml"\nissue.barrier = 8\n')
    assert (machine.name, machine.lds.latency, machine.issue.barrier, machine.lds.size) == ("mine", 99, 8, 163840)
    assert "lds.latency" not in machine.provenance


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "mon modèle.toml"
    path.write_bytes((HEAD + "# réglé\n\n[lds]\nlatency = 99\n").replace("\n", "\r\n").encode(encoding))
    assert load_machine(str(path)).lds.latency == 99


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "[lds]\nlatncy = 9\n", r"mine.toml:4: unknown key 'latncy' in `lds`. Did you mean 'latency'\?"),
        (HEAD + "[lds.forms.ds_read_b64]\n\nbanks = 0\n", r"mine.toml:5: `lds.forms.ds_read_b64.banks`: .* >= 1"),
        (HEAD + '[issue]\nvalu = "4"\n', "mine.toml:4: `issue.valu`: expected a whole number, got text"),
        (HEAD + "[unit]\nlanes = 32\n", "each of the 32 lanes once"),
        (HEAD + '[lds.forms.ds_read_b64]\nphases = "halfs"\n', "mine.toml:4: .*Did you mean 'halves'"),
        (HEAD + 'lds.latency = { value = 1, unit = "", basis = "mesured", source = "" }', "Did you mean 'measured'"),
        (HEAD + "[memory]\nl2_rate = inf\n", "mine.toml:4: `memory.l2_rate`"),
        (HEAD + "[lds\n", "mine.toml:3: not valid TOML"),
        ('format = 1\nbase = "mine.toml"\n', "round in a circle"),
        ('format = 1\nbase = "mi35"\n', "mine.toml:2: unknown GPU 'mi35'"),
        ("format = 1\n[lds]\nlatency = 80\n", 'mine.toml:1: .*`base = "mi355x"`'),
        ('format = 1\nbsae = "mi355x"\n', "mine.toml:2: .*Did you mean 'base'"),
        ('format = 1\nbase = "nope.toml"\n', "mine.toml:2: .*nope.toml, is not a file"),
        (HEAD + 'target = "gfx90a"\n', "mine.toml:3: unknown target"),
        ('base = "mi355x"\n', "no format version"),
        ("format = 3\n", "Upgrade cusim"),
        ("", "is empty"),
    ],
)
def test_a_mistake_gives_file_line_and_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        written(tmp_path, text)


def test_values_from_the_command_line():
    machine = load_machine("mi355x")
    changed = with_values(machine, {"lds.latency": "80", "memory.clauses": "false"})
    assert (changed.lds.latency, changed.memory.clauses, machine.lds.latency) == (80, False, 36)
    with pytest.raises(InputError, match=r"Did you mean 'lds.latency'"):
        with_values(machine, {"lds.latncy": 1})
    with pytest.raises(InputError, match=r"`issue\.period`: expected a whole number >= 1"):
        with_values(machine, {"issue.period": "0"})


def test_a_gpu_may_be_named_as_its_driver_names_it():
    assert [load_machine(name).name for name in ("AMD Instinct MI325X", "NVIDIA H100")] == ["mi325x", "h100"]


@pytest.mark.parametrize("gpu", ["mi300x", "mi355x"])
def test_every_matrix_and_lds_opcode_has_a_timing(gpu):
    machine, priced = load_machine(gpu), {}
    for name, opcode in opcodes().items():
        if machine.target in opcode.targets and name.startswith(("ds_", "v_mfma", "v_smfmac")):
            operands = (f"v[{32 * at}:{32 * at + max(width, 1) - 1}]" for at, width in enumerate(opcode.widths))
            form = (instruction := decode(f"{name} {', '.join(operands)}", machine.target)).form
            if instruction.kind is Kind.MFMA or instruction.kind in LDS_KINDS:
                priced[name] = bool(machine.matrix_group(form)) or form in machine.lds.forms
    assert len(priced) > 150
    assert [name for name in priced if not priced[name]] == []
