"""Builds the programs with CMake and puts them into the wheel, beside the thin Python package."""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
PROGRAMS = ["derail", "derail-control", "derail-hdf5", "derail-ps", "derail-trainer", "libderail-relu.so"]
LIBRARY = "libderail_worker.so"


class BuildWithCMake(build_py):  # type: ignore[misc]
    def run(self) -> None:
        build = ROOT / "build"
        if not (build / "CMakeCache.txt").exists():
            subprocess.run(
                ["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DDERAIL_TESTS=OFF"], check=True
            )
        targets = [*(name for name in PROGRAMS if not name.endswith(".so")), "derail_worker_c"]
        cores = str(len(os.sched_getaffinity(0)))
        subprocess.run(["cmake", "--build", build, "--parallel", cores, "--target", *targets], check=True)
        super().run()
        self.copy_file(str(build / "bin" / LIBRARY), str(Path(self.build_lib, "derail", LIBRARY)))


class WithBinaries(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


setup(
    version=re.findall(r"project\(derail VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    cmdclass={"build_py": BuildWithCMake},
    distclass=WithBinaries,
    data_files=[("bin", [f"build/bin/{name}" for name in PROGRAMS])],
    options={"build": {"build_base": "build/python"}},
)
