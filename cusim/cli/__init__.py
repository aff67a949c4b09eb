"""The `cusim` command: arguments and exit codes over the functions that `import cusim` offers."""

import gc
import sys

INTERRUPTED = 130


def main() -> None:
    """The console script. Ctrl-C is caught from here on, imports included."""
    gc.set_threshold(100_000)  # by default a tenth of start-up goes on searching new modules for garbage
    try:
        from cusim.cli.app import execute, prepare_process

        prepare_process(sys.argv[1:])
        code = execute(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    if code == INTERRUPTED:
        print("\nInterrupted.", file=sys.stderr)
    gc.freeze()  # nor is there a need to search on the way out
    sys.exit(code)
