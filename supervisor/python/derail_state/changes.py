"""Follows a resume line by line up to its first update, to tell which line changes which part."""

from __future__ import annotations

import collections

from .records import Digests
from .source import Place
from .tree import Path

MOST_LINES = 5000
MOST_VISITS = 2


class Changes:
    """The values that each leaf has had since the process began, each with the line that gave it."""

    def __init__(self) -> None:
        self.by_leaf: dict[Path, list[tuple[bytes, Place | None, bool]]] = collections.defaultdict(list)
        self.line: Place | None = None
        self.is_training = False
        self.visits: collections.Counter[tuple[str, int]] = collections.Counter()

    def has_room(self) -> bool:
        return len(self.visits) < MOST_LINES

    def count_visit(self, file: str, line: int) -> int:
        """0 once a line has been visited often enough."""
        self.visits[file, line] += 1
        return self.visits[file, line] if self.visits[file, line] <= MOST_VISITS else 0

    def note(self, digests: Digests) -> None:
        for path, digest in digests.items():
            earlier = self.by_leaf[path]
            if not earlier or earlier[-1][0] != digest:
                earlier.append((digest, self.line, self.is_training))

    def spoiled_at(self, path: Path, right: set[bytes | None]) -> tuple[bool, Place | None]:
        """Whether the leaf had a right value before training and lost it, and where."""
        changes = self.by_leaf[path]
        for index in range(len(changes) - 1):
            if changes[index][0] in right and changes[index + 1][0] not in right and not changes[index][2]:
                return True, changes[index + 1][1]
        return False, None

    def first_use(self, path: Path) -> Place | None:
        return next((line for _, line, is_training in self.by_leaf[path][1:] if is_training), None)
