"""Which GPU recorded a trace. The files do not say, but the code often does."""

from cusim.errors import InputError
from cusim.isa.decode import decode
from cusim.machine.load import gpu_names, load_machine
from cusim.traces.code import executed_rows
from cusim.traces.trace import Trace

_OLDER, _NEWER = "gfx942", "gfx950"


def trace_gpu(trace: Trace) -> tuple[str, str]:
    """A name for `load_machine`, and a sentence that says how it was chosen."""
    if trace.origin and trace.origin.gpu.lower() in gpu_names():
        return trace.origin.gpu.lower(), f"The GPU is {trace.origin.gpu}, for which cusim wrote this trace."
    rows = [row for row, executed in zip(trace.rows, executed_rows(trace), strict=True) if executed]
    for text in {(row.text.partition(" ")[0], row.text.endswith(" lds")): row.text for row in rows}.values():
        older, newer = _decodes(text, _OLDER), _decodes(text, _NEWER)
        if older != newer:
            target = _OLDER if older else _NEWER
            return _choice(target, f"only {target} has {text.partition(' ')[0]}")
    return _choice(_OLDER, f"the code uses nothing that {_NEWER} added")


def _choice(target: str, reason: str) -> tuple[str, str]:
    return target, f"The GPU is taken to be {load_machine(target).name}, as {reason}. Set it with --gpu."


def _decodes(text: str, target: str) -> bool:
    try:
        decode(text, target)
    except InputError:
        return False
    return True
