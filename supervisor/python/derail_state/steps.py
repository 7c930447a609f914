"""Tells the supervisor of each finished step, and waits until it has fired the faults that are due."""

from __future__ import annotations

import os
import socket
import sys

from . import supervisor
from .plan import Plan

LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_PROCID")


def speaks_for_its_task() -> bool:
    """Of the ranks under one launcher, only the first does."""
    variables = os.environ
    own = variables.get("RANK", variables.get("SLURM_PROCID"))
    if variables.get("DERAIL_WORLD_SIZE", "1") != "1" and own == variables.get("DERAIL_RANK"):
        return True
    multiprocessing = sys.modules.get("multiprocessing")
    is_first_child = multiprocessing is None or multiprocessing.current_process()._identity[:1] in ((), (1,))
    return is_first_child and all(variables.get(name, "0") == "0" for name in LOCAL_RANKS)


class StepReporter:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.socket: socket.socket | None = None

    def is_needless(self) -> bool:
        """A job that has imported derail reports its own steps."""
        return not self.plan.reports_steps or "derail" in sys.modules

    def report(self, step: int) -> None:
        if not self.is_needless():
            self.socket = self.socket or supervisor.connect()
            topic = supervisor.WATCHED_STEP if speaks_for_its_task() else supervisor.WATCHED_RANK_STEP
            supervisor.ask(self.socket, self.plan, topic, step)
