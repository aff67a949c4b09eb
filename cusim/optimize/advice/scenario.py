"""Editing a scenario. Each change is planned anew, which derives its named waits and proves its product again."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from cusim.errors import InputError
from cusim.isa.instruction import Kind
from cusim.isa.waitcnt import counts_text
from cusim.machine.description import Machine
from cusim.optimize.advice.edits import Counts, Edit, Edited, Edits, Spot
from cusim.optimize.advice.scenario_text import edited_scenario
from cusim.schedule.launch import launch_of
from cusim.schedule.lower import Lowering
from cusim.schedule.parse.scenario import Scenario
from cusim.schedule.parse.settings import SECTIONS
from cusim.schedule.parse.steps import parse_step
from cusim.schedule.plan.resolve import plan
from cusim.tomlfile import Keys, TomlFile
from cusim.workload import Workload
from cusim.workload.launch import Launch

_KINDS = {"wait": Kind.WAIT, "barrier": Kind.BARRIER, "priority": Kind.PRIORITY}
_NO_STEP = 1  # the line of all that is no step; the steps are numbered from the next


@dataclass(frozen=True)
class _Numbered(TomlFile):
    """A file as if each step had a line to itself, so that an instruction's line says which step it comes from."""

    numbers: Mapping[Keys, int]

    def line(self, *keys: str | int) -> int:
        return self.numbers.get(keys, _NO_STEP)


class ScenarioSubject:
    """Each spot is a step, as it stands for this GPU."""

    def __init__(self, scenario: Scenario, machine: Machine) -> None:
        self._machine = machine
        self._variant = scenario.on(machine)
        self.settings = self._variant.settings
        self._steps = dict(enumerate(self._each_step(), _NO_STEP + 1))
        self._spots: dict[int, Spot] = {}
        self._lowering = lru_cache(maxsize=8)(self._lowered)
        workload = self._lowering(()).workload(0)
        self._spots = self._find_spots(workload)
        self.original = self._edited(workload)

    def apply(self, edits: Edits) -> Edited:
        workload = self._lowering(edits).workload(0)
        if workload.assumptions != self.original.workload.assumptions:
            raise InputError("the change alters the product")  # which `timing_only` has let through
        return self._edited(workload)

    def workload(self, edits: Edits, laid_out: Collection[Spot], workgroup: int, *, exact: bool) -> Workload:
        return self._lowering(edits).workload(workgroup)

    def launch(self, edits: Edits, laid_out: Collection[Spot]) -> Launch:
        return launch_of(self._lowering(edits).plan)

    def text(self, edits: Edits, folder: Path) -> str:
        texts, keys = self._steps_and_keys(edits)
        home = Path(self._variant.scenario.file).parent
        gpu = home / self.settings.gpu
        if (
            gpu.is_file() and (folder / self.settings.gpu).resolve() != gpu.resolve()
        ):  # found from the scenario's folder
            keys["gpu"] = Path(os.path.relpath(gpu.resolve(), folder.resolve())).as_posix()
        return edited_scenario(self._variant, {self._steps[number][:3]: new for number, new in texts.items()}, keys)

    def _steps_and_keys(self, edits: Edits) -> tuple[dict[int, tuple[str, ...]], dict[str, object]]:
        """What takes the place of each step that the edits are about, by its number, and the keys that they set."""
        numbers = {spot: number for number, spot in self._spots.items()}
        texts: dict[int, tuple[str, ...]] = {}
        keys = {}
        for action, spot, new in sorted(edits, key=lambda edit: edit.action == "insert"):
            if action == "set":
                keys[spot.key] = msgspec.json.decode(new[0])
            else:
                texts[numbers[spot]] = new + texts.get(numbers[spot], (spot.text,)) if action == "insert" else new
        return texts, keys

    def wait(self, counts: Counts) -> str:
        return f"wait {counts_text(counts)}"

    def priority(self, level: int) -> str:
        return f"priority {level}"

    def removals(self, spot: Spot) -> Sequence[Edit]:
        return [Edit("delete", spot)]

    def setting(self, key: str, value: str) -> Edit:
        """An edit of a dotted key. Its line is 0 where the file does not give the key its value."""
        scenario, path = self._variant.scenario, tuple(key.split("."))
        line = None if path in scenario.changed else scenario.line(self._variant.layers, path)
        return Edit("set", Spot(key, line or 0, key=key), (value,))

    def fixed_priorities(self) -> Iterator[Edit]:
        """A high priority from the start for each role, or for the younger half of the only role."""
        waves = Counter(wave.role for wave in self.original.workload.waves())
        for role, count in waves.items():
            first = next(number for number, step in self._steps.items() if step[0] == role)
            some = f" by {count // 2}-{count - 1}" if len(waves) == 1 else ""
            yield Edit("insert", self._spots[first], (self.priority(1) + some,))

    def _each_step(self) -> Iterator[tuple[str, str, int, str]]:
        for name, role in self.settings.roles.items():
            for section in SECTIONS:
                yield from ((name, section, index, text) for index, text in enumerate(getattr(role, section)))

    def _find_spots(self, workload: Workload) -> dict[int, Spot]:
        places = {
            number: (text, self._variant.line("roles", role, section, index))
            for number, (role, section, index, text) in self._steps.items()
        }
        actions = {number: parse_step(text, number) for number, (text, _) in places.items()}
        indexes = defaultdict(list)
        for index, instruction in enumerate(workload.code):
            # The set-up and the branch back borrow the line of a step.
            if any(action.origin.text == instruction.source for action in actions.get(instruction.line, ())):
                indexes[instruction.line].append(index)
        alike, seen = Counter(places.values()), Counter[tuple[str, int]]()
        spots = {}
        for number, place in places.items():
            seen[place] += 1
            kind = _KINDS.get(actions[number][0].verb)
            key = "roles.{}.{}".format(*self._steps[number])
            spots[number] = Spot(*place, tuple(indexes[number]), kind, "", -1, seen[place], alike[place], key=key)
        return spots

    def _lowered(self, edits: Edits) -> Lowering:
        texts, keys = self._steps_and_keys(edits)
        data: dict[str, Any] = msgspec.to_builtins(self.settings)
        for key, value in keys.items():
            table, _, name = key.rpartition(".")
            (data[table] if table else data)[name] = value
        for role in data["roles"].values():
            role.update({section: [] for section in SECTIONS})
        numbers: dict[Keys, int] = {}
        for number, (role, section, _, old) in self._steps.items():
            steps = data["roles"][role][section]
            for text in texts.get(number, (old,)):
                numbers["roles", role, section, len(steps)] = number
                steps.append(text)
        scenario = self._variant.scenario
        return Lowering(plan(Scenario(scenario.name, _Numbered(scenario.file, "", data, numbers)), self._machine))

    def _edited(self, workload: Workload) -> Edited:
        return Edited(workload, [self._spots.get(instruction.line) for instruction in workload.code])
