"""The most scratch space and memory that derail takes while a block runs."""

import contextlib
import shutil
import tempfile
import threading
from pathlib import Path

from measure import DERAIL


def own_memory():
    """Of derail's own processes together, in bytes. A page that they share counts once."""
    kibibytes = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if (process / "exe").readlink().parent == DERAIL.parent:
                kibibytes += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
    return kibibytes << 10


@contextlib.contextmanager
def footprint():
    """It goes by the whole disk, so nothing else may write to that meanwhile."""
    most, is_over = {"scratch": 0, "memory": 0}, threading.Event()
    before = shutil.disk_usage(tempfile.gettempdir()).used

    def sample():
        while not is_over.wait(0.25):
            most["scratch"] = max(most["scratch"], shutil.disk_usage(tempfile.gettempdir()).used - before)
            most["memory"] = max(most["memory"], own_memory())

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield most
    finally:
        is_over.set()
        sampler.join()
