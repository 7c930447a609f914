"""Leaves a digest of each of the job's variables when the supervisor asks, which it does as a save begins.

A trial ends early only if these equal those of one that ran to its end (scenarios/engine/memory_digests.h).
The request is a number in a mapped file, and is noticed at the next audit event. That costs no system call,
and is the same place in every run.
"""

from __future__ import annotations

import ctypes
import itertools
import mmap
import operator
import os
import sys
import threading
from collections.abc import Callable
from hashlib import blake2b
from types import FrameType
from typing import Any

from . import arrays, records, source, values
from .guard import Guard
from .plan import Plan, own_rank
from .tree import LARGEST_VARIABLE
from .walk import Snapshot

NUMBER_BYTES = 8
MOST_DIGESTS = 16
SECONDS_FOR_DIGESTS = 0.05  # After the first.


# A snapshot does not look into the standard library's objects. These are values, and say so when asked.
TEXTS: dict[tuple[str, str], Callable[[Any], object]] = {
    **{("datetime", name): repr for name in ("date", "time", "timedelta")},
    ("pathlib", "PurePath"): str,
    ("posix", "DirEntry"): os.fspath,
    ("builtins", "range"): repr,
    ("decimal", "Decimal"): str,
    ("fractions", "Fraction"): str,
    ("uuid", "UUID"): str,
    ("re", "Match"): repr,
    ("enum", "Enum"): operator.attrgetter("_name_"),
    ("threading", "Event"): operator.attrgetter("_flag"),
    ("queue", "Queue"): lambda queue: len(queue.queue),
}


def outline_of(value: Any, depth: int = 1) -> object:
    """What the leaves below an object do not tell of it."""
    cls = type(value)
    if cls in values.SCALARS:
        return value
    if depth > 0 and cls in (*values.SETS, *values.DICTS):
        keys = itertools.islice(value, values.MOST_ITEMS)
        return len(value), sorted(ascii(outline_of(key, depth - 1)) for key in keys)
    if cls in values.COLLECTIONS:
        return len(value)
    text_of = next((TEXTS[base] for base in arrays.ancestry(cls) if base in TEXTS), None)
    return cls.__name__, text_of(value) if text_of else None


def digest_of_variables(frame: FrameType) -> bytes:
    """Pairs of a name's digest and a value's, or nothing if there are too many to walk through.

    Large weights are only sampled, since the saves show them.
    """
    own = [one for one in source.stack_of(frame) if source.is_own(one.f_code.co_filename)]
    snapshot, digests, pairs = Snapshot(own), values.Digests(), []
    if not own or snapshot.nodes_left == 0:
        return b""
    for path, node in (snapshot.containers | snapshot.leaves).items():
        try:
            value = node.value if path in snapshot.leaves else outline_of(node.value)
            digest = digests.of(value, 0 if node.kind in ("model", "optimizer") else LARGEST_VARIABLE)
        except Exception as error:
            snapshot.note_unreadable(node, error)
            continue
        pairs += [blake2b(ascii(path).encode(), digest_size=NUMBER_BYTES).digest(), digest[:NUMBER_BYTES]]
    return b"".join(pairs)


def mapped_number(path: str) -> ctypes.c_int64:
    """In a new file. Python's own mmap would keep a file descriptor, which the job could close or count."""
    call = ctypes.CDLL(None).mmap
    call.restype = ctypes.c_ssize_t
    call.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    with open(path, "w+b", buffering=0) as file:
        file.write(bytes(NUMBER_BYTES))
        address = call(None, NUMBER_BYTES, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == -1:
        raise OSError(f"cannot map {path}")
    return ctypes.c_int64.from_address(address)


class MemoryDigests:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.guarded = Guard(lambda _: None)
        self.guarded.pid = os.getpid()
        self.answered = self.count = 0
        self.request = mapped_number(f"{plan.memory_folder}/{os.getpid()}.request")

    def start(self) -> None:
        sys.addaudithook(self.on_audit_event)

    def on_audit_event(self, _event: str, _arguments: object) -> None:
        if self.request.value != self.answered and threading.current_thread() is threading.main_thread():
            self.answered = self.request.value
            if self.count < MOST_DIGESTS and self.guarded.seconds_spent < SECONDS_FOR_DIGESTS:
                self.guarded(self.publish)()

    def publish(self) -> None:
        self.count += 1
        if pairs := digest_of_variables(sys._getframe()):
            name = f"{self.plan.task}.{own_rank()}.{self.answered}.digests"
            records.publish(f"{self.plan.memory_folder}/{name}", pairs)
