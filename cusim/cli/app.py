"""Choosing a command, and turning what it raises into a message and an exit code."""

import inspect
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import cusim
from cusim.cli import output
from cusim.errors import CusimError, InputError, suggestion

# Command X is the function `command` of cusim/cli/X.py, which is imported only when X is asked for.
COMMANDS = {
    "run": "Predict a schedule or kernel.",
    "compare": "Predict several, side by side.",
    "trace": "Report on a thread trace from rocprofv3.",
    "replay": "Predict a traced kernel, beside its measurement.",
    "build": "Turn a scenario into a HIP kernel.",
    "check": "Find races and missing waits.",
    "advise": "Find the changes that would save the most cycles.",
    "validate": "Run scenarios as real kernels, beside their predictions.",
    "calibrate": "Measure the GPU at hand, and write its machine file.",
    "survey": "Calibrate and validate the GPU at hand, into one file.",
    "sweep": "Predict over a grid of parameters.",
    "tune": "Search for the best schedules of a GEMM.",
    "list": "Show the built-in scenarios and GPUs.",
    "copy": "Copy a built-in scenario or GPU out for editing.",
}

_HELP = """A cycle-level model of an AMD CDNA compute unit: does a schedule overlap, and if not, why?

Exit codes: 0 for success, 1 for findings or a failed validation, 2 for bad input, 3 for a missing GPU or compiler.

Example:
  cusim compare pingpong lockstep --plot timelines.png
"""


def prepare_process(arguments: Sequence[str]) -> None:
    """Settings for a process that runs one command and ends."""
    if not {"validate", "survey"} & set(arguments[:1]):  # the commands that multiply large matrices
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # a thread for each core would start with NumPy, and spin
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that scratch files are removed


def execute(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        _app(arguments)(args=list(arguments), prog_name="cusim")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except CusimError as error:
        output.note(f"error: {error}")
        return error.exit_code
    except MemoryError:
        output.note("error: out of memory. Use a smaller problem or trace.")
        return CusimError.exit_code
    except OSError as error:
        output.note(f"error: {InputError(error.strerror or str(error), error.filename)}")
        return CusimError.exit_code
    return 0


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(help=_verbatim_examples(_HELP))(_root)
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    if chosen is None or {"-h", "--help"} & set(arguments[:1]):
        for name, summary in COMMANDS.items():
            app.command(name, help=summary)(lambda: None)
    elif chosen in COMMANDS:
        command = import_module(f"cusim.cli.{chosen}").command
        app.command(chosen, help=_verbatim_examples(inspect.getdoc(command) or ""))(command)
    else:
        raise InputError(f"no command is named '{chosen}'. {suggestion(chosen, COMMANDS)}")
    return app


def _verbatim_examples(text: str) -> str:
    """Mark the paragraph of examples, which would otherwise be wrapped like prose."""
    return text.replace("\n\nExample", "\n\n\b\nExample")


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.util import find_spec

        simd = find_spec("cusim.engine.simd")
        engine = "interpreted" if simd and str(simd.origin).endswith(".py") else "compiled"
        print(f"cusim {cusim.__version__} ({engine} engine)", flush=True)
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The options that come before a command."""
