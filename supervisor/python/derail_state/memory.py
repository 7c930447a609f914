"""Leaves a digest of each of the job's variables when the supervisor asks, which it does as a save begins.

A trial ends early only if these equal those of one that ran to its end (scenarios/engine/memory_digests.h).
The request is a number in a mapped file, and is noticed at the next audit event. That costs no system call,
and is the same place in every run.
"""

from __future__ import annotations

import mmap
import os
import sys
import threading
from hashlib import blake2b
from types import FrameType

from . import records, source, values
from .guard import Guard
from .plan import Plan, own_rank
from .tree import LARGEST_VARIABLE
from .walk import Snapshot

NUMBER_BYTES = 8
MOST_DIGESTS = 16
SECONDS_FOR_DIGESTS = 0.05  # After the first.


def digest_of_variables(frame: FrameType) -> bytes:
    """Pairs of a name's digest and a value's. Large weights are only sampled, since the saves show them."""
    own = [one for one in source.stack_of(frame) if source.is_own(one.f_code.co_filename)]
    snapshot, digests, pairs = Snapshot(own), values.Digests(), []
    for path, node in snapshot.leaves.items():
        try:
            value = digests.of(node.value, 0 if node.kind in ("model", "optimizer") else LARGEST_VARIABLE)
        except Exception as error:
            snapshot.note_unreadable(node, error)
            continue
        pairs += [blake2b(ascii(path).encode(), digest_size=NUMBER_BYTES).digest(), value[:NUMBER_BYTES]]
    return b"".join(pairs) if own else b""


class MemoryDigests:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.guarded = Guard(lambda _: None)
        self.guarded.pid = os.getpid()
        self.answered = self.count = 0
        with open(f"{plan.memory_folder}/{os.getpid()}.request", "w+b", buffering=0) as file:
            file.write(bytes(NUMBER_BYTES))
            self.request = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("q")

    def start(self) -> None:
        sys.addaudithook(self.on_audit_event)

    def on_audit_event(self, _event: str, _arguments: object) -> None:
        if self.request[0] != self.answered and threading.current_thread() is threading.main_thread():
            self.answered = self.request[0]
            if self.count < MOST_DIGESTS and self.guarded.seconds_spent < SECONDS_FOR_DIGESTS:
                self.guarded(self.publish)()

    def publish(self) -> None:
        self.count += 1
        if pairs := digest_of_variables(sys._getframe()):
            name = f"{self.plan.task}.{own_rank()}.{self.answered}.digests"
            records.publish(f"{self.plan.memory_folder}/{name}", pairs)
