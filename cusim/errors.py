"""The errors that cusim raises on purpose. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class CusimError(Exception):
    """Base of every deliberate error."""

    exit_code = 2


class InputError(CusimError):
    """Bad input. The message names the cause and the remedy, after the file and line where they are known."""

    def __init__(self, message: str, file: object = None, line: int | None = None) -> None:
        place = "" if file is None else f"{file}:{line}: " if line else f"{file}: "
        super().__init__(place + message)


class DeadlockError(InputError):
    """No wave can go on. The message says who waits for what."""


class MissingToolError(CusimError):
    """A GPU, compiler or optional package is absent. The message says what to install."""

    exit_code = 3


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or lists them all when none is near."""
    names = sorted(known)
    folded = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(word.lower(), folded, n=1):
        return f"Did you mean '{folded[nearest[0]]}'?"
    return f"Choose from: {', '.join(names)}."
