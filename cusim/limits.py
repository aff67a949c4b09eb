"""Limits on input, well above real use. Past one, cusim refuses at once."""

from cusim.errors import InputError

TOML_BYTES = 1 << 20
ASSEMBLY_BYTES = 256 << 20
TRACE_FILE_BYTES = 1 << 30
ARCHIVE_BYTES = 8 << 30
ARCHIVE_MEMBERS = 100_000
REPEATS = 1 << 24
STATIC_INSTRUCTIONS = 1_000_000
EXPANDED_LINES = 4_000_000  # that the macros and repeats of an assembly file may come to
NESTING = 64  # of macros, repeats and metadata
DISASSEMBLY_SECONDS = 120
SCENARIO_STEPS = 10_000
STEP_INSTRUCTIONS = 20_000  # of one wave, in a prologue, a K step or an epilogue
STEPS_AHEAD = 16
UNROLL = 24
LAUNCHED_WORKGROUPS = 1 << 24  # of a scenario whose launch is timed
SIMULATED_INSTRUCTIONS = 50_000_000
CHECKED_INSTRUCTIONS = 10_000_000  # in one workgroup, after its loops are shortened
CHECKED_PAIRS = 200_000_000  # of LDS accesses that nothing orders
LISTED_RACES = 100_000
EMULATED_INSTRUCTIONS = 5_000_000  # on the path of one wave
EMULATED_TRIPS = 100_000  # round all the loops on the path of one wave
EMULATED_WORKGROUPS = 65_536
DRAWN_INSTRUCTIONS = 1_000_000  # a plot writes out a repeating loop this far, and marks what it leaves out
SWEEP_POINTS = 100_000
JOURNAL_BYTES = 1 << 30  # of the file in which a sweep keeps its finished points
JOBS = 1_024  # worker processes
ADVISED_PLACES = 32  # waits, and barriers, that advice tries; it says so where there are more
TUNING_EFFORT = 100
TUNED_SCENARIOS = 100


def require_within(amount: int, limit: int, what: str, file: object = None, line: int | None = None) -> None:
    """Refuse `amount` of `what` ("bytes", "loop trips") if it is over `limit`."""
    if amount > limit:
        raise InputError(f"{amount:,} {what} is over the limit of {limit:,}", file, line)
