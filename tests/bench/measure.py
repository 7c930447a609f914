"""What the benchmarks share: where things are, taking turns, and printing figures."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
JOBS = ROOT / "tests/bench/jobs"
DERAIL = ROOT / "build/bin/derail"
PROGRAMS = ROOT / "build/tests/bin"
TORCH = ROOT / ".deps/torch/bin"
PEERS = Path(sys.executable).parent
# Some peers listen on every interface, or look names up.
PRIVATE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]

os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")


def run(*command, folder=None, statuses=(0,)):
    """Returns the output. Without a folder it runs in an empty one."""
    with tempfile.TemporaryDirectory() as empty:
        done = subprocess.run(
            [*map(str, command)], cwd=folder or empty, text=True, errors="replace", capture_output=True
        )
    if done.returncode not in statuses:
        raise RuntimeError(
            f"{command} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
        )
    return done.stdout


def figure_in(text, name="seconds"):
    return float(re.search(rf"(?:^|\s|:){name} (\S+)", text)[1])


def reported(*command, statuses=(0,)):
    return figure_in(run(*command, statuses=statuses))


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turns(rounds, contestants):
    """Each round begins with another one. DERAIL_ROUNDS overrides their number."""
    results = {name: [] for name in contestants}
    names = list(contestants)
    for number in range(int(os.environ.get("DERAIL_ROUNDS", rounds))):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            results[name].append(contestants[name]())
    return results


def spread(times):
    middle = statistics.median(times)
    unit, scale = ("s", 1) if middle >= 1 else ("ms", 1e3) if middle >= 1e-3 else ("us", 1e6)
    return f"{middle * scale:.3g} {unit} ({min(times) * scale:.3g} to {max(times) * scale:.3g})"


def judge(what, value, at_least=None, at_most=None):
    is_met = value >= at_least if at_most is None else value <= at_most
    bound = f"at least {at_least:g}" if at_most is None else f"at most {at_most:g}"
    print(f"  {'met   ' if is_met else 'MISSED'} {what}: {value:.3g}, for a target of {bound}", flush=True)


def compare(work, times, peer=None, **target):
    """The first contestant is derail. A target is for the peer's median divided by derail's."""
    print(work)
    ours = statistics.median(next(iter(times.values())))
    for name, each in times.items():
        print(f"  {name:28}{spread(each):32}ratio {statistics.median(each) / ours:.3g}, n = {len(each)}")
    if peer is not None:
        judge(f"ratio to {peer}", statistics.median(times[peer]) / ours, **target)
