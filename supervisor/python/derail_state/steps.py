"""Tells the supervisor of each finished step, and waits until it has fired the faults that are due."""

from __future__ import annotations

import os
import socket
import struct
import sys

from .plan import Plan

MESSAGE = struct.Struct("=IIqQ")  # As in core/protocol.h.
VERSION, WATCHED_STEP = 1, 7
LOCAL_RANKS = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID")


def speaks_for_its_task() -> bool:
    """Of the ranks under one launcher, only the first does."""
    variables = os.environ
    if variables.get("DERAIL_WORLD_SIZE", "1") != "1" and variables.get("RANK") == variables.get(
        "DERAIL_RANK"
    ):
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

    def connect(self) -> socket.socket:
        path = os.environ["DERAIL_SOCKET"]
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        connection.settimeout(None)
        folder = os.open(os.path.dirname(path), os.O_PATH)  # The path may be too long for an address.
        try:
            connection.connect(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
        finally:
            os.close(folder)
        return connection

    def report(self, step: int) -> None:
        if self.is_needless() or not speaks_for_its_task():
            return
        self.socket = self.socket or self.connect()
        self.socket.send(
            MESSAGE.pack(VERSION, WATCHED_STEP, step, 1) + f"{self.plan.attempt} {self.plan.task}".encode()
        )
        self.socket.recv(MESSAGE.size)
