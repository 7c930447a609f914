"""derail from Python: the calls that a worker makes, and a way to run and explore jobs."""

from derail._jobs import Derail, Finding, Result
from derail._worker import (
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
    state,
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
    "state",
    "step",
    "world_size",
]

# Tracebacks and pickles then give the names that will keep working.
for _name in __all__:
    globals()[_name].__module__ = __name__
