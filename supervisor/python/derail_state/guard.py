"""Keeps the watcher's errors from the job, and the watcher out of its own way."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any


def pass_on_the_jobs_error(error: Exception) -> None:
    """A signal handler of the job's may run, and raise, at any line of the watcher."""
    handlers = set()
    for number in signal.valid_signals():
        handler = signal.getsignal(number)
        handler = getattr(handler, "func", handler)  # Of a partial.
        handlers.add(getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None))
    trace = error.__traceback__
    while trace is not None:
        if trace.tb_frame.f_code in handlers:
            raise error
        trace = trace.tb_next


class Guard:
    def __init__(self, on_failure: Callable[[Exception], None]) -> None:
        self.on_failure = on_failure
        self.lock = threading.Lock()
        self.holder = 0  # The thread that has the lock.
        self.has_failed = False
        self.pid = 0  # Of the process that trains, once it has begun to. Its forks are a loader's workers.
        self.began = time.monotonic()
        self.seconds_spent = 0.0

    def __call__(self, action: Callable[..., None]) -> Callable[..., None]:
        def guarded(*arguments: Any) -> None:
            is_main = threading.current_thread() is threading.main_thread()
            if self.has_failed or self.pid not in (0, os.getpid()) or self.holder == threading.get_ident():
                return
            # The training thread waits for its turn. One that only writes a file need not be heard.
            if not self.lock.acquire(blocking=is_main):
                return
            self.holder, began = threading.get_ident(), time.monotonic()
            try:
                action(*arguments)
            except Exception as error:
                pass_on_the_jobs_error(error)
                self.has_failed = True
                with contextlib.suppress(Exception):
                    self.on_failure(error)
            finally:
                self.holder = 0
                self.seconds_spent += time.monotonic() - began
                self.lock.release()

        return guarded

    def seconds_passed(self) -> float:
        return time.monotonic() - self.began
