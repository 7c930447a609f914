"""derail from Python: the calls that a worker makes, and a way to run and explore jobs."""

from derail.jobs import Derail, Finding, Result
from derail.worker import (
    BarrierTimeout,
    Error,
    Interrupted,
    PeerLost,
    attempt,
    barrier,
    epoch,
    is_supervised,
    point,
    rank,
    report,
    resumed,
    saved,
    step,
    world_size,
)

__all__ = [
    "BarrierTimeout",
    "Derail",
    "Error",
    "Finding",
    "Interrupted",
    "PeerLost",
    "Result",
    "attempt",
    "barrier",
    "epoch",
    "is_supervised",
    "point",
    "rank",
    "report",
    "resumed",
    "saved",
    "step",
    "world_size",
]
