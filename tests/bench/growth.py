"""Each kind of work at its usual size and at ten times that."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from measure import DERAIL, JOBS, PROGRAMS, in_turns, judge, run, spread, timed
from peers import ask_for_stacks

# Starting costs something, so work that is ten times as large should take less than ten times as long.
MOST_GROWTH = 12


def use_of(*arguments, statuses=(0,)):
    """The seconds, and the KiB of the largest process."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        command = ["time", "--format=%M", "--output=../memory", DERAIL, *map(str, arguments)]
        (source := Path(folder, "job")).mkdir()
        status = subprocess.run(command, cwd=source, stdout=subprocess.DEVNULL).returncode
        assert status in statuses, (arguments, status)
        return {
            "time": time.perf_counter() - start,
            "KiB": int(Path(folder, "memory").read_text().split()[-1]),
        }


def alone(script):
    """What the disk and the page cache make of the job's own growth."""
    with tempfile.TemporaryDirectory() as folder:
        return {"alone": timed(lambda: run("sh", "-c", script, folder=folder))}


def grow(work, sizes, measure, rounds=3, has_flat_memory=False):
    small, large = in_turns(rounds, {size: partial(measure, size) for size in sizes}).values()
    print(f"{work}: {sizes[0]:,} and {sizes[1]:,}")
    medians = {}
    for key in small[0]:
        figures = [[result[key] for result in each] for each in (small, large)]
        low, high = medians[key] = [statistics.median(each) for each in figures]
        print(
            f"  {key:12}"
            + (f"{low:<32.0f}{high:.0f}" if key == "KiB" else "{:32}{}".format(*map(spread, figures)))
        )
        if key == "alone":
            print(f"         growth without derail: {high / low:.3g}")
        elif key != "KiB" or has_flat_memory:
            judge(f"growth in {key}", high / low, at_most=1.25 if key == "KiB" else MOST_GROWTH)
    return medians


def idle_tasks(count):
    script = 'echo "ready $$ $PPID $DERAIL_SUPERVISOR"; exec sleep 600'
    start = time.perf_counter()
    command = [DERAIL, "launch", "-n", str(count), "--restart=group", "--", "sh", "-c", script]
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE) as job:
        lines = (line.split()[-3:] for line in job.stdout if "]: ready" in line)
        try:
            victim, supervisor, socket = [next(lines) for _ in range(count)][0]
            result = {"start": time.perf_counter() - start}
            memory = Path(f"/proc/{supervisor}/status").read_text().split("RssAnon:")[1].split()[0]
            result["stacks"] = timed(lambda: ask_for_stacks(socket))
            merged = [DERAIL, "ctl", "--socket", Path(socket).with_name("control"), "stacks"]
            result["merged"] = timed(lambda: subprocess.run(merged, check=True, stdout=subprocess.DEVNULL))
            result["restart"] = timed(lambda: (os.kill(int(victim), 9), [next(lines) for _ in range(count)]))
        finally:
            job.terminate()
            job.communicate()
    return {**result, "KiB": int(memory)}


def tasks():
    low, high = grow("Idle tasks", (100, 1000), idle_tasks)["KiB"]
    judge("KiB of the supervisor's memory for each", (high - low) / 900, at_most=100)


def plan(count):
    """Learning, planning and the report. derail is interrupted as it begins to plan, and so runs no trial."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as out:
        shutil.copy(JOBS / "many_saves.py", folder)
        job = ["/usr/bin/python3", "many_saves.py", str(count // 1000), "333"]
        command = [DERAIL, "explore", "--faults=kill,power-loss,disk-full,io-error", "--out", out, "--", *job]
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, text=True, stdout=subprocess.PIPE) as derail:
            for line in derail.stdout:
                if "trying faults" in line:
                    derail.send_signal(signal.SIGINT)
            result = {"KiB": os.wait4(derail.pid, 0)[2].ru_maxrss, "time": time.perf_counter() - start}
        tallies = json.loads(Path(out, "report.json").read_text())["scenarios"][0]["exploration"]["faults"]
        assert tallies["kill"]["untried"] > count * 0.9, tallies
        return result


def run_with_power_loss(script):
    """It journals the job, builds the state that the loss leaves, and compares the outputs."""
    with tempfile.TemporaryDirectory() as folder:
        scenario = {
            "roles": {"worker": {"command": script}},
            "checkpoints": "ckpt",
            "restart": "group",
            "faults": [{"do": "power-loss", "when": {"file": {"op": "create", "path": "final"}}}],
            "expect": {"same_as_baseline": ["final", "ckpt"]},
        }
        (file := Path(folder, "job.json")).write_text(json.dumps(scenario))
        return use_of("run", file) | alone(script)


def checkpoints():
    def script(size):
        write = f"dd if=/dev/zero of=ckpt/tmp bs=1M count={size} conv=fsync status=none"
        return (
            f"mkdir -p ckpt; [ -e ckpt/a ] || {{ {write}; mv ckpt/tmp ckpt/a; sync ckpt; }}; echo done >final"
        )

    grow(
        "MiB of checkpoint", (256, 2560), lambda size: run_with_power_loss(script(size)), has_flat_memory=True
    )


def file_operations():
    def script(count):
        return f"""mkdir -p ckpt; last=$(cat ckpt/last || echo 0)
            for step in $(seq $((last + 1)) {count // 1000}); do
              mkdir -p ckpt/$step; i=0; while [ $i -lt 500 ]; do i=$((i + 1)); echo $i >ckpt/$step/$i; done
              echo $step >ckpt/new; sync -f ckpt; mv ckpt/new ckpt/last; sync ckpt; echo "step $step"
            done; echo done >final"""

    grow("File operations, under a power loss", (10_000, 100_000), lambda n: run_with_power_loss(script(n)))


def planning():
    most = grow("File operations, until trials are planned", (10_000, 100_000), plan)["KiB"][1]
    judge("MB", most * 1.024e-3, at_most=300)


def output():
    def launch(size):
        script = f"yes 'a line of a log, which is as long as such lines tend to be' | head -c {size}M"
        return use_of("launch", "--out=../out", "--", "sh", "-c", script) | alone(f"{script} | cat >log")

    grow("MiB of output", (256, 2560), launch, has_flat_memory=True)


def steps():
    def count_to(count):
        with tempfile.TemporaryDirectory() as folder:
            scenario = {
                "roles": {"worker": {"command": [str(PROGRAMS / "count"), str(count)]}},
                "checkpoints": "ckpt",
                "restart": "group",
                "faults": [{"do": "kill", "when": {"point": "half-way"}}],
                "expect": {"same_as_baseline": True},
            }
            (file := Path(folder, "job.json")).write_text(json.dumps(scenario))
            return use_of("run", "--out=../out", file)

    most = grow("Steps, with a kill and a baseline", (100_000, 1_000_000), count_to)["KiB"][1]
    judge("MB", most * 1.024e-3, at_most=150)


ALL = (tasks, checkpoints, file_operations, planning, output, steps)
