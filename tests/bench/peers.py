"""derail's parts, each beside the tools that do the same."""

import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import (
    DERAIL,
    JOBS,
    MPIRUN,
    PEERS,
    PRIVATE,
    PROGRAMS,
    TORCH,
    compare,
    figure_in,
    in_turns,
    judge,
    reported,
    run,
    timed,
)

TORCHRUN = [*PRIVATE, TORCH / "torchrun", "--master-addr=127.0.0.1", "--no-python"]
TENSORFLOW = [*PRIVATE, sys.executable, JOBS / "tensorflow_runner.py"]
SLEEPER = """
import os, threading, torch
def wait(): threading.Event().wait()
for _ in range(9 - len(os.listdir("/proc/self/task"))): threading.Thread(target=wait, daemon=True).start()
print("ready", os.getpid(), os.environ.get("DERAIL_SUPERVISOR"), flush=True)
wait()
"""


def start():
    def median_time(*command):
        words = [shutil.which(command[0]), *map(str, command[1:])]
        quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]

        def once():
            assert os.waitpid(os.posix_spawn(words[0], words, os.environ, file_actions=quiet), 0)[1] == 0

        return statistics.median(timed(once) for _ in range(21))

    contestants = {
        "derail": partial(median_time, DERAIL, "launch", "-n", 4, "--", "true"),
        "mpirun": partial(median_time, *MPIRUN, "-n", 4, "true"),
        "TensorFlow": partial(reported, *TENSORFLOW, "Benchmark.test_start"),
        "torchrun": partial(timed, partial(run, *TORCHRUN, "--nproc-per-node=4", "true")),
    }
    compare("Start 4 tasks that do nothing, to exit", in_turns(5, contestants), "mpirun", at_least=4)


def restart():
    contestants = {
        "derail": partial(
            reported, DERAIL, "launch", "--restart=group", "--", PROGRAMS / "relay", statuses=(1,)
        ),
        "torchrun": partial(reported, *TORCHRUN, "--max-restarts=1", PROGRAMS / "relay"),
    }
    compare(
        "SIGKILL of a task to its replacement running", in_turns(9, contestants), "torchrun", at_least=100
    )


def pool_call():
    contestants = {
        "derail": partial(reported, PROGRAMS / "pool_call"),
        "TensorFlow": partial(reported, *TENSORFLOW, "Benchmark.test_pool_call"),
    }
    compare("One call on a warm pool of 4", in_turns(3, contestants), "TensorFlow", at_least=30)


def collective(kind, processes, repeats, peers):
    commands = {
        "derail": [DERAIL, "launch", "-n", processes, "--", PROGRAMS / "meet", kind, repeats],
        "Open MPI": [*PRIVATE, *MPIRUN, "-n", processes, PROGRAMS / "meet_mpi", kind, repeats],
        "pthread": [PROGRAMS / "meet", "pthread", min(repeats, 5000), processes],
    }
    return in_turns(7, {name: partial(reported, *commands[name]) for name in ("derail", *peers)})


