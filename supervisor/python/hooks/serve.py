"""A warm interpreter. It stops amid Python's start, and each of its forks goes on from there to run the job.

supervisor/python/interpreters.cc writes its plan, and reads the lines of its answer.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import signal
import socket
import sys

from derail_become import LIBC, become, find_heaps
from derail_hide import HiddenModules
from derail_preload import Preloader

PR_SET_CHILD_SUBREAPER = 36


def preload(folder: str) -> tuple[list[str], HiddenModules]:
    """Returns the answer, and what a fork has to hide."""
    with open(f"{folder}/plan", "rb") as file:
        steps = [(chr(field[0]), field[1:]) for field in file.read().split(b"\0")[:-1]]

    def all_of(wanted: str) -> list[str]:
        return [os.fsdecode(text) for letter, text in steps if letter == wanted]

    if hidden := sys.modules.keys() & all_of("o"):
        return [f"fail the job has a module of its own named {min(hidden)}"], HiddenModules([])
    with open(f"{folder}/changing", "rb") as file:
        changing = [os.fsdecode(path) for path in file.read().split(b"\0")[:-1]]
    preloader = Preloader(
        all_of("p"), changing, {*all_of("o"), *all_of("b")}, set(map(os.fsencode, all_of("v")))
    )
    count = len(sys.modules)
    preloader.run(steps)
    # The listings of the job's folders are another run's.
    for entry in list(sys.path_importer_cache):
        if (os.path.abspath(entry) + "/").startswith(preloader.places):
            del sys.path_importer_cache[entry]
    unfit = [f"unfit {name} {reason}" for name, reason in preloader.unfit.items()]
    return unfit or [f"ready {len(sys.modules) - count}"], HiddenModules(preloader.brought_in)


def listen(path: str) -> socket.socket:
    """The path may be too long for an address."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    listener.listen()
    os.close(folder)
    return listener


def withdraw_from_openmp() -> None:
    """LLVM's OpenMP makes this file within `fork`, before derail watches, so a kill would leave it."""
    name = "/dev/shm/__KMP_REGISTERED_LIB_{}_" + str(os.getuid())
    if os.path.exists(name.format(os.getppid())):
        with contextlib.suppress(OSError):
            os.unlink(name.format(os.getpid()))


def serve(listener: socket.socket, variables_at_start: dict[bytes, bytes]) -> None:
    """Returns in each fork."""
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A job may signal its parent. And a dead process must not linger, or a stale lock would look alive.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    sys.stdout.flush()
    sys.stderr.flush()
    gc.collect()
    gc.freeze()  # A collection would touch, and so copy, every page.
    find_heaps()
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            withdraw_from_openmp()
            listener.close()
            signal.signal(signal.SIGCHLD, on_child or signal.SIG_DFL)
            return become(connection, variables_at_start)
        connection.close()


def start_state_hook() -> bool:
    """The process that this fork stands for had it first on its path."""
    folder = os.environ["PYTHONPATH"].partition(":")[0]
    sys.path.insert(0, folder)
    hook = __import__("derail_state")
    sys.path.remove(folder)
    return bool(hook.run(folder))


def run(folder: str) -> None:
    try:
        with open("/proc/self/environ", "rb") as file:
            variables = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0")[:-1])
        answers, name = os.environ["DERAIL_INTERPRETER"].split()
        os.set_inheritable(int(answers), False)
        lines, preloaded = preload(folder)
        listener = listen(f"{folder}/{name}") if lines[0].startswith("ready") else None
        os.write(int(answers), "\n".join([*lines, "\0"]).encode(errors="replace"))
        os.close(int(answers))
        if listener is not None:
            serve(listener, variables)
            # A hook that follows the job would not notice a module that comes out of hiding.
            if "DERAIL_STATE" not in os.environ or not start_state_hook():
                preloaded.hide()
            return
        atexit._run_exitfuncs()
    except BaseException as error:
        os.write(2, f"derail: {error!r}\n".encode(errors="replace"))
    os._exit(127)  # To return would run the job.
