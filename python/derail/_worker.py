"""What a training process tells derail. Outside derail every call does nothing, and nothing is loaded."""

import contextlib
import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import Any, SupportsFloat, SupportsIndex

_LIBRARY = "libderail_worker.so"


class Error(RuntimeError):
    """derail could not do what was asked."""


class Interrupted(Error):
    """Raised from a point by the `interrupt` fault."""


class PeerLost(Error):
    """A task that the barrier waits for has ended."""


class BarrierTimeout(Error):
    """Some tasks did not come to the barrier in time."""


_FAILURES: dict[int, type[Exception]] = {2: Interrupted, 3: PeerLost, 4: BarrierTimeout, 5: MemoryError}
_buffers: dict[str, memoryview] = {}  # Those that the library holds.


def is_supervised() -> bool:
    return bool(os.environ.get("DERAIL_SOCKET"))


@functools.cache
def _library() -> ctypes.CDLL:
    # In a checkout it lies beside the programs, whose folder derail adds to a task's PATH.
    for folder in (Path(__file__).parent, *map(Path, reversed(os.get_exec_path()))):
        if (folder / _LIBRARY).exists():
            library = ctypes.CDLL(str(folder / _LIBRARY))
            library.derail_last_error.restype = ctypes.c_char_p
            return library
    raise Error(f"cannot find {_LIBRARY}; install derail with pip")


def _call(name: str, *arguments: object) -> None:
    if is_supervised() and (status := getattr(_library(), f"derail_{name}")(*arguments)):
        raise _FAILURES.get(status, Error)(_library().derail_last_error().decode(errors="replace"))


def _identity() -> list[int]:
    fields = [ctypes.c_int(0), ctypes.c_int(1), ctypes.c_int(0)]
    _call("identify", *map(ctypes.byref, fields))
    return [field.value for field in fields]


def rank() -> int:
    """The one that a launcher within the task has given the process, or else the task's."""
    return _identity()[0]


def world_size() -> int:
    return _identity()[1]


def attempt() -> int:
    """How often derail has started the task again."""
    return _identity()[2]


def report(name: str, value: SupportsFloat) -> None:
    """Adds a value to those of the next step."""
    if is_supervised():
        _call("report", name.encode(), ctypes.c_double(float(value)))


def step(finished: SupportsIndex, /, **values: SupportsFloat) -> None:
    """After a step, with values to compare: `step(7, loss=loss)`. A fault that is due fires in here."""
    for name, value in values.items():
        report(name, value)
    _call("step", ctypes.c_int64(finished.__index__()))


def epoch(beginning: SupportsIndex) -> None:
    _call("epoch", ctypes.c_int64(beginning.__index__()))


def saved(step: SupportsIndex) -> None:
    """The checkpoint of this step is complete and durable."""
    _call("saved", ctypes.c_int64(step.__index__()))


def resumed(step: SupportsIndex) -> None:
    _call("resumed", ctypes.c_int64(step.__index__()))


def state(name: str, value: Any) -> None:
    """Offers an object that the job changes in place as a part of its state, under that name."""
    if (walk := sys.modules.get("derail_state.walk")) is not None:
        walk.offered[name] = value
    elif "DERAIL_STATE" in os.environ:
        # The state watcher could not enter this Python, and the library takes only bytes.
        with contextlib.suppress(TypeError):
            view = _buffers[name] = memoryview(value).cast("B")
            _call(
                "state",
                name.encode(),
                (ctypes.c_char * len(view)).from_buffer(view),
                ctypes.c_size_t(len(view)),
            )


def point(name: str, buffer: Any = None) -> None:
    """A named point. `buffer` is a contiguous array of float32 that `nan` and `bit-flip` may change."""
    if buffer is None or not is_supervised():
        return _call("point", name.encode())
    view = memoryview(buffer)
    if view.format.lstrip("<=@") != "f" or view.readonly or not view.c_contiguous:
        raise TypeError("a buffer has to be a writable, contiguous array of float32")
    count = view.nbytes // view.itemsize
    _call("offer", name.encode(), (ctypes.c_float * count).from_buffer(view), ctypes.c_size_t(count))


def barrier(timeout: float | None = None) -> None:
    """Waits for all ranks, for at most `timeout` seconds."""
    ranks = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("WORLD_SIZE")
    if is_supervised() and ranks and int(ranks) != world_size():
        raise Error("the barrier cannot hold these ranks: one used derail before its launcher had set it up")
    _call("barrier", ctypes.c_double(-1 if timeout is None else timeout))