def barrier():
    compare(
        "Barrier, 2 processes",
        collective("barrier", 2, 50000, ["Open MPI", "pthread"]),
        "Open MPI",
        at_least=1,
    )
    for processes in (8, 64):
        times = collective("barrier", processes, 12800 // processes, ["pthread"])
        compare(f"Barrier, {processes} processes", times, "pthread", at_least=1)


def all_reduce():
    times = collective("all-reduce", 2, 50, ["Open MPI"])
    compare("All-reduce of 4 MiB of floats, 2 processes", times, "Open MPI", at_least=1.5)


def ask_for_stacks(supervisor):
    """Sends requests::Stacks as a frame, and reads the answer's."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(supervisor))
        connection.sendall((5).to_bytes(4, sys.byteorder) + b"\x92\x00\x92\x00\x90")
        stream = connection.makefile("rb")
        answer = stream.read(int.from_bytes(stream.read(4), sys.byteorder))
        assert answer.startswith(b"\x92\x00"), answer


def stacks():
    """A process has one tracer, so each tool gets its own."""
    alone = [TORCH / "python3", "-c", SLEEPER]
    commands = [DERAIL, "launch", "--", *alone], alone
    jobs = [subprocess.Popen(command, text=True, stdout=subprocess.PIPE) for command in commands]
    try:
        (_, supervisor), (pid, _) = (next(x for x in job.stdout if "ready" in x).split()[-2:] for job in jobs)
        ours = partial(ask_for_stacks, supervisor)
        theirs = partial(run, PEERS / "py-spy", "dump", "--native", "--json", "--pid", pid)
        # The least that any reader of source lines pays, if it uses libdw.
        one_line = partial(run, "eu-addr2line", "--exe", alone[0], "_PyEval_EvalFrameDefault")
        calls = {"derail": ours, "py-spy": theirs, "libdw, one address": one_line}
        times = in_turns(15, {name: partial(timed, call) for name, call in calls.items()})
        control = Path(supervisor).with_name("control")
        answer = run(DERAIL, "ctl", "--socket", control, "stacks", "--json")
        threads = json.loads(answer)["tasks"][0]["processes"][0]["threads"]
        frames = [sum(len(thread["frames"]) for thread in each) for each in (threads, json.loads(theirs()))]
    finally:
        for job in jobs:
            job.terminate()
            job.communicate()
    compare(
        f"Native and Python stacks of a {len(threads)}-thread PyTorch process", times, "py-spy", at_least=2
    )
    judge("frames, against py-spy's", frames[0], at_least=frames[1])


def save():
    contestants = {
        "derail": partial(reported, PROGRAMS / "save", "derail", 1024),
        "write + fsync": partial(reported, PROGRAMS / "save", "plain", 1024),
    }
    times = in_turns(21, contestants)  # The kernel's share varies severalfold from run to run.
    libraries = ("safetensors", "torch", "dcp")
    times |= in_turns(
        3, {name: partial(reported, TORCH / "python3", JOBS / "torch_save.py", name) for name in libraries}
    )
    compare("Durable save of 1 GiB", times, "write + fsync", at_least=round(1 / 1.05, 3))
    outputs = in_turns(5, {"": partial(run, PROGRAMS / "save", "background", 1024)})[""]
    for which, prefix in (("the first", "first-"), ("a later", "")):
        times = {name: [figure_in(text, prefix + name) for text in outputs] for name in ("stall", "memcpy")}
        compare(f"Stall of {which} background save of 1 GiB", times, "memcpy", at_least=round(1 / 1.2, 3))


TWO_MODELS = """
import numpy as np, shutil, torch
weights = {f"layer.{index}": torch.from_numpy(np.full(1 << 24, index, "f4")) for index in range(80)}
for name in "ab": torch.save(weights, name + ".pt")
shutil.copy("a.pt", "copy.pt")
"""


def diff():
    """b.pt has the same values as a.pt, and other names for its members."""
    with tempfile.TemporaryDirectory() as folder:
        run(TORCH / "python", "-c", TWO_MODELS, folder=folder)
        os.sync()
        commands = {
            "derail, equal values": [DERAIL, "checkpoint", "diff", "a.pt", "b.pt"],
            "derail, equal bytes": [DERAIL, "checkpoint", "diff", "a.pt", "copy.pt"],
            "cmp": ["cmp", "a.pt", "copy.pt"],
        }
        calls = {name: partial(run, *words, folder=folder) for name, words in commands.items()}
        times = in_turns(5, {name: partial(timed, call) for name, call in calls.items()})
        compare("Compare two PyTorch files of 5 GiB", times, "cmp", at_least=1 / 1.5)
        run("/usr/bin/time", "-o", "memory", "-f", "%M", *commands["derail, equal values"], folder=folder)
        judge("memory in MB", int(Path(folder, "memory").read_text()) / 1000, at_most=100)


ALL = (start, restart, pool_call, barrier, all_reduce, stacks, save, diff)
