"""Results go to stdout; progress, warnings and errors go to stderr."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cusim.report.console import note as note
from cusim.report.console import print_to
from cusim.report.tables import Block, as_text

if TYPE_CHECKING:
    from cusim.api.display import Displayed


def show(result: "Displayed", json: bool, blocks: Sequence[Block] | None = None) -> None:
    """Print a result as JSON, or else as its report, for which `blocks` can stand in."""
    if json:
        from json import dumps

        print_to(dumps(result.to_dict(), indent=2), sys.stdout)
    else:
        print_to(as_text(result.blocks() if blocks is None else blocks), sys.stdout)
