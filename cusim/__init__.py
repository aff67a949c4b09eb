"""A cycle-level model of an AMD CDNA compute unit.

The names in `__all__` are the public API. Each is imported when it is first used, so that a command starts with
only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cusim.version import __version__ as __version__

if TYPE_CHECKING:
    from cusim.api.advise import Advice as Advice
    from cusim.api.advise import advise as advise
    from cusim.api.build import Build as Build
    from cusim.api.build import build as build
    from cusim.api.calibrate import Calibration as Calibration
    from cusim.api.calibrate import calibrate as calibrate
    from cusim.api.catalogue import Catalogue as Catalogue
    from cusim.api.catalogue import catalogue as catalogue
    from cusim.api.catalogue import copy as copy
    from cusim.api.check import Check as Check
    from cusim.api.check import check as check
    from cusim.api.compare import Comparison as Comparison
    from cusim.api.compare import compare as compare
    from cusim.api.emulate import emulate as emulate
    from cusim.api.rank import RankedConfigs as RankedConfigs
    from cusim.api.rank import perf_model as perf_model
    from cusim.api.rank import rank as rank
    from cusim.api.replay import Accuracy as Accuracy
    from cusim.api.replay import Replay as Replay
    from cusim.api.replay import accuracy as accuracy
    from cusim.api.replay import replay as replay
    from cusim.api.result import Result as Result
    from cusim.api.run import run as run
    from cusim.api.survey import Survey as Survey
    from cusim.api.survey import survey as survey
    from cusim.api.survey import survey_saved as survey_saved
    from cusim.api.sweep import Sweep as Sweep
    from cusim.api.sweep import sweep as sweep
    from cusim.api.trace import trace as trace
    from cusim.api.tune import Tuning as Tuning
    from cusim.api.tune import tune as tune
    from cusim.api.validate import Validation as Validation
    from cusim.api.validate import validate as validate
    from cusim.api.validate import validate_saved as validate_saved
    from cusim.errors import CusimError as CusimError
    from cusim.errors import DeadlockError as DeadlockError
    from cusim.errors import InputError as InputError
    from cusim.errors import MissingToolError as MissingToolError
    from cusim.optimize.configs.tensors import tensor as tensor

_EXPORTS = {
    "cusim.api.advise": ("Advice", "advise"),
    "cusim.api.build": ("Build", "build"),
    "cusim.api.calibrate": ("Calibration", "calibrate"),
    "cusim.api.catalogue": ("Catalogue", "catalogue", "copy"),
    "cusim.api.check": ("Check", "check"),
    "cusim.api.compare": ("Comparison", "compare"),
    "cusim.api.emulate": ("emulate",),
    "cusim.api.rank": ("RankedConfigs", "perf_model", "rank"),
    "cusim.api.replay": ("Accuracy", "Replay", "accuracy", "replay"),
    "cusim.api.result": ("Result",),
    "cusim.api.run": ("run",),
    "cusim.api.survey": ("Survey", "survey", "survey_saved"),
    "cusim.api.sweep": ("Sweep", "sweep"),
    "cusim.api.trace": ("trace",),
    "cusim.api.tune": ("Tuning", "tune"),
    "cusim.api.validate": ("Validation", "validate", "validate_saved"),
    "cusim.errors": ("CusimError", "DeadlockError", "InputError", "MissingToolError"),
    "cusim.optimize.configs.tensors": ("tensor",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # a type checker would let any misspelt name through __getattr__
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'cusim' has no attribute '{name}'")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
