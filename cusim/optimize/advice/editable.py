"""The input of advice, opened for editing."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cusim import limits
from cusim.checker.findings import Verdict
from cusim.files import read_bytes
from cusim.isa.kernel import Kernel
from cusim.isa.read import is_binary
from cusim.machine.description import Machine
from cusim.optimize.advice.assembly_text import AssemblyText
from cusim.optimize.advice.edits import InputForm, Subject
from cusim.optimize.advice.kernel import KernelSubject
from cusim.optimize.advice.scenario import ScenarioSubject
from cusim.predict.inputs import check_input, read_source, resolve_launch
from cusim.predict.options import Options, Predictable
from cusim.schedule.parse.load import builtin_scenarios
from cusim.workload import Workload
from cusim.workload.launch import Launch


class EditableInput(NamedTuple):
    subject: Subject
    form: InputForm
    verdict: Verdict  # on the unchanged input, under any waivers
    workload: Workload  # that the verdict is about, with the lines of its file
    machine: Machine
    options: Options
    files: tuple[Path, ...]  # the input's own, then any machine file
    newline: str  # that most lines of its file have


def open_editable(source: Predictable, options: Options, waive: Iterable[str | int] | str = ()) -> EditableInput:
    verdict, workload, _ = check_input(source, options, waive)
    code, machine, file = read = read_source(source, options)
    path = Path(code.file)
    data = file.data if file else read_bytes(path, limits.ASSEMBLY_BYTES)
    subject: Subject
    gpu = options.gpu
    if isinstance(code, Kernel):
        assert file
        text = None if is_binary(data) else AssemblyText(file.text(), code, options.kernel, options.unknown_cost)
        form = InputForm.CODE_OBJECT if text is None else InputForm.LISTING if text.disassembled else InputForm.ASSEMBLY

        def launch(kernel: Kernel) -> Launch:
            return resolve_launch(read._replace(code=kernel), options).launch

        subject = KernelSubject(workload, launch(code), text if form is InputForm.ASSEMBLY else None, launch)
    else:
        form = InputForm.BUILT_IN if path in builtin_scenarios().values() else InputForm.SCENARIO
        subject, gpu = ScenarioSubject(code, machine), gpu or code.gpu
    files = (path, *([Path(gpu)] if gpu else []))
    newline = "\r\n" if 2 * data.count(b"\r") > data.count(b"\n") else "\n"
    return EditableInput(subject, form, verdict, workload, machine, options, files, newline)
