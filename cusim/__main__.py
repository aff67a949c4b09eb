"""`python -m cusim` is the `cusim` command."""

from cusim.cli import main

if __name__ == "__main__":
    main()
