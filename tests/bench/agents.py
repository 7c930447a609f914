"""The coordinator with many agents, which are all on this machine and share its cores."""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from growth import grow
from measure import DERAIL, PROGRAMS, figure_in, run, timed
from peers import ask_for_stacks

STEPS = 64_000


def launch(count, *command):
    launcher = f"""sh -c 'for n in $(seq {count}); do SLURM_PROCID=$n "$@" & done; wait' -"""
    flags = [
        "--nodes",
        count,
        "--launcher",
        launcher,
        "-n",
        count,
        "--restart=group",
        r"--progress=^(?P<step>\d+)$",
    ]
    return [
        *map(str, ["env", "DERAIL_COORDINATOR_ADDRESS=127.0.0.1", DERAIL, "launch", *flags, "--", *command])
    ]


def helpers_of(pid):
    """The coordinator's own processes, by name."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{child}/comm").read_text().strip(): child for child in children}


def processor_time(*pids):
    fields = [Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def with_agents(count):
    script = f"echo ready $$; [ $DERAIL_ATTEMPT != 2 ] || seq {STEPS // count}; echo told; exec sleep 600"
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        with subprocess.Popen(
            launch(count, "sh", "-c", script), cwd=folder, text=True, stdout=subprocess.PIPE
        ) as job:

            def await_tasks():
                lines = (line for line in job.stdout if "]: ready" in line or "]: told" in line)
                return [
                    int(line.split()[-1])
                    for line in [next(lines) for _ in range(2 * count)]
                    if "ready" in line
                ]

            try:
                victim = await_tasks()[0]
                result = {"start": time.perf_counter() - start}
                helpers = helpers_of(job.pid)
                ours = helpers["supervisor"], helpers["derail-control"]
                statuses = [Path(f"/proc/{pid}/status").read_text() for pid in ours]
                result["stacks"] = timed(partial(ask_for_stacks, next(Path(folder).glob("*/supervisor"))))
                start = time.perf_counter()
                os.kill(victim, 9)
                victim = await_tasks()[0]
                result["restart"] = time.perf_counter() - start
                before = processor_time(ours[0])
                os.kill(victim, 9)
                await_tasks()
                result["a step"] = (processor_time(ours[0]) - before) / STEPS
            finally:
                job.terminate()
                job.communicate()
    result["barrier"] = figure_in(run(*launch(count, PROGRAMS / "meet", "barrier", 20)))
    return {**result, "KiB": sum(int(status.split("RssAnon:")[1].split()[0]) for status in statuses)}


def agents():
    grow("Agents", (8, 64), with_agents)


ALL = (agents,)
