"""Copies the libraries that derail's programs need from the toolchain into a wheel, with their licences."""

import json
import shutil
import struct
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

FROM_THE_SYSTEM = (
    "ld-linux",
    "libgcc_s.",
    *(f"lib{name}.so" for name in "c dl m pthread resolv rt util".split()),
)
# The bundled C++ runtime is newer than a cluster's. Under names of its own, neither the loader nor auditwheel
# takes one for the other. Each name keeps its length, so nothing in a file has to move.
PRIVATE_NAMES = {b"libstdc++.so.6": b"libstdc++.so.d", b"GLIBCXX_": b"DERLCXX_", b"CXXABI_": b"DERABI_"}


def private(text: bytes) -> bytes:
    for name, replacement in PRIVATE_NAMES.items():
        text = text.replace(name, replacement)
    return text


def use_private_runtime(file: Path) -> None:
    content = bytearray(file.read_bytes())

    def rehash(offset: int, name: str) -> None:
        struct.pack_into("<I", content, offset, ELFHashTable.elf_hash(private(name.encode())))

    with ELFFile.load_from_path(file) as elf:
        strings = elf.get_section_by_name(".dynstr")
        start = strings["sh_offset"]
        content[start : start + strings["sh_size"]] = private(strings.data())
        for section in elf.iter_sections("SHT_GNU_verdef"):
            offset = section["sh_offset"]
            for version, names in section.iter_versions():
                rehash(offset + 8, next(names).name)  # vd_hash
                offset += version["vd_next"]
        for section in elf.iter_sections("SHT_GNU_verneed"):
            offset = section["sh_offset"]
            for library, versions in section.iter_versions():
                place = offset + library["vn_aux"]
                for version in versions:
                    rehash(place, version.name)  # vna_hash
                    place += version["vna_next"]
                offset += library["vn_next"]
    file.write_bytes(content)


def needed_by(files: list[Path], folder: Path) -> set[str]:
    """The names of the libraries in `folder` that the files need, directly or not."""
    found: set[str] = set()
    while files:
        with ELFFile.load_from_path(files[0]) as elf:
            names = {tag.needed for tag in elf.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")}
        names = {name for name in names - found if not name.startswith(FROM_THE_SYSTEM)}
        found |= names
        files = files[1:] + [folder / name for name in names]
    return found


def copy_licences(libraries: set[str], prefix: Path, folder: Path) -> None:
    real = {str((prefix / "lib" / name).resolve().relative_to(prefix.resolve())) for name in libraries}
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if real.isdisjoint(package["files"]):
            continue
        place = folder / package["name"]
        place.mkdir(parents=True)
        (place / "ABOUT").write_text(f"conda-forge's {record.stem}, under {package.get('license')}\n")
        if (texts := Path(package["extracted_package_dir"], "info/licenses")).is_dir():
            shutil.copytree(texts, place, dirs_exist_ok=True)


def add_libraries(programs: list[Path], prefix: Path, stage: Path) -> None:
    libraries = needed_by(programs, prefix / "lib")
    (folder := stage / "lib/derail").mkdir(parents=True)
    for name in libraries:
        shutil.copy(prefix / "lib" / name, folder / private(name.encode()).decode())
    for file in [*programs, *folder.iterdir()]:
        use_private_runtime(file)
    copy_licences(libraries, prefix, stage / "share/derail/licences")
