"""`cusim copy`."""

from typing import Annotated

import typer

from cusim.cli import output


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A scenario or GPU, as `cusim list` shows them.")],
    to: Annotated[str | None, typer.Argument(metavar="FILE", help="A file or folder. Default: NAME.toml.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Copy a built-in scenario, or a GPU's machine file, out for editing.

    Examples:
      cusim copy pingpong mine.toml && cusim run mine.toml
      cusim copy mi355x my-gpu.toml && cusim run pingpong --gpu my-gpu.toml
    """
    from cusim.api.catalogue import copy

    output.note(f"Wrote {copy(name, to, force=force)}")
