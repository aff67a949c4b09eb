"""Scenarios as TOML text."""

from cusim.schedule.parse.scenario import Scenario
from cusim.tomlwrite import toml_text

FORMAT = 1


def scenario_text(scenario: Scenario, comment: str = "") -> str:
    """A file that loads as this scenario, under a comment. The comments of its own file are not kept."""
    return toml_text({"format": FORMAT, **scenario.document.data}, comment)
