"""Hatch's build hook: a wheel gets the engine compiled by mypyc, if there is a C compiler.

It builds in a scratch folder and never for an editable install, so that no extension can hide an edit in a checkout.
"""

import shutil
import subprocess
import sys
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ENGINE = ("gate", "lds", "memory", "operations", "path", "simd", "unit", "usage", "wave")
FILES = [*(f"cusim/engine/{name}.py" for name in ENGINE), "cusim/memory/levels.py", "cusim/memory/lru.py"]
SETUP = """
from mypyc.build import mypycify
from setuptools import setup

options = ["--config-file=", "--follow-imports=silent", "--ignore-missing-imports"]
extensions = mypycify(options + {files}, opt_level="1", debug_level="0", group_name="cusim.engine.compiled")
setup(name="engine", packages=[], ext_modules=extensions)
"""


class CompileEngine(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        folder = Path(self.scratch.name)
        shutil.copytree(Path(self.root, "cusim"), folder / "cusim")
        setup = SETUP.format(files=FILES)
        command = [sys.executable, "-c", setup, "build_ext", "--inplace"]
        if subprocess.run(command, cwd=folder).returncode:
            self.app.display_warning("The engine could not be compiled, so it will be interpreted.")
            return
        for file in (folder / "cusim").rglob(f"*{EXTENSION_SUFFIXES[0]}"):
            build_data["force_include"][str(file)] = file.relative_to(folder).as_posix()
        build_data |= {"pure_python": False, "infer_tag": True}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
