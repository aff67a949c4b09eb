"""The `cusim` command: arguments and exit codes over the functions that `import cusim` offers."""

import sys

INTERRUPTED = 130


def main() -> None:
    """The console script. Ctrl-C is caught from here on, imports included."""
    try:
        from cusim.cli.app import execute, prepare_process

        prepare_process()
        code = execute(sys.argv[1:])
    except KeyboardInterrupt:
        code = INTERRUPTED
    if code == INTERRUPTED:
        print("\nInterrupted.", file=sys.stderr)
    sys.exit(code)
