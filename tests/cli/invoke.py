"""Running the command line inside the test's process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

from cusim.cli.app import execute


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self) -> Any:
        assert self.out, self.err
        return json.loads(self.out)


def invoke(*arguments: object) -> Outcome:
    """An exception that would reach the user as a traceback reaches the test as itself."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = execute([str(argument) for argument in arguments])
    return Outcome(code, out.getvalue(), err.getvalue())
