"""A machine as the text of a machine file that needs no other."""

from typing import Any

import msgspec

from cusim.machine.description import Machine
from cusim.machine.migrate import FORMAT
from cusim.tomlwrite import InlineTable, toml_text


def machine_text(machine: Machine, comment: str) -> str:
    """A file that loads as `machine`, with each number's unit, basis and source."""
    return toml_text({"format": FORMAT, **_with_provenance(machine, "", machine)}, comment)


def _with_provenance(value: Any, name: str, machine: Machine) -> Any:
    prefix = f"{name}." if name else ""
    if isinstance(value, msgspec.Struct):
        # A mechanism that is off, and that nothing vouches for, is left out.
        value = {
            field.name: inner
            for field in msgspec.structs.fields(value)
            if field.name != "provenance"
            and ((inner := getattr(value, field.name)) != field.default or prefix + field.name in machine.provenance)
        }
    if isinstance(value, dict):
        return {key: _with_provenance(inner, prefix + key, machine) for key, inner in value.items()}
    note = machine.provenance.get(name)
    return InlineTable(value=value, **msgspec.structs.asdict(note)) if note else value
