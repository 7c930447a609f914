"""Leaves derail what a process has found, as a StateCompared of core/history.h."""

from __future__ import annotations

import json
import os
from typing import Any

from . import frameworks, records
from .compare import compare
from .plan import Plan
from .records import Boundary, Record
from .source import LoopVariables


def publish(plan: Plan, rank: int, **members: Any) -> None:
    """In place of this process's earlier result."""
    who = {"task": plan.task, "number": plan.attempt}
    event = {"event": "state-compared", "time": 0, "who": who, "rank": rank, **members}
    records.publish(f"{plan.folder}/{plan.attempt}.{rank}.{os.getpid()}.result", json.dumps(event).encode())


class NoiseSearch:
    """Compares a clean run with another, to tell noise in the generators from noise in the arithmetic."""

    def __init__(self) -> None:
        self.other: Record | None = None
        self.has_compared = False
        self.unseeded: list[str] = []

    def note(self, boundary: Boundary) -> None:
        reference = self.other.boundaries.get(boundary.step) if self.other is not None else None
        if reference is not None and not self.unseeded:
            parts = compare(reference, boundary, LoopVariables(set(), set(), set()))
            self.unseeded = [one.name for one in parts if one.changes_each_step and not one.is_equal()]
            self.has_compared = True

    def causes(self) -> list[str]:
        seeds = [f"{name}, which is seeded anew in each run" for name in self.unseeded]
        return (
            seeds
            or frameworks.causes_of_noise()
            or ["their arithmetic, since their generators agree"] * self.has_compared
        )
