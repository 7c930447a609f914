"""Builds the programs with CMake and puts them into the wheel, beside the thin Python package.

They are laid out as `cmake --install` does it, so they find each other and the ready scenarios.
If the machine lacks a build dependency, or with DERAIL_BUNDLE=1, they are built with tools from conda-forge.
The wheel then has their libraries, and needs only glibc 2.28.
"""

import functools
import os
import platform
import re
import runpy
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
STAGE = ROOT / "build/python/stage"

TOOLS = ["derail", "derail-control", "derail-s3", "derail-unpack"]
TRAINERS = ["derail-ps", "derail-trainer", "libderail-relu.so"]  # Scenarios look for their frames.
LIBRARY = "libderail_worker.so"
# An active environment's compiler flags and libraries are not those of the toolchain.
FOREIGN_SETTINGS = re.compile(
    r"(C|CPP|CXX|LD)FLAGS|(C|C_INCLUDE_|CPLUS_INCLUDE_|(LD_)?LIBRARY_)PATH|(CMAKE|PKG_CONFIG)_.*"
)


@dataclass
class Build:
    folder: Path
    toolchain: Path | None = None

    def run(self, *command: str | Path) -> None:
        variables = dict(os.environ)
        if self.toolchain:
            variables = {
                name: value for name, value in variables.items() if not FOREIGN_SETTINGS.fullmatch(name)
            }
            tools = [self.toolchain / "bin", self.toolchain / "x86_64-conda-linux-gnu/bin"]
            variables["PATH"] = os.pathsep.join([*map(str, tools), variables.get("PATH", os.defpath)])
        subprocess.run(command, check=True, env=variables)

    def configure(self, *options: str) -> None:
        self.run("cmake", "-S", ROOT, "-B", self.folder, "-G", "Ninja", "-DDERAIL_TESTS=OFF", *options)


@functools.cache
def configured_build() -> Build:
    if os.environ.get("DERAIL_BUNDLE") != "1":
        build = Build(ROOT / "build")
        try:
            if not (build.folder / "build.ninja").exists():
                build.configure("-DCMAKE_UNITY_BUILD=ON")
            return build
        except (OSError, subprocess.CalledProcessError):
            print("This machine lacks some of derail's build dependencies, so they come from conda-forge.")
    prefix, options = runpy.run_path(str(ROOT / "packaging/toolchain.py"))["prepare"](
        ROOT / "build/manylinux"
    )
    build = Build(ROOT / "build/manylinux/build", prefix)
    build.configure(*options)
    return build


def compile_programs(build: Build) -> None:
    targets = [*(name for name in TOOLS + TRAINERS if not name.endswith(".so")), "derail_worker_c"]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    jobs = max(1, min(len(os.sched_getaffinity(0)), memory >> 31))  # A compiler can take 2 GB.
    parallel = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(jobs))
    build.run("cmake", "--build", build.folder, "--parallel", parallel, "--target", *targets)


def stage(build: Build) -> list[tuple[str, list[str]]]:
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(ROOT / "scenarios/library", STAGE / "share/derail/scenarios")
    (STAGE / "bin").mkdir()
    programs = [Path(shutil.copy(build.folder / "bin" / name, STAGE / "bin")) for name in TOOLS + TRAINERS]
    stripped = programs[: len(TOOLS)]
    if build.toolchain:
        runpy.run_path(str(ROOT / "packaging/bundle.py"))["add_libraries"](programs, build.toolchain, STAGE)
        stripped += STAGE.glob("lib/derail/libstdc++*")
    build.run("strip", "--strip-debug", *stripped)
    files = sorted(path for path in STAGE.rglob("*") if path.is_file())
    return [(str(path.parent.relative_to(STAGE)), [str(path.relative_to(ROOT))]) for path in files]


class BuildWithCMake(build_py):  # type: ignore[misc]
    def run(self) -> None:
        build = configured_build()
        compile_programs(build)
        package = Path(self.build_lib, "derail")
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        shutil.copy(build.folder / "bin" / LIBRARY, package)
        self.distribution.data_files = stage(build)


class ForAnyPython(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        system = "manylinux_2_28" if configured_build().toolchain else "linux"
        return "py3", "none", f"{system}_{platform.machine()}"


class WithBinaries(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


setup(
    version=re.findall(r"project\(derail VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    cmdclass={"build_py": BuildWithCMake, "bdist_wheel": ForAnyPython},
    distclass=WithBinaries,
    options={"build": {"build_base": "build/python"}},
)
