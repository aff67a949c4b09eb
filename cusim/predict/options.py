"""What a user can say beside the input. The API makes one `Options` of its keywords, and all below it takes that."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cusim.errors import InputError
from cusim.isa.triton import CompiledTriton
from cusim.machine.description import Machine
from cusim.memory.setting import memory_setting

InputPath = str | Path  # a built-in scenario's or GPU's name, or a file
Predictable = InputPath | CompiledTriton
Settings = Mapping[str, object]
Arguments = Mapping[str | int, int | float]

MACHINE_TABLES = frozenset(Machine.__struct_fields__) - {"name", "target", "provenance"}
_FASTEST_MHZ = 100_000


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `cusim.run`. Making one refuses a value that no input could take."""

    gpu: InputPath | None = None
    waves: int | None = None
    settings: Settings | None = None
    kernel: str | None = None
    args: Arguments | None = None
    lds: int | None = None
    unknown_cost: int | None = None
    memory: str | int = "loaded"
    seed: int = 0
    skip: bool = True
    clock_mhz: float | None = None
    l2_hit: float | None = None
    llc_hit: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", memory_setting(self.memory))
        if not isinstance(self.settings, Mapping | None):
            raise InputError('settings are a dict, as in settings={"k": 4096, "lds.latency": 80}')
        if self.clock_mhz is not None and not 10 <= self.clock_mhz <= _FASTEST_MHZ:
            raise InputError(f"a clock of {self.clock_mhz:g} MHz is out of range. Give it in MHz, such as 1700.")
        for level, hit in (("L2", self.l2_hit), ("last-level cache", self.llc_hit)):
            if hit is not None and not 0 <= hit <= 1:
                raise InputError(f"a hit rate of {100 * hit:g}% in the {level} cannot be. It lies between 0% and 100%.")

    @property
    def scenario_settings(self) -> dict[str, object]:
        return {key: value for key, value in self._settings().items() if not is_machine_key(key)}

    @property
    def machine_settings(self) -> dict[str, object]:
        return {key: value for key, value in self._settings().items() if is_machine_key(key)}

    @property
    def kernel_flags(self) -> list[str]:
        """Those that are given of the flags that only compiled code takes."""
        given = {"--kernel": self.kernel, "--arg": self.args or None, "--lds": self.lds}
        return [flag for flag, value in (given | {"--unknown-cost": self.unknown_cost}).items() if value is not None]

    def _settings(self) -> dict[str, object]:
        """With NumPy's numbers as Python's."""
        return {key: each.tolist() if hasattr(each, "tolist") else each for key, each in (self.settings or {}).items()}


def is_machine_key(key: str) -> bool:
    return key.partition(".")[0] in MACHINE_TABLES
