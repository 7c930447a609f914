"""The state watcher, which derail runs inside a job's Python processes. docs/state.md describes the method.

Invariants: it imports no framework, draws no random number, and changes nothing unless its plan says to put
values back. An error in it ends the watching and never reaches the job. It supports Python 3.9.

The same hook serves faults that are aimed at lines of the job, in fault_points.py and line_list.py.
"""

import os

from .lines import LineEvents
from .plan import VARIABLE, Plan


def run(_folder: str) -> None:
    """A warm interpreter has no plan. Its forks call this again."""
    if not (folder := os.environ.get(VARIABLE)):
        return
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
