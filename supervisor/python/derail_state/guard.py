"""Keeps the watcher's errors from the job, and the watcher out of its own way."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any


def is_from_a_signal_handler(error: Exception) -> bool:
    """Such a handler of the job's may run, and raise, at any line of the watcher."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code not in handlers:
        trace = trace.tb_next
    return trace is not None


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
                if is_from_a_signal_handler(error):
                    raise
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
