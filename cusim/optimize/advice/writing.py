"""Writing the input with the recommended changes made, once that file has passed the checker too."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from cusim.checker.findings import Verdict
from cusim.errors import CusimError, InputError
from cusim.files import replacing, require_writable
from cusim.optimize.advice.editable import EditableInput
from cusim.optimize.advice.edits import Edits, InputForm
from cusim.optimize.advice.study import Study
from cusim.optimize.advice.trials import Timing, edits_of, timing_of
from cusim.predict.inputs import check_input, read_source, resolve_launch
from cusim.predict.options import Options
from cusim.predict.prediction import simulate_launch

_NOT_ASSEMBLY = (".toml", ".hsaco", ".co", ".o", ".so", ".hip", ".cpp", ".py", ".json", ".csv")


class Written(NamedTuple):
    """A file that advice wrote, as the checker and the simulator found it."""

    path: Path
    timing: Timing
    dropped_settings: Sequence[str]  # keys of --set that the file now gives other values


def require_destination(path: Path, editable: EditableInput) -> None:
    """Refuse an input that has no text to write, and a path that could not take it or would cost the user a file."""
    if editable.form in (InputForm.CODE_OBJECT, InputForm.LISTING):
        message = "is machine code, which --write cannot edit. Give the kernel's assembly, as `clang -S` writes it"
        raise InputError(message, editable.files[0])
    require_writable(path)
    if path.exists() and any(each.is_file() and path.samefile(each) for each in editable.files):
        raise InputError("is an input, which advice never replaces. Give another name", path)
    if editable.form is InputForm.ASSEMBLY and path.suffix.lower() in _NOT_ASSEMBLY:
        raise InputError("is to hold assembly. Give a name that ends in .s", path)
    if editable.form is not InputForm.ASSEMBLY and path.suffix.lower() != ".toml":
        raise InputError("is to hold a scenario. Give a name that ends in .toml", path)


def write_advice(study: Study, path: Path) -> Written:
    """Write the changes of `study.ranking.to_write`. The file is checked and timed before it takes its name."""
    editable = study.editable
    require_destination(path, editable)
    edits = edits_of([each.proposal for each in study.ranking.to_write.changes])
    options, dropped = _without_edited_settings(editable.options, edits)
    with replacing(path) as scratch:
        scratch.write_text(editable.subject.text(edits, path.parent), "utf-8", newline=editable.newline)
        verdict, _, _ = check_input(scratch, options, ())
        if new := _kinds_of_finding(verdict) - _kinds_of_finding(editable.verdict):
            raise CusimError(f"nothing was written to {path}: with the changes, the checker finds a {min(new)} fault")
        loaded = resolve_launch(read_source(scratch, options), options, may_race=True)
        timing = timing_of(*simulate_launch(loaded, options))
    return Written(path, timing, dropped)


def _without_edited_settings(options: Options, edits: Edits) -> tuple[Options, list[str]]:
    """A --set of a key that an edit is about would undo the edit."""
    edited = [edit.spot.key for edit in edits if edit.spot.key]
    dropped = [key for key in options.scenario_settings if any(f"{each}.".startswith(f"{key}.") for each in edited)]
    kept = {key: value for key, value in (options.settings or {}).items() if key not in dropped}
    return replace(options, settings=kept), dropped


def _kinds_of_finding(verdict: Verdict) -> set[str]:
    return {finding.fault.value for finding in (*verdict.findings, *verdict.waived)}
