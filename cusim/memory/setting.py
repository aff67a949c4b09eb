"""The values of --memory."""

from cusim.errors import InputError, suggestion

SETTINGS = ("l2", "loaded", "cold", "hbm")
BUSY_SETTINGS = ("loaded", "cold")  # under which the chip shares its caches; the others are one quiet level
_LONGEST_LATENCY = 1_000_000


def memory_setting(memory: str | int) -> str | int:
    """`l2`, `loaded`, `cold`, `hbm` or a latency in cycles, from what a user wrote."""
    text = str(memory).strip().lower()
    if text in SETTINGS:
        return text
    if text.isdecimal() and len(text) < 10 and int(text) <= _LONGEST_LATENCY:
        return int(text)
    raise InputError(
        f"unknown memory setting '{memory}'. {suggestion(text, SETTINGS)} "
        f"A latency of 0 to {_LONGEST_LATENCY:,} cycles also serves."
    )
