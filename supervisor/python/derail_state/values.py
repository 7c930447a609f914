"""Plain values: numbers, text, arrays, and built-in collections of those. Their digests and their copies.

A digest is the same for a list and a tuple, and for the arrays of any library, since a checkpoint often turns
one into the other.
"""

from __future__ import annotations

import array
import collections
import itertools
import time
from hashlib import blake2b
from typing import Any

from . import arrays

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
BUFFERS = (bytearray, array.array)
SEQUENCES = (list, tuple, collections.deque)
SETS = (set, frozenset)
DICTS = (dict, collections.OrderedDict, collections.defaultdict, collections.Counter)
COLLECTIONS = (*SEQUENCES, *SETS, *DICTS)

MOST_ITEMS = 2000  # Of a longer collection only a sample is looked at, unless it holds nothing but scalars.
MOST_SCALARS = 2_000_000
SAMPLED_ITEMS = 64
DEEPEST = 12
CLOCKS = [(clock, clock()) for clock in (time.time, time.monotonic)]


def items_of(collection: Any) -> list[Any]:
    source = collection.items() if type(collection) in DICTS else collection
    if len(collection) <= MOST_ITEMS:
        return list(source)
    stride = len(collection) // SAMPLED_ITEMS
    return list(
        source[::stride] if type(source) in (list, tuple) else itertools.islice(source, 0, None, stride)
    )


def is_plain(value: Any, depth: int = 0) -> bool:
    cls = type(value)
    if cls in SCALARS or cls in BUFFERS or arrays.library_of(cls):
        return True
    return (
        cls in COLLECTIONS and depth < DEEPEST and all(is_plain(item, depth + 1) for item in items_of(value))
    )


def form_of(value: Any) -> str:
    """ "number", "text", "array" for one of fixed size, or "collection"."""
    cls = type(value)
    if cls in (str, bytes):
        return "text"
    if cls in SCALARS:
        return "number"
    if arrays.library_of(cls):
        return "array" if len(getattr(value, "shape", ())) else "number"
    return "collection"


class Digests:
    """Remembers large tensors until `forget`, so that several marks of one boundary cost one pass."""

    def __init__(self) -> None:
        self.known: dict[tuple[object, ...], bytes] = {}

    def forget(self) -> None:
        self.known.clear()

    def of(self, value: Any, largest: int = 1 << 62) -> bytes:
        """An array of more than `largest` bytes is sampled."""
        return blake2b(self.spell(value, largest), digest_size=12).digest()

    def spell(self, value: Any, largest: int) -> bytes:
        cls = type(value)
        if cls in SCALARS:
            # JSON does not always keep 1.0 apart from 1.
            is_whole = cls is float and value.is_integer() and abs(value) < 2**53
            return (hex(int(value)) if is_whole or cls is int else repr(value)).encode(errors="replace")
        if cls in BUFFERS:
            return bytes(value)
        if cls not in COLLECTIONS:
            return self.spell_array(arrays.dense(arrays.thinned(value)), largest)
        if cls in SEQUENCES and MOST_ITEMS < len(value) <= MOST_SCALARS and set(map(type, value)) <= SCALARS:
            return repr(list(value)).encode(errors="replace")
        parts = [self.of(item, largest) for item in items_of(value)]
        return b"%d:" % len(value) + b"".join(parts if cls in SEQUENCES else sorted(parts))

    def spell_array(self, dense: Any, largest: int) -> bytes:
        if not dense.shape:
            return self.spell(dense.item(), largest)
        head = f"{arrays.dtype_of(dense)}{tuple(dense.shape)}".encode()
        size = len(arrays.as_bytes(dense))
        if (
            size > largest
            or size <= arrays.LARGEST_HASHED
            or not arrays.is_torch(dense)
            or dense.is_inference()
        ):
            return head + arrays.summary_of(dense, sampled=size > largest)
        # A change through `.data` leaves the version as it is.
        key = (dense.data_ptr(), head, dense._version, arrays.summary_of(dense, sampled=True))
        if key not in self.known:
            self.known[key] = head + arrays.summary_of(dense)
        return self.known[key]


def convert(value: Any, is_leaf: Any, change: Any) -> Any:
    cls = type(value)
    if is_leaf(cls):
        return change(value)
    if cls in DICTS:
        return {key: convert(item, is_leaf, change) for key, item in value.items()}
    if cls in SEQUENCES:
        items = [convert(item, is_leaf, change) for item in value]
        return cls(items, value.maxlen) if cls is collections.deque else cls(items)
    if cls not in SCALARS and cls not in BUFFERS and cls not in SETS:
        raise TypeError(f"{cls.__name__} is no plain value")
    return value


def freeze(value: Any) -> Any:
    """In a form that can be pickled without any library."""
    return convert(value, arrays.library_of, arrays.freeze_array)


def thaw(frozen: Any) -> Any:
    return convert(frozen, lambda cls: cls is arrays.Frozen, arrays.thaw_array)


def overwrite(old: Any, new: Any) -> bool:
    """Changes `old` in place, so that the job's other names for it see the change. False if it cannot."""
    cls = type(old)
    if arrays.library_of(cls):
        return arrays.overwrite_array(old, new)
    if cls in (list, tuple) and type(new) in (list, tuple) and len(old) == len(new):
        kept = [one if overwrite(one, other) else other for one, other in zip(old, new)]  # noqa: B905
        if cls is tuple:
            return all(one is other for one, other in zip(old, kept))  # noqa: B905
        new = kept
    if cls in (list, *BUFFERS) and type(new) in (list, *BUFFERS):
        old[:] = new
    elif cls is collections.deque and type(new) in SEQUENCES:
        old.clear()
        old.extend(new)
    elif (cls in DICTS and type(new) in DICTS) or (cls is set and type(new) in SETS):
        old.clear()
        old.update(new)
    else:
        return False
    return True


def is_a_time(value: Any) -> bool:
    """Whether it is a reading of a clock since this process began."""
    return type(value) is float and any(start <= value <= clock() for clock, start in CLOCKS)
