"""Follows one process from step to step, and decides at which moments its state is looked at.

A boundary is open from the end of one update to the end of the next. Its marks are the tops and bodies of the
training loops, a loader's start, a save, and the update itself. A mark that is visited again replaces the
earlier visit until the work of the step begins, so iterations that a resume skips do not count.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import traceback
from types import CodeType, FrameType
from typing import Any

from . import frameworks, records, results, source
from .changes import Changes
from .guard import Guard
from .held import HeldNumbers
from .lines import LineEvents
from .loops import Loops
from .observer import Observer
from .plan import Plan, own_rank
from .records import DONE, SAVE, UPDATE, Batch, Boundary, Log, Update
from .resume import Resume
from .source import Loop
from .steps import StepReporter
from .walk import Snapshot

# Boundaries after a save are always recorded, and the others while that is cheap.
SHARE_OF_TIME = 0.01
FREE_SECONDS = {False: 0.2, True: 2.0}  # By whether values are kept.
SECONDS_FOR_LINES = 2.0
SECONDS_FOR_SKIPPED_ITERATIONS = 6.0
MOST_BATCHES = 1_000_000
MOST_UNREADABLE = 8


class Watcher:
    def __init__(self, plan: Plan, lines: LineEvents) -> None:
        self.plan = plan
        self.guarded = Guard(self.on_failure)
        self.loops = Loops(plan)
        self.lines = lines
        self.observer = Observer(self.loops)
        self.changes = Changes()
        self.held = HeldNumbers(plan.sought_numbers, plan.tolerance)
        self.reporter = StepReporter(plan)

        self.rank = 0
        self.log: Log | None = None  # Once training has begun.
        self.resume: Resume | None = None
        self.is_resuming = False  # Until its first update is done.

        self.step = 0
        self.is_step_known = False
        self.boundary: Boundary | None = None
        self.is_in_a_body = False  # Since the last step.
        self.is_working = False
        self.entered: set[Loop] = set()  # Those whose top has been passed, and whose body comes next.
        self.saves_seen = 0
        self.step_of_marked_save = -1
        self.batches: list[Batch] = []
        self.published_iterator = 0
        self.noise = results.NoiseSearch()

    def start(self) -> None:
        self.lines.listen(self.is_wanted, self.on_line)
        frameworks.ImportWatch(self)
        sys.addaudithook(self.on_audit_event)
        atexit.register(self.guarded(self.on_exit))
        if self.loops.all:
            self.guarded(self.trace_loops)([])

    def needs_boundaries(self) -> bool:
        """To count steps and to place a resume among them, fingerprints of the weights are enough."""
        return self.plan.records or not (self.loops.has_weights or self.reporter.is_needless())

    def trace_loops(self, running: list[FrameType]) -> None:
        if self.needs_boundaries():
            self.lines.start(running)

    def begin(self) -> Log:
        if self.log is None:
            self.guarded.pid, self.rank = os.getpid(), own_rank()
            self.log = Log(self.plan, self.rank)
            earlier = records.earlier_records(self.plan, self.rank)
            if self.plan.compares_clean_runs:
                self.noise.other = earlier[-1] if earlier else None
            elif self.plan.attempt > 0 or not all(record.is_reference for record in earlier):
                self.resume, self.is_resuming = Resume(self.plan, self.rank, earlier, self.changes), True
            self.is_step_known = self.resume is None and self.loops.were_known
        return self.log

    # What the job does.

    def is_wanted(self, code: CodeType) -> bool:
        return self.loops.has_function(code) or (self.follows_changes() and source.is_own(code.co_filename))

    def on_line(self, frame: FrameType, line: int) -> bool:
        place = frame.f_code.co_filename, line
        top, body = self.loops.tops.get(place), self.loops.bodies.get(place)
        if self.follows_changes():
            self.guarded(self.note_changes)(frame, line)
        # The body of one loop may be the top of the next.
        if body is not None and body != top:
            self.guarded(self.on_body)(frame, body)
        if top is not None:
            self.guarded(self.on_top)(frame, top)
        if body is not None and body == top:
            self.guarded(self.on_body)(frame, body)
        return top is not None or body is not None or self.follows_changes()

    def on_top(self, frame: FrameType, loop: Loop) -> None:
        self.begin()
        self.entered.add(loop)
        if self.is_working and not self.loops.has_updates and loop in self.loops.step_loops:
            self.end_step(frame)
        self.visit(f"top {loop.function}:{loop.top}", frame)

    def on_body(self, frame: FrameType, loop: Loop) -> None:
        if loop not in self.entered and sys.version_info >= (3, 10):  # Before that, `while True` has no top.
            return
        self.begin()
        self.entered.discard(loop)
        self.loops.note_iteration(loop, self.count_saves())
        self.visit(f"body {loop.function}:{loop.top}", frame)
        self.is_in_a_body = self.changes.is_training = True
        self.is_working |= not self.loops.has_updates and loop in self.loops.step_loops

    def on_loader(self, key: str, loader: Any) -> None:
        if self.loops.all:
            self.begin()
            self.visit(f"loader {key}", sys._getframe())
            if self.is_resuming:
                self.observer.name_loader(sys._getframe(), key, loader)

    def on_batch(self, loader: str, iterator: int, samples: tuple[Any, ...]) -> None:
        log = self.begin()
        if len(self.batches) < MOST_BATCHES:
            self.batches.append(Batch(loader, iterator, self.step, samples))
            if not self.is_resuming:
                log.append(self.batches[-1])

    def order_to_put_back(self, loader: str) -> list[Any] | None:
        is_due = self.is_resuming and not self.is_working
        return self.resume.order_to_put_back(loader) if is_due and self.resume is not None else None

    def on_work(self) -> None:
        """A backward pass before the loops or after the update is no part of the next step."""
        self.is_working |= self.is_in_a_body and self.loops.has_updates

    def on_update(self, fingerprints: tuple[bytes, bytes] | None) -> None:
        frames = source.stack_of(sys._getframe())
        if self.loops.note_update(frames, fingerprints is not None):
            self.trace_loops(frames)
        self.begin()
        self.is_step_known |= self.resume is None
        if self.resume is not None and self.is_resuming and fingerprints is not None:
            self.resume.locate_by_weights(*fingerprints)
        self.is_working = False
        self.visit(UPDATE, frames[-1])
        self.is_working = True

    def on_updated(self, fingerprints: tuple[bytes, bytes, bytes, bytes] | None) -> None:
        self.end_step(sys._getframe(), fingerprints)

    def on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.rename":
            self.guarded(self.on_write)(arguments[1])
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not arguments[2] & os.O_APPEND:
            self.guarded(self.on_write)(arguments[0])

    def on_write(self, file: Any) -> None:
        if not isinstance(file, int) and self.plan.is_a_checkpoint(os.fsdecode(file)):
            self.on_save()

    def on_native_write(self) -> None:
        if self.count_saves() > self.saves_seen or not self.plan.checkpoints:
            self.on_save()

    def on_save(self) -> None:
        """Its mark is for a run that ends before its next step."""
        main = threading.main_thread()
        frames = source.stack_of(sys._current_frames().get(main.ident or 0))
        if is_new := self.loops.note_save(frames):
            self.is_working = True
            self.trace_loops(frames)
        if threading.current_thread() is not main or not self.loops.all:
            return
        log = self.begin()
        if self.is_resuming or self.step_of_marked_save == self.step or not self.needs_boundaries():
            return
        is_amid_step = self.is_working and not self.loops.has_updates
        if is_amid_step and self.loops.saves_first is None and self.boundary is not None:
            self.loops.saves_first = self.observer.is_unchanged_since(self.boundary, frames[-1])
            self.loops.store()
        step = self.step + (is_amid_step and not self.loops.saves_first)
        boundary = self.boundary if self.boundary is not None and step == self.step else Boundary(step)
        boundary.follows_a_save, boundary.has_values = True, self.plan.keeps_values
        self.observer.record(boundary, SAVE, frames[-1], log)
        if self.held.sought:
            self.held.note_save(self.observer.snapshot(frames[-1]))
        self.step += is_new  # This run's numbers are provisional, and that save may be of either step.
        self.step_of_marked_save = self.step

    def on_exit(self) -> None:
        if self.log is not None and not self.is_resuming:
            self.batches.append(Batch("", 0, self.step, None))
            self.log.append(self.batches[-1])
            self.publish_result()

    # Boundaries.

    def count_saves(self) -> int:
        """The supervisor adds a byte for each change to the checkpoints, whoever makes it."""
        return os.stat(f"{self.plan.folder}/saves").st_size

    def open_boundary(self) -> Boundary | None:
        saves = self.count_saves()
        follows_a_save, self.saves_seen = saves > self.saves_seen or self.step in self.plan.at_steps, saves
        allowed = FREE_SECONDS[self.plan.keeps_values] + SHARE_OF_TIME * self.guarded.seconds_passed()
        if not self.loops.has_updates and self.loops.saves_first is None:
            allowed += SECONDS_FOR_LINES
        is_due = follows_a_save or self.is_resuming or self.guarded.seconds_spent < allowed
        if self.boundary is None and is_due and self.needs_boundaries():
            self.boundary = Boundary(self.step)
            self.boundary.has_values = self.plan.keeps_values
        if self.boundary is not None:
            self.boundary.follows_a_save |= follows_a_save
        return self.boundary

    def visit(self, mark: str, frame: FrameType) -> None:
        if self.held.needs_start():
            self.held.note_start(self.observer.snapshot(frame))
        boundary = None if self.is_working else self.open_boundary()
        if boundary is None:
            return
        is_slow = self.is_resuming and self.guarded.seconds_spent > SECONDS_FOR_SKIPPED_ITERATIONS
        if is_slow and mark.startswith("top") and mark in boundary.marks:
            boundary.marks[mark] = {}
        else:
            self.look(boundary, mark, frame)

    def look(self, boundary: Boundary, mark: str, frame: FrameType) -> None:
        if self.resume is None or not self.is_resuming:
            return self.observer.record(boundary, mark, frame, self.begin())
        if self.resume.source is not None and mark != DONE:
            self.observer.look(boundary, mark, frame, self.resume.paths)
            self.resume.check_source(boundary)
            self.resume.put_back(self.observer.snapshot(frame), mark)
            self.observer.digests.forget()
        self.observer.look(boundary, mark, frame, self.resume.paths)
        return self.changes.note(boundary.marks[mark])

    def end_step(
        self, frame: FrameType, fingerprints: tuple[bytes, bytes, bytes, bytes] | None = None
    ) -> None:
        log, boundary, resume = self.begin(), self.boundary, self.resume
        if boundary is not None:
            self.look(boundary, DONE, frame)
        self.boundary, self.is_working, self.is_in_a_body = None, False, False
        self.observer.digests.forget()
        has_news = self.step == 0 or any(
            batch.iterator != self.published_iterator for batch in self.batches[-1:]
        )
        if resume is not None and self.is_resuming:
            self.finish_resume(resume, boundary)
        elif boundary is not None and self.loops.has_updates:
            self.noise.note(boundary)
        if fingerprints is not None and self.is_step_known:
            log.append(update := Update(self.step, *fingerprints))
            has_news |= resume is not None and resume.note_update(update)
        if has_news:
            self.publish_result()
        self.step += 1
        if self.is_step_known:
            self.reporter.report(self.step)

    def finish_resume(self, resume: Resume, boundary: Boundary | None) -> None:
        self.is_resuming = False
        if boundary is not None:
            resume.finish(boundary, self.loops.variables())
        self.is_step_known, self.step = resume.step is not None, resume.step or 0
        self.batches = [batch._replace(step=self.step) for batch in self.batches]
        for batch in self.batches:
            self.begin().append(batch)

    def follows_changes(self) -> bool:
        is_before_training = self.log is None or self.is_resuming
        return self.plan.explains and self.plan.attempt > 0 and is_before_training and self.changes.has_room()

    def note_changes(self, frame: FrameType, line: int) -> None:
        """Of the global generators at each line, and of all else at the lines before the loops."""
        if visits := self.changes.count_visit(frame.f_code.co_filename, line):
            has_time = self.guarded.seconds_spent < SECONDS_FOR_LINES
            is_thorough = visits == 1 and has_time and not self.changes.is_training
            snapshot = self.observer.snapshot(frame) if is_thorough else Snapshot([])
            self.changes.note(self.observer.digests_of(snapshot, lambda _: True))
            self.changes.line = source.own_place(frame)

    def publish_result(self) -> None:
        self.published_iterator = self.batches[-1].iterator if self.batches else 0
        result: dict[str, Any] = {"step": 0 if self.is_step_known else None}
        result["parts"] = [{"id": str(place), "name": ""} for place in self.held.found()]
        if self.resume is not None:
            result = self.resume.report(self.batches, self.observer.loader_names)
        unreadable = [f"{name} ({error})" for name, error in self.observer.unreadable.items()]
        self.publish(**result, unreadable=unreadable[:MOST_UNREADABLE], noise=self.noise.causes())

    def on_failure(self, error: Exception) -> None:
        place = traceback.extract_tb(error.__traceback__)[-1]
        self.publish(failure=f"the state watcher stopped at {error!r:.200} in {place.name}")

    def publish(self, **members: Any) -> None:
        results.publish(self.plan, self.rank, is_resume=self.resume is not None, **members)
