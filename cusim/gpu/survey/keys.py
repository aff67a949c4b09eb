"""A survey file holds the keys of a readings file and of a measurement file, and serves as either."""

from typing import Any

from msgspec import Struct

_KEYS = ("readings", "memory", "runs", "versions", "failures")


def survey_part(data: dict[str, Any], kind: type[Struct]) -> dict[str, Any]:
    """Without those keys of a survey that belong to its other parts."""
    return {key: value for key, value in data.items() if key in kind.__struct_fields__ or key not in _KEYS}
