"""Making edits in the text of a scenario. Its comments and its layout stay as they are."""

import json
import re
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import tomlkit

from cusim.schedule.parse.scenario import Variant
from cusim.tomlwrite import styled

StepPlace = tuple[str, str, int]  # a role, a section and an index


def edited_scenario(variant: Variant, steps: Mapping[StepPlace, Sequence[str]], keys: Mapping[str, object]) -> str:
    """The file with some steps each replaced by others, and some dotted keys set, where they hold for this GPU."""
    document = tomlkit.parse(variant.scenario.document.text)
    for key, value in keys.items():
        *path, name = key.split(".")
        _table_with(document, variant, path, name)[name] = value
    for role, section in dict.fromkeys(place[:2] for place in steps):
        table, present = _table_with(document, variant, ["roles", role], section), variant.settings.roles[role]
        if table.get(section) != getattr(present, section):  # it was given by --set
            table[section] = styled(getattr(present, section))
    # tomlkit would put each new step on a line of its own, so it only marks the places.
    replacements = {}
    for number, ((role, section, index), texts) in enumerate(steps.items()):
        items = _table_with(document, variant, ["roles", role], section)[section]
        old = items[index]
        items[index] = mark = f"<step {number} of the advice>"
        replacements[f'"{mark}"'] = ", ".join(old.as_string() if text == old else json.dumps(text) for text in texts)
    text = tomlkit.dumps(document)
    for mark, new in replacements.items():
        text = text.replace(mark, new) if new else _without_item(text, re.escape(mark))
    return text


def _table_with(document: Any, variant: Variant, path: Sequence[str], name: str) -> MutableMapping[str, Any]:
    """The table that gives a key its value for this GPU, or else the general one, which is made if need be."""
    for layer in reversed(variant.layers):
        table = document["on"][layer]
        for key in path:
            table = table.get(key, {})
        if name in table:
            return table  # type: ignore[no-any-return]
    for key in path:
        if key not in document:
            document[key] = tomlkit.table()
        document = document[key]
    return document  # type: ignore[no-any-return]


def _without_item(text: str, item: str) -> str:
    """Take an item and one comma out of a list, and its line too if nothing else is on it."""
    ways = (
        rf"(?m)^[ \t]*{item}[ \t]*,[ \t]*\n",
        rf"(?m)[ \t]*{item}[ \t]*,(?=[ \t]*$)",
        rf"{item}[ \t]*,[ \t]*",
        rf"{item}(?P<kept>(\s|#.*\n)*),",
        rf"(?m)^[ \t]*{item}[ \t]*\n(?=\s*\])",
        rf"(,[ \t]*)?{item}(?=(\s|#.*\n)*\])",
    )
    return next((re.sub(way, r"\g<kept>" * ("<kept>" in way), text) for way in ways if re.search(way, text)), text)
