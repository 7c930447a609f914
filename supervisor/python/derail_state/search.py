"""Whether a value is in the checkpoints, by a search for its bytes. That works for any format that does not
compress them, and for zip and gzip files."""

from __future__ import annotations

import contextlib
import glob
import io
import math
import mmap
import os
import pickletools
import re
import struct
from collections.abc import Iterator
from typing import Any

from . import values
from .arrays import Frozen

MOST_FILES = 2000
MOST_BYTES_READ = 512 << 20
LARGEST_UNPACKED = 64 << 20
LARGEST_DOCUMENT = 4 << 20
NEEDLE_BYTES = 32
MOST_PROBES = 4
SMALLEST_TELLING_INTEGER = 1 << 20
CODES = {
    "float32": "f",
    "float64": "d",
    "float16": "e",
    "int64": "q",
    "int32": "i",
    "uint32": "I",
    "uint64": "Q",
}


def files_at(patterns: list[str]) -> list[str]:
    found = []
    for match in (one for pattern in patterns for one in {pattern, *glob.glob(pattern)}):
        found += [match] if os.path.isfile(match) else []
        found += [f"{folder}/{name}" for folder, _, names in os.walk(match) for name in names]
    return sorted(filter(os.path.isfile, found), key=os.path.getmtime)[-MOST_FILES:]


def contents_of(data: Any) -> Iterator[Any]:
    yield data
    file = io.BytesIO(data) if type(data) is bytes else data
    if data[:2] == b"\x1f\x8b":
        import gzip

        yield gzip.GzipFile(fileobj=file).read(LARGEST_UNPACKED)
    elif data[:2] == b"PK":
        import zipfile

        archive = zipfile.ZipFile(file)
        for member in archive.infolist():
            if member.file_size < LARGEST_UNPACKED and (
                member.compress_type or member.filename.endswith("pkl")
            ):
                yield archive.read(member)


class Mapping(mmap.mmap):
    def seekable(self) -> bool:
        return True


def spellings(number: float) -> list[bytes]:
    if isinstance(number, int):
        size = max(4, (number.bit_length() + 7) // 8)
        orders: Any = ("little", "big")
        return [b"%d" % number, *(abs(number).to_bytes(size, order) for order in orders)]
    narrow = struct.pack("<f", number) if abs(number) < 3e38 else b""
    is_narrow = narrow != b"" and struct.unpack("<f", narrow)[0] == number
    return [
        repr(number).encode(),
        struct.pack("<d", number),
        struct.pack(">d", number),
        *[narrow] * is_narrow,
    ]


def is_telling(number: object) -> bool:
    """Such a number is not in a file by chance."""
    if type(number) is int:
        return SMALLEST_TELLING_INTEGER <= abs(number) < 1 << 256
    return type(number) is float and math.isfinite(number) and len(repr(number)) > 8


def probes_of(frozen: Any) -> Iterator[Any]:
    """The ways in which a file may spell each telling part of a value. Small numbers come as they are."""
    if type(frozen) is Frozen:
        code = CODES.get(frozen.dtype, "")
        width = struct.calcsize(code) or 1
        start = len(frozen.data) // 4 // width * width if len(frozen.data) > 2 * NEEDLE_BYTES else 0
        piece = frozen.data[start : start + NEEDLE_BYTES]
        numbers = [one for (one,) in struct.iter_unpack("<" + code, piece)] if code else []
        spelt = [way for number in filter(is_telling, numbers[:1]) for way in spellings(number)]
        if len(piece) >= 8 and len(set(piece)) > 4:
            yield [piece, piece.decode("latin-1").encode(), *spelt]  # Old pickles hold bytes as text.
        elif len(numbers) == 1:
            yield from probes_of(numbers[0])
    elif type(frozen) in values.COLLECTIONS:
        items = list(frozen.values() if isinstance(frozen, dict) else frozen)
        for item in items[len(items) // 2 :] + items[: len(items) // 2]:
            yield from probes_of(item)
    elif is_telling(frozen):
        yield spellings(frozen)
    elif type(frozen) in (int, float):
        yield frozen


class Checkpoints:
    """It reads the small files at once, since the resume's first step may replace them."""

    def __init__(self, patterns: list[str]) -> None:
        self.files: dict[str, bytes | None] = {}
        room = MOST_BYTES_READ
        for path in reversed(files_at(patterns)):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                self.files[path] = file.read() if size <= room else None
                room -= size if size <= room else 0
        self.contents: list[Any] = []
        self.numbers: set[float] = set()
        self.has_documents = False

    def load(self) -> None:
        for path, data in self.files.items():
            with contextlib.suppress(Exception), contextlib.ExitStack() as stack:  # It may be torn, or gone.
                fd = stack.enter_context(open(path, "rb")).fileno() if data is None else -1
                for content in contents_of(Mapping(fd, 0, access=mmap.ACCESS_READ) if data is None else data):
                    self.contents.append(content)
        for content in self.contents:
            if len(content) <= LARGEST_DOCUMENT:
                self.read_numbers(content[:])

    def read_numbers(self, data: bytes) -> None:
        if data.startswith(b"\x80"):
            with contextlib.suppress(ValueError):
                arguments = [one for _, one, _ in pickletools.genops(io.BytesIO(data))]
                self.numbers.update(one for one in arguments if isinstance(one, (int, float)))
                self.has_documents = True
        elif b"\0" not in data:
            self.numbers.update(map(float, re.findall(rb"(?<![\w.])-?\d+(?:\.\d+)?(?:e-?\d+)?", data)))
            self.has_documents = True

    def has_bytes(self, needle: bytes) -> bool:
        return any(content.find(needle) >= 0 for content in self.contents)

    def holds(self, frozen: Any, key: str) -> bool | None:
        """None if it cannot be told. `key` is the name that the value may be saved under."""
        telling: list[list[bytes]] = []
        small: list[float] = []
        for probe in probes_of(frozen):
            (telling if isinstance(probe, list) else small).append(probe)
            if len(telling) == MOST_PROBES or len(small) > values.MOST_ITEMS:
                break
        if telling:
            return all(any(map(self.has_bytes, ways)) for ways in telling)
        if not small or not self.has_documents:
            return None
        if not self.numbers.issuperset(small):
            return False
        return True if len(set(small)) > 4 or (len(key) > 2 and self.has_bytes(key.encode())) else None
