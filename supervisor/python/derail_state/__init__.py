"""The state watcher, which derail runs inside a job's Python processes. docs/state.md describes the method.

Invariants: it imports no framework, draws no random number, and changes nothing unless its plan says to put
values back. An error in it ends the watching and never reaches the job. It supports Python 3.9.

The same hook serves faults that are aimed at lines of the job, in fault_points.py and line_list.py,
and the digests in memory.py.
"""

import contextlib
import os
import sys

from .lines import LineEvents
from .plan import VARIABLE, Plan


def compile_once() -> None:
    """Containers often turn the writing of bytecode off, and each trial would then compile this package."""
    package = sys.modules[__name__].__spec__
    if package is None or package.cached is None or sys.pycache_prefix or os.path.exists(package.cached):
        return
    import compileall

    compileall.compile_dir(os.path.dirname(__file__), quiet=2)


def run(_folder: str) -> bool:
    """True if it follows the job's lines or imports.

    A warm interpreter has no plan. Its forks call this again.
    """
    if not (folder := os.environ.get(VARIABLE)):
        return False
    compile_once()
    plan, lines = Plan(folder), LineEvents()
    # Each is imported only if it is needed, since every Python of the job pays for that.
    if plan.records or plan.reports_steps:
        from .watcher import Watcher

        Watcher(plan, lines).start()
    if plan.lists_lines:
        from .line_list import LineList

        LineList(plan, lines).start()
    if plan.fault_lines or any(plan.exceptions):
        from .fault_points import FaultPoints

        FaultPoints(plan, lines).start()
    if plan.memory_folder:
        with contextlib.suppress(ImportError, OSError):  # As in a helper that runs as another user.
            from .memory import MemoryDigests

            MemoryDigests(plan).start()
    return any([plan.records, plan.reports_steps, plan.lists_lines, plan.fault_lines, *plan.exceptions])
