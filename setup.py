"""Puts the kernels' machine code into the wheel. All else is in pyproject.toml."""

import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

_SCRIPT = "from fsm_guide.native import files; files.compile_and_store('fsm_guide', for_wheel=True)"


class BuildWithKernels(build_py):
    def run(self) -> None:
        # What an earlier build left there would be shipped, and would count in the kernels' key.
        shutil.rmtree(Path(self.build_lib, "fsm_guide"), ignore_errors=True)
        super().run()
        if self.editable_mode:
            return  # Its source will change, so the first use compiles.
        if subprocess.run([sys.executable, "-B", "-c", _SCRIPT], cwd=self.build_lib).returncode:
            self.warn("the kernels could not be compiled, so the first use will compile them")


class ForOnePlatform(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(cmdclass={"build_py": BuildWithKernels}, distclass=ForOnePlatform)
