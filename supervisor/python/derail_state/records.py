"""What a watched process leaves for later ones to compare themselves with.

A process appends pickled entries to a log of its own. Values lie beside it, each once, under their digests.
"""

from __future__ import annotations

import os
import pickle
from typing import Any, NamedTuple

from . import values
from .plan import Plan
from .source import Place
from .tree import Node, Path

Digests = dict[Path, bytes]

MISSING = b"missing"
VARYING = -1
SAVE, UPDATE, DONE = "save", "update", "done"  # Marks, beside those of loops and loaders.


class Leaf(NamedTuple):
    kind: str
    group: Path | None
    name: str
    form: str
    is_own: bool
    is_offered: bool
    is_blank: bool  # It is 0, 1, None or the like, as a job's bookkeeping is before any resume.
    origin: tuple[Place, str, bool] | None
    alias: tuple[int, str]
    length: int  # Of a collection.

    @staticmethod
    def of(node: Node) -> Leaf:
        is_blank = type(node.value) in values.SCALARS and (not node.value or node.value in (1, -1))
        form = "iterator" if node.is_iterator else values.form_of(node.value)
        flags = node.is_own, node.is_offered, is_blank
        return Leaf(node.kind, node.group, node.name, form, *flags, node.origin, node.alias, length_of(node))


def length_of(node: Node) -> int:
    return len(node.value) if type(node.value) in values.COLLECTIONS else 0


class Boundary:
    """The state between one update and the next, at each mark on the way."""

    def __init__(self, step: int) -> None:
        self.step = step  # How many are finished.
        self.marks: dict[str, Digests] = {}  # In the order of their latest visits.
        self.follows_a_save = False
        self.has_values = False
        self.run: Record | None = None

    def add(self, mark: str, digests: Digests) -> None:
        self.marks.pop(mark, None)
        self.marks[mark] = digests


class Update(NamedTuple):
    step: int  # Those that are finished before it.
    weights_before: bytes
    weights_after: bytes
    optimizer_before: bytes
    rates: bytes


class Batch(NamedTuple):
    loader: str
    iterator: int
    step: int
    samples: tuple[Any, ...] | None  # None stands for the end of the run.


class Record:
    """One process's log, as far as it got."""

    def __init__(self, file: str, is_reference: bool) -> None:
        self.is_reference = is_reference  # Of another run, rather than of an earlier attempt.
        self.folder = os.path.dirname(file)
        self.leaves: dict[Path, Leaf] = {}
        self.boundaries: dict[int, Boundary] = {}
        self.updates: dict[int, Update] = {}
        self.batches: list[Batch] = []
        with open(file, "rb") as stream:
            try:
                while True:
                    self.take(pickle.load(stream))
            except (EOFError, pickle.UnpicklingError):
                return

    def take(self, entry: Any) -> None:
        if isinstance(entry, Update):
            self.updates[entry.step] = entry
        elif isinstance(entry, Batch):
            self.batches.append(entry)
        else:
            step, mark, digests, leaves, follows_a_save, has_values = entry
            boundary = self.boundaries.setdefault(step, Boundary(step))
            boundary.add(mark, digests)
            boundary.run, boundary.follows_a_save, boundary.has_values = self, follows_a_save, has_values
            self.leaves.update(leaves)

    def value(self, digest: bytes) -> Any:
        """Frozen. Raises OSError if it was not kept."""
        with open(f"{self.folder}/{digest.hex()}.value", "rb") as file:
            return pickle.load(file)


def earlier_records(plan: Plan, rank: int) -> list[Record]:
    """The latest last."""
    found = []
    for folder in (*plan.references, plan.folder):
        names = [name for name in os.listdir(folder) if name.startswith(f"log.{rank}.")]
        names.sort(key=lambda name: int(name.split(".")[2]))
        found += [
            Record(f"{folder}/{name}", folder != plan.folder)
            for name in names
            if name != log_name(plan, rank)
        ]
    return found


def log_name(plan: Plan, rank: int) -> str:
    return f"log.{rank}.{plan.attempt}.{os.getpid()}"


def publish(path: str, data: bytes) -> None:
    """Whole or not at all, since the process may be killed and other ranks may write the same file."""
    with open(f"{path}.{os.getpid()}.new", "wb") as file:
        file.write(data)
    os.replace(file.name, path)


class Log:
    def __init__(self, plan: Plan, rank: int) -> None:
        self.folder = plan.folder
        self.path = f"{plan.folder}/{log_name(plan, rank)}"
        self.described: dict[Path, Leaf] = {}
        self.kept: set[bytes] = set()
        self.kept_bytes = 0

    def append(self, entry: object) -> None:
        """No file descriptor stays open, since the job could close or inherit it."""
        with open(self.path, "ab") as file:
            file.write(pickle.dumps(entry))

    def add_mark(self, boundary: Boundary, mark: str, nodes: dict[Path, Node]) -> None:
        digests = boundary.marks[mark]
        leaves = {}
        for path in (path for path in digests if path in nodes):
            known = self.described.get(path)
            if known is None or (known.is_blank and known.form != values.form_of(nodes[path].value)):
                leaves[path] = Leaf.of(nodes[path])
            elif known.length not in (VARYING, length_of(nodes[path])):
                leaves[path] = known._replace(length=VARYING)
        self.described.update(leaves)
        self.append((boundary.step, mark, digests, leaves, boundary.follows_a_save, boundary.has_values))

    def keep(self, digest: bytes, value: Any) -> None:
        if digest not in self.kept:
            self.kept.add(digest)
            data = pickle.dumps(values.freeze(value), pickle.HIGHEST_PROTOCOL)
            self.kept_bytes += len(data)
            publish(f"{self.folder}/{digest.hex()}.value", data)
