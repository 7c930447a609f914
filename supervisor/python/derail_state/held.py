"""Tells a number that the job carries from save to save, as a best score, from one that describes a process.

A mean loss changes in every step or is worked out at the end, so no save finds it with its final value.
"""

from __future__ import annotations

import math

from . import arrays
from .tree import Path
from .walk import Snapshot

SINGLE_PRECISION = 1e-6


def numbers_in(snapshot: Snapshot) -> dict[Path, float]:
    def is_a_number(value: object) -> bool:
        is_array = arrays.library_of(type(value)) and getattr(value, "shape", None) == ()
        return isinstance(value, float) or bool(is_array and "float" in str(getattr(value, "dtype", "")))

    return {path: float(node.value) for path, node in snapshot.leaves.items() if is_a_number(node.value)}


class HeldNumbers:
    def __init__(self, sought: list[float], tolerance: float) -> None:
        self.sought, self.tolerance = sought, max(tolerance, SINGLE_PRECISION)
        self.at_start: dict[Path, float] | None = None
        self.at_saves: list[dict[Path, float]] = []

    def needs_start(self) -> bool:
        return bool(self.sought) and self.at_start is None

    def note_start(self, snapshot: Snapshot) -> None:
        self.at_start = numbers_in(snapshot)

    def note_save(self, snapshot: Snapshot) -> None:
        self.at_saves = [*self.at_saves[-1:], numbers_in(snapshot)]

    def found(self) -> list[int]:
        """The places among the sought numbers of those that training had set by its last two saves."""
        first, last = (self.at_saves[0], self.at_saves[-1]) if self.at_saves else ({}, {})
        held = [
            one for path, one in first.items() if last.get(path) == one != (self.at_start or {}).get(path)
        ]
        return [
            place
            for place, number in enumerate(self.sought)
            if any(math.isclose(one, number, rel_tol=self.tolerance) for one in held)
        ]
