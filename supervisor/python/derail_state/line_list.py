"""Lists the lines of the job's own code that run again and again while it trains, for faults to be aimed at.

Those are the lines that run both before and after some change to the checkpoints.
"""

from __future__ import annotations

import atexit
import json
import os
import threading
import time
from types import CodeType, FrameType

from . import records, source
from .lines import LineEvents
from .plan import Plan, own_rank
from .statements import statements_in

MOST_LINES = 2000
MOST_VALUES = 200  # Of one frame, in which locks are looked for.
SECONDS_BETWEEN_LOOKS = 0.001
LOCK, REENTRANT_LOCK = type(threading.Lock()), type(threading.RLock())


def is_held(value: object) -> bool:
    lock = value._lock if type(value) is threading.Condition else value  # type: ignore[attr-defined]
    if type(lock) is REENTRANT_LOCK:
        return bool(lock._is_owned())  # type: ignore[attr-defined]
    return type(lock) is LOCK and lock.locked()


def holds_a_lock(frame: FrameType) -> bool:
    """One that a variable of the job's own names, or an attribute of an object of one of its classes."""
    for one in source.stack_of(frame):
        if source.is_own(one.f_code.co_filename):
            values = [*one.f_locals.values(), *one.f_globals.values()][:MOST_VALUES]
            owners = [
                value for value in values if source.is_own(source.file_of_module(type(value).__module__))
            ]
            for owner in (owner for owner in owners if type(owner).__dictoffset__):
                values.extend(object.__getattribute__(owner, "__dict__").values())
            if any(map(is_held, values)):
                return True
    return False


class Line:
    def __init__(self, saves: int) -> None:
        self.count = 0
        self.saves_at_first = self.saves_at_last = saves
        self.locked_at: list[int] = []


class LineList:
    def __init__(self, plan: Plan, lines: LineEvents) -> None:
        self.plan, self.events = plan, lines
        self.pid, self.rank = os.getpid(), 0
        self.lines: dict[tuple[CodeType, int], Line] = {}
        self.saves = 0
        self.looked_at = 0.0

    def start(self) -> None:
        self.events.listen(lambda code: source.is_own(code.co_filename), self.on_line)
        self.events.start([])
        atexit.register(self.publish)

    def on_line(self, frame: FrameType, number: int) -> bool:
        if not source.is_own(frame.f_code.co_filename):
            return False
        if threading.current_thread() is not threading.main_thread() or os.getpid() != self.pid:
            return True
        line = self.lines.get((frame.f_code, number))
        is_sampled = line is None or line.count & (line.count + 1) == 0  # The first, second, fourth, ...
        if is_sampled or time.monotonic() > self.looked_at + SECONDS_BETWEEN_LOOKS:
            self.count_saves()
        if line is None:
            line = self.lines[frame.f_code, number] = Line(self.saves)
        line.count += 1
        line.saves_at_last = self.saves
        if is_sampled and line.count > 1 and holds_a_lock(frame):
            line.locked_at.append(line.count)
        return True

    def count_saves(self) -> None:
        """A job may end without running its exit handlers."""
        before, self.saves = self.saves, os.stat(f"{self.plan.folder}/saves").st_size
        if self.saves > before:
            self.rank = own_rank()
            self.publish()
        self.looked_at = time.monotonic()

    def publish(self) -> None:
        rows: dict[str, dict[str, object]] = {}
        for (code, number), line in self.lines.items():
            statements = statements_in(code.co_filename)
            if line.saves_at_last > line.saves_at_first and number not in statements.unsafe:
                middle = line.count // 2 + 1
                nth = min(line.locked_at or [middle], key=lambda count: abs(count - middle))  # noqa: B023
                place = self.plan.place_of(code, number)
                row = {"place": place, "nth": nth, "holds_a_lock": bool(line.locked_at)}
                rows.setdefault(place, {**row, "may_raise": number in statements.fallible})
        who = {"task": self.plan.task, "number": self.plan.attempt}
        event = {"event": "lines-run", "time": 0, "who": who, "rank": self.rank}
        if rows and os.getpid() == self.pid:
            text = json.dumps({**event, "lines": list(rows.values())[:MOST_LINES]})
            records.publish(f"{self.plan.folder}/lines.{self.pid}.result", text.encode())
