"""Calls back before lines of chosen functions are run."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

TOOL = 4  # Of sys.monitoring. The others are reserved for debuggers, coverage, profilers and optimizers.


class LineEvents:
    """Python has one tracer, so all who want lines share this."""

    def __init__(self) -> None:
        self.listeners: list[tuple[Callable[[CodeType], bool], Callable[[FrameType, int], bool]]] = []
        self.monitoring: Any = getattr(sys, "monitoring", None)
        self.is_started = False

    def listen(
        self, is_wanted: Callable[[CodeType], bool], on_line: Callable[[FrameType, int], bool]
    ) -> None:
        """`on_line` hears of the others' lines too. It returns False if it is done with one."""
        self.listeners.append((is_wanted, on_line))

    def is_wanted(self, code: CodeType) -> bool:
        for is_wanted, _ in self.listeners:  # noqa: SIM110  Before Python 3.12 this runs for every call.
            if is_wanted(code):
                return True
        return False

    def on_line(self, frame: FrameType, line: int) -> bool:
        return sum(on_line(frame, line) for _, on_line in self.listeners) > 0

    def start(self, running: list[FrameType]) -> None:
        """Call it again whenever more functions or lines are wanted."""
        running = [frame for frame in running if self.is_wanted(frame.f_code)]
        if self.monitoring is None:
            if sys.gettrace() not in (None, self.trace_call):
                raise RuntimeError("the job runs under a debugger or another tracer")
            for frame in running:
                frame.f_trace = self.trace_line
            sys.settrace(self.trace_call)
            threading.settrace(self.trace_call)
            return
        events = self.monitoring.events
        if not self.is_started:
            self.is_started = True
            self.monitoring.use_tool_id(TOOL, "derail")
            self.monitoring.register_callback(TOOL, events.PY_START, self.monitor_call)
            self.monitoring.register_callback(TOOL, events.LINE, self.monitor_line)
            self.monitoring.set_events(TOOL, events.PY_START)
        self.monitoring.restart_events()
        for frame in running:
            self.monitor_call(frame.f_code, 0)

    def monitor_call(self, code: CodeType, _offset: int) -> object:
        if self.is_wanted(code):
            self.monitoring.set_local_events(TOOL, code, self.monitoring.events.LINE)
        return self.monitoring.DISABLE

    def monitor_line(self, _code: CodeType, line: int) -> object:
        return None if self.on_line(sys._getframe(1), line) else self.monitoring.DISABLE

    def trace_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        return self.trace_line if self.is_wanted(frame.f_code) else None

    def trace_line(self, frame: FrameType, event: str, _argument: object) -> Any:
        if event == "line":
            self.on_line(frame, frame.f_lineno)
        return self.trace_line


def set_local(frame: FrameType, name: str, value: object) -> None:
    frame.f_locals[name] = value
    if sys.version_info < (3, 13):
        import ctypes

        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
