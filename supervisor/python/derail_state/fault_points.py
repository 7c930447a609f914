"""Lets faults fire at lines of the job's own code, and raises the exceptions of `raise` there."""

from __future__ import annotations

import collections
import os
import signal
import threading
from types import CodeType, FrameType

from . import source, supervisor
from .exceptions import make_exception
from .lines import LineEvents
from .plan import Plan
from .statements import statements_in

NEXT_LINE_SIGNAL = 45  # As in core/protocol.h.


class FaultPoints:
    def __init__(self, plan: Plan, lines: LineEvents) -> None:
        self.plan, self.lines = plan, lines
        self.pid = os.getpid()  # Its forks are a loader's workers.
        self.wanted: dict[str, set[int]] = collections.defaultdict(set)  # Which times, by place.
        for place, nth in plan.fault_lines:
            self.wanted[place].add(nth)
        self.counts: collections.Counter[str] = collections.Counter()
        self.has_a_line: dict[CodeType, bool] = {}
        self.is_armed = False

    def start(self) -> None:
        self.lines.listen(self.is_wanted, self.on_line)
        if any(self.plan.exceptions):
            signal.signal(NEXT_LINE_SIGNAL, self.on_signal)
            signal.siginterrupt(NEXT_LINE_SIGNAL, False)
        if self.wanted:
            self.lines.start([])

    def on_signal(self, _number: int, frame: FrameType | None) -> None:
        self.is_armed, self.pid = True, os.getpid()
        self.lines.start(source.stack_of(frame))

    def is_wanted(self, code: CodeType) -> bool:
        if not source.is_own(code.co_filename):
            return False
        if code not in self.has_a_line:
            places = {self.plan.place_of(code, line) for line in source.lines_in(code)}
            self.has_a_line[code] = not places.isdisjoint(self.wanted)
        return self.is_armed or self.has_a_line[code]

    def on_line(self, frame: FrameType, line: int) -> bool:
        code = frame.f_code
        place = self.plan.place_of(code, line)
        if not (self.is_armed and source.is_own(code.co_filename)) and place not in self.wanted:
            return False
        if threading.current_thread() is not threading.main_thread() or os.getpid() != self.pid:
            return True
        self.counts[place] += 1
        is_due = self.counts[place] in self.wanted.get(place, ())
        if is_due or (self.is_armed and line not in statements_in(code.co_filename).unsafe):
            self.is_armed = False
            self.tell(place, self.counts[place] if is_due else 0)
        return True

    def tell(self, place: str, nth: int) -> None:
        """A handler of the job's may run and raise meanwhile, so no connection is used twice."""
        with supervisor.connect() as connection:
            fault = supervisor.ask(connection, self.plan, supervisor.SOURCE_LINE, nth, place) - 1
            if fault < 0:
                return
            try:
                error = make_exception(self.plan.exceptions[fault])
            except Exception as failure:
                supervisor.ask(connection, self.plan, supervisor.CANNOT_RAISE, fault, f"{failure!r:.200}")
                return
        raise error
