"""The loops in which a job trains. They are found around an update or a save, and later runs are told of
them, since a resume has to be watched from its first iteration."""

from __future__ import annotations

import os
import pickle
from types import CodeType, FrameType

from . import source
from .plan import Plan
from .records import publish
from .source import Loop, LoopVariables

FEWEST_STATEMENTS = 3


class Counts:
    def __init__(self, outermost: Loop | None = None) -> None:
        self.outermost = outermost
        self.quiet = 0  # Iterations without a save.
        self.saves = 0


class Loops:
    def __init__(self, plan: Plan) -> None:
        self.file = f"{plan.shared}/loops.{plan.task}"
        self.all: dict[Loop, Counts] = {}  # Outermost first.
        self.has_updates = False  # A framework tells of them, so steps are not counted by a loop.
        self.has_weights = False  # Each update comes with a fingerprint of them.
        self.saves_first: bool | None = None  # A plain loop saves before the work of its step.
        if os.path.exists(self.file):
            with open(self.file, "rb") as file:
                self.all, self.has_updates, self.has_weights, self.saves_first = pickle.load(file)
        self.were_known = bool(self.all)
        self.step_loops = self.best_step_loops()
        self.saves_at: dict[Loop, int] = {}
        self.call_sites: set[tuple[object, ...]] = set()
        self.index()

    def index(self) -> None:
        self.functions = {(loop.file, loop.function) for loop in self.all}
        self.tops = {(loop.file, loop.top): loop for loop in self.all}
        self.bodies = {(loop.file, loop.body): loop for loop in self.all}

    def best_step_loops(self) -> set[Loop]:
        """One of each nest. A loop over the files of a save is short, and never goes without saving."""

        def merit(loop: Loop) -> tuple[int, int, int]:
            is_long = loop.statements >= FEWEST_STATEMENTS and source.is_own(loop.file)
            return self.all[loop].quiet, self.all[loop].saves, list(self.all).index(loop) * is_long

        nests = {counts.outermost for counts in self.all.values()}
        best = {
            max((loop for loop in self.all if self.all[loop].outermost == nest), key=merit) for nest in nests
        }
        return {loop for loop in best if self.all[loop].quiet or loop.statements >= FEWEST_STATEMENTS} or best

    def has_function(self, code: CodeType) -> bool:
        return (code.co_filename, code.co_name) in self.functions

    def around(self, frames: list[FrameType]) -> list[Loop]:
        files = [frame.f_code.co_filename for frame in frames]
        known = [one for one, file in zip(frames, files) if source.is_own(file) or source.is_installed(file)]  # noqa: B905
        return [loop for frame in known for loop in source.loops_around(frame.f_code, frame.f_lineno)]

    def note_update(self, frames: list[FrameType], has_weights: bool) -> bool:
        """True if it has shown new loops."""
        site = tuple((frame.f_code, frame.f_lineno) for frame in frames)
        if site in self.call_sites:
            return False
        self.call_sites.add(site)
        new = {loop: Counts() for loop in self.around(frames) if loop not in self.all or not self.has_updates}
        if self.has_updates and not new:
            return False
        self.all = {**(self.all if self.has_updates else {}), **new}
        self.has_updates, self.has_weights = True, has_weights
        self.store()
        return True

    def note_save(self, frames: list[FrameType]) -> bool:
        """Likewise."""
        if self.were_known or self.has_updates:
            return False
        known = len(self.all)
        for loop in (around := self.around(frames)):
            self.all.setdefault(loop, Counts(around[0])).saves += 1
        if len(self.all) > known or self.best_step_loops() != self.step_loops:
            self.store()
        return len(self.all) > known

    def note_iteration(self, loop: Loop, saves: int) -> None:
        if self.were_known or self.has_updates:
            return
        self.all[loop].quiet += self.saves_at.get(loop) == saves
        self.saves_at[loop] = saves
        if self.best_step_loops() != self.step_loops:
            self.store()

    def store(self) -> None:
        self.step_loops = self.best_step_loops()
        self.index()
        publish(self.file, pickle.dumps((self.all, self.has_updates, self.has_weights, self.saves_first)))

    def variables(self) -> LoopVariables:
        """Of all loops together. Only the job's own count for what is assigned."""
        together = LoopVariables(set(), set(), set())
        for loop in self.all:
            found = source.variables_of(loop)
            together.assigned.update(found.assigned if source.is_own(loop.file) else ())
            together.targets.update(found.targets)
            together.iterables.update(found.iterables)
        return together
