"""The state watcher, which derail runs inside a job's Python processes. docs/state.md describes the method.

Invariants: it imports no framework, draws no random number, and changes nothing unless its plan says to put
values back. An error in it ends the watching and never reaches the job. It supports Python 3.9.
"""

import os

from .plan import VARIABLE, Plan
from .watcher import Watcher


def run(_folder: str) -> None:
    """A warm interpreter has no plan. Its forks call this again."""
    if folder := os.environ.get(VARIABLE):
        Watcher(Plan(folder)).start()
