"""Builds the programs with CMake and puts them into the wheel, beside the thin Python package.

They are laid out as `cmake --install` does it, so they find each other and the ready scenarios.
With DERAIL_BUNDLE=1 the wheel also gets their libraries, and then needs nothing but glibc and libstdc++.
"""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
BUILD = ROOT / "build"
STAGE = BUILD / "python" / "stage"
IS_BUNDLED = os.environ.get("DERAIL_BUNDLE") == "1"

TOOLS = ["derail", "derail-control", "derail-s3", "derail-unpack"]
TRAINERS = ["derail-ps", "derail-trainer", "libderail-relu.so"]  # Scenarios look for their frames.
LIBRARY = "libderail_worker.so"
ON_EVERY_SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+))\.so")


def compile_programs() -> None:
    try:
        if not (BUILD / "build.ninja").exists():
            subprocess.run(
                ["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", "-DDERAIL_TESTS=OFF"], check=True
            )
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(
            f"derail cannot be built here ({error}). It needs a C++ compiler, CMake and some libraries: "
            "`./dev deps` in a checkout installs them. The wheel that `./dev package` makes needs none."
        ) from error
    targets = [*(name for name in TOOLS + TRAINERS if not name.endswith(".so")), "derail_worker_c"]
    cores = str(len(os.sched_getaffinity(0)))
    subprocess.run(["cmake", "--build", BUILD, "--parallel", cores, "--target", *targets], check=True)


def libraries_of(*files: Path) -> set[Path]:
    listing = subprocess.run(["ldd", *files], check=True, text=True, stdout=subprocess.PIPE).stdout
    found = {Path(path) for path in re.findall(r"=> (/\S+)", listing)}
    return {path for path in found if not ON_EVERY_SYSTEM.match(path.name)}


def copy_licences(libraries: set[Path], folder: Path) -> None:
    patterns = [f"*/{library.resolve().name}" for library in libraries]
    owners = subprocess.run(["dpkg-query", "-S", *patterns], check=True, text=True, stdout=subprocess.PIPE)
    folder.mkdir(parents=True)
    for package in {line.split(":")[0] for line in owners.stdout.splitlines()}:
        notice = Path("/usr/share/doc", package, "copyright")
        text = notice.read_bytes() if notice.exists() else f"See Debian's package {package}.\n".encode()
        (folder / package).write_bytes(text)


def stage() -> list[tuple[str, list[str]]]:
    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(ROOT / "scenarios/library", STAGE / "share/derail/scenarios")
    (STAGE / "bin").mkdir()
    programs = [Path(shutil.copy(BUILD / "bin" / name, STAGE / "bin")) for name in TOOLS + TRAINERS]
    subprocess.run(["strip", "--strip-debug", *programs[: len(TOOLS)]], check=True)
    if IS_BUNDLED:
        libraries = libraries_of(*programs)
        (STAGE / "lib/derail").mkdir(parents=True)
        for library in libraries:
            shutil.copy(library, STAGE / "lib/derail")
        copy_licences(libraries, STAGE / "share/derail/licences")
    files = sorted(path for path in STAGE.rglob("*") if path.is_file())
    return [(str(path.parent.relative_to(STAGE)), [str(path.relative_to(ROOT))]) for path in files]


class BuildWithCMake(build_py):  # type: ignore[misc]
    def run(self) -> None:
        compile_programs()
        package = Path(self.build_lib, "derail")
        shutil.rmtree(package, ignore_errors=True)
        super().run()
        worker = BUILD / "bin" / LIBRARY
        for library in {worker} | (libraries_of(worker) if IS_BUNDLED else set()):
            shutil.copy(library, package)
        self.distribution.data_files = stage()


class ForAnyPython(bdist_wheel):  # type: ignore[misc]
    def get_tag(self) -> tuple[str, str, str]:
        glibc = platform.libc_ver()[1].replace(".", "_")
        return "py3", "none", f"{f'manylinux_{glibc}' if IS_BUNDLED else 'linux'}_{platform.machine()}"


class WithBinaries(Distribution):  # type: ignore[misc]
    def has_ext_modules(self) -> bool:
        return True


setup(
    version=re.findall(r"project\(derail VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0],
    cmdclass={"build_py": BuildWithCMake, "bdist_wheel": ForAnyPython},
    distclass=WithBinaries,
    options={"build": {"build_base": "build/python"}},
)
