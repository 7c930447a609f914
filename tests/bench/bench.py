"""Measures derail beside its peers, in turns. Usage: bench.py BUILD_FOLDER PYTHON_WITH_TORCH [NAME]..."""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD, TORCH_PYTHON = Path(sys.argv[1]), sys.argv[2]

SLEEPER = """
import os, threading, torch
def wait(): threading.Event().wait()
for _ in range(9 - len(os.listdir("/proc/self/task"))): threading.Thread(target=wait, daemon=True).start()
print("ready", os.getpid(), os.environ.get("DERAIL_DESK"), flush=True)
wait()
"""


def output_of(*command):
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout


def report(work, unit, ours, peer, theirs):
    def figure(times):
        return f"{statistics.median(times):.0f} {unit} ({min(times):.0f} to {max(times):.0f})"

    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"{work}: derail {figure(ours)}, {peer} {figure(theirs)}, ratio {ratio:.1f}")


def timed(call):
    start = time.perf_counter()
    result = call()
    return (time.perf_counter() - start) * 1000, result


def ask_for_stacks(desk):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(desk)
        connection.sendall(b'{"order": "stacks"}\n')
        return connection.makefile().readline()


def stacks():
    """A process has one tracer, so each tool gets its own."""
    alone = [TORCH_PYTHON, "-c", SLEEPER]
    commands = [BUILD / "bin/derail", "launch", "--", *alone], alone
    jobs = [subprocess.Popen(command, text=True, stdout=subprocess.PIPE) for command in commands]
    try:
        (_, desk), (pid, _) = (next(x for x in job.stdout if "ready" in x).split()[-2:] for job in jobs)
        spy = [Path(sys.executable).with_name("py-spy"), "dump", "--native", "--json", "--pid", pid]
        ours, theirs = [], []
        for _ in range(9):
            ours.append(timed(lambda: ask_for_stacks(desk)))
            theirs.append(timed(lambda: output_of(*spy)))
    finally:
        for job in jobs:
            job.terminate()
            job.communicate()
    report("Stacks", "ms", [each[0] for each in ours], "py-spy", [each[0] for each in theirs])
    threads = json.loads(json.loads(ours[-1][1])["answer"])["tasks"][0]["processes"][0]["threads"]
    frames = [sum(len(thread["frames"]) for thread in each) for each in (threads, json.loads(theirs[-1][1]))]
    print(f"  {len(threads)} threads; derail has {frames[0]} frames, py-spy {frames[1]}")


def pool_call():
    def median_of(*command):
        return int(output_of(*command).split("median ")[1].split()[0]) / 1000

    ours, theirs = [], []
    for _ in range(3):
        ours.append(median_of(BUILD / "tests/bin/pool_call"))
        theirs.append(median_of(sys.executable, HERE / "tensorflow_pool.py"))
    report("Pool call", "us", ours, "TensorFlow", theirs)


def watched_step():
    """A file trigger makes derail watch the job's files, although this one never fires."""

    def step_time(faults):
        role = {"count": 2, "command": [os.path.abspath(TORCH_PYTHON), str(HERE / "ddp_loop.py")]}
        scenario = {"roles": {"worker": role}, "checkpoints": "ckpt", "network": "private", "faults": faults}
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "loop.json")).write_text(json.dumps(scenario))
            command = [BUILD / "bin/derail", "run", "--out", Path(folder, "out"), file]
            text = subprocess.run(command, check=False, text=True, capture_output=True).stdout
        return float(text.split("]: mean ")[1].split()[0])

    ours, theirs = [], []
    for _ in range(7):
        ours.append(
            step_time([{"do": "kill", "target": "all", "when": {"file": {"op": "remove", "path": "never"}}}])
        )
        theirs.append(step_time([]))
    report("DDP step with files watched", "us", ours, "unwatched", theirs)


def large_checkpoint():
    job = (
        "mkdir -p ckpt; [ -e ckpt/a ] || { echo step 1; dd if=/dev/urandom of=ckpt/tmp "
        "iflag=fullblock bs=16M count=128; mv ckpt/tmp ckpt/a; }; echo step 2; stat -c %s ckpt/a >final"
    )
    flags = [
        "--checkpoints",
        "ckpt",
        "--compare",
        "final",
        "--progress",
        r"step (?P<step>\d+)",
        "--budget",
        "2m",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [(BUILD / "bin/derail").resolve(), "explore", *flags, "--", "sh", "-c", job]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
    print(f"2 GiB checkpoint: status {status}, and the largest process took {usage.ru_maxrss >> 10} MiB")


os.environ["OMP_NUM_THREADS"] = "1"
for benchmark in (stacks, pool_call, watched_step, large_checkpoint):
    if benchmark.__name__ in sys.argv[3:] or not sys.argv[3:]:
        benchmark()
