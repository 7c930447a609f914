"""What supervision costs a DDP loop. The jobs run side by side in short turns, so that drift cancels."""

import json
import os
import statistics
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from measure import DERAIL, JOBS, PRIVATE, TORCH, in_turns, judge

TURNS, SAVE_EVERY = 30, 5
TWO_RANKS = (
    'export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500; RANK=1 "$@" & RANK=0 "$@" && wait $!'
)
# A file trigger makes derail watch the job's files, although this one never fires.
NEVER = {"do": "kill", "target": "all", "when": {"file": {"op": "remove", "path": "never"}}}
FAULTS = {"alone": None, "supervised": [], "with files watched": [NEVER]}
TARGETS = {"supervised": 1.02, "with files watched": 1.05}


@contextmanager
def started(faults):
    """Gives a function that has the job take one turn, and returns its seconds."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as pipes:
        for name in ("go", "done"):
            os.mkfifo(Path(pipes, name))
        loop = [str(TORCH / "python3"), str(JOBS / "ddp_loop.py"), pipes]
        roles = {"worker": {"count": 2, "command": loop}}
        scenario = {"roles": roles, "checkpoints": "ckpt", "network": "private", "faults": faults}
        Path(folder, "loop.json").write_text(json.dumps(scenario))
        alone = [*PRIVATE, "sh", "-c", TWO_RANKS, "-", *loop]
        command = alone if faults is None else [DERAIL, "run", "loop.json"]
        with (
            subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL),
            open(Path(pipes, "go"), "wb", buffering=0) as go,
            open(Path(pipes, "done")) as done,
        ):

            def take_turn(saves):
                go.write(b"ss" if saves else b"..")
                return float(done.readline())

            take_turn(saves=True)
            yield take_turn


def one_start():
    """For each job, the time of all its turns over that of the job alone."""
    with ExitStack() as stack:
        jobs = {name: stack.enter_context(started(faults)) for name, faults in FAULTS.items()}
        times = {name: [] for name in jobs}
        for turn in range(TURNS):
            for name in [*jobs, *jobs][turn % len(jobs) :][: len(jobs)]:
                times[name].append(jobs[name](saves=turn % SAVE_EVERY == 0))
    return {name: sum(each) / sum(times["alone"]) for name, each in times.items()}


def training():
    starts = in_turns(8, {"": one_start})[""]
    print(f"A two-rank DDP loop, against the same alone: {len(starts)} starts of {TURNS} pairs")
    for name, bound in TARGETS.items():
        ratios = [start[name] for start in starts]
        error = statistics.stdev(ratios) / len(ratios) ** 0.5
        print(f"  {name:28}{statistics.mean(ratios):.3f}, with a standard error of {error:.3f}")
        judge(name, statistics.mean(ratios), at_most=bound)


ALL = (training,)
