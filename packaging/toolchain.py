"""A compiler and derail's libraries from conda-forge, in a folder. What they build runs with glibc 2.28."""

import asyncio
import os
import shutil
from pathlib import Path

import rattler

PACKAGES = """cmake=3 gxx_impl_linux-64=12 ninja pkg-config sysroot_linux-64=2.28
    cli11=2.3 eigen=3.4 elfutils fmt=9 gmock gtest hdf5[version=1.14.*,build=nompi*] leveldb libarchive
    libboost-headers=1.86 libgrpc=1.78 liblzf libseccomp libsqlite libunwind libzip minizip=4 msgpack-cxx=6
    nlohmann_json=3.11 openssl=3 pugixml re2 xxhash yaml-cpp=0.8 zlib""".split()
# The sysroot insists on the headers of Linux 4.18, so these get a folder of their own.
KERNEL_HEADERS = ["kernel-headers_linux-64=6.12"]
TARGET = "x86_64-conda-linux-gnu"


async def install(packages: list[str], prefix: Path) -> None:
    stamp = prefix / "packages"
    if stamp.exists() and stamp.read_text().split() == packages:
        return
    shutil.rmtree(prefix, ignore_errors=True)
    any_build = rattler.BuildString("0")
    records = await rattler.solve(
        [os.environ.get("DERAIL_CONDA_CHANNEL", "conda-forge")],
        packages,
        platforms=["linux-64", "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), any_build)
            for name, version in (("__glibc", "2.28"), ("__linux", "6.12"), ("__unix", "0"))
        ],
    )
    await rattler.install(records, prefix, show_progress=False)
    stamp.write_text("\n".join(packages))


def prepare(folder: Path) -> tuple[Path, list[str]]:
    """Returns the prefix that has the tools and libraries, and CMake's options to build with them."""
    prefix, kernel = folder / "tools", folder / "kernel"
    asyncio.run(install(PACKAGES, prefix))
    asyncio.run(install(KERNEL_HEADERS, kernel))
    settings = {
        "CMAKE_C_COMPILER": prefix / f"bin/{TARGET}-gcc",
        "CMAKE_CXX_COMPILER": prefix / f"bin/{TARGET}-g++",
        "CMAKE_MAKE_PROGRAM": prefix / "bin/ninja",
        "CMAKE_PREFIX_PATH": prefix,
        "CMAKE_IGNORE_PREFIX_PATH": "/;/usr;/usr/local",
        "CMAKE_UNITY_BUILD": "ON",
        "DERAIL_KERNEL_HEADERS": kernel / TARGET / "sysroot/usr/include",
    }
    return prefix, [f"-D{name}={value}" for name, value in settings.items()]
