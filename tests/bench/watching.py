"""What it costs to watch a job's state."""

import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from measure import DERAIL, JOBS, TORCH, in_turns, judge, run, spread

# Otherwise the job spends a third of its time on page faults, whose cost varies by more than the watcher's.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(8 << 30)}


def watching():
    """The time of a whole run with 100 million parameters, from the baseline's history.

    The two run side by side on a core each, since the speed of a shared machine drifts by more than the cost.
    """

    def seconds(is_watched, core):
        scenario = {
            "source": str(JOBS),
            "roles": {"worker": {"command": [str(TORCH / "python"), "large_model.py"], "env": KEEP_MEMORY}},
            "checkpoints": "ckpt",
            "network": "private",
            "progress": r"step (?P<step>\d+)",
            "faults": [{"do": "kill", "when": {"step": 1}}],
            "expect": {"outcome": "failed", "same_as_baseline": True, "exact_state": is_watched},
        }
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.json").write_text(json.dumps(scenario))
            command = "taskset", "-c", core, DERAIL, "run", "--out", "out", "job.json"
            run(*command, folder=folder, statuses=(0, 1, 3))
            events = list(
                map(json.loads, Path(folder, "out/job/baseline/history.jsonl").read_text().splitlines()[1:])
            )
        assert (
            any(event["event"] == "state-compared" and not event["failure"] for event in events) == is_watched
        )
        assert sum(event["event"] == "step" for event in events) == 30
        return events[-1]["time"] / 1e9

    cores = sorted(os.sched_getaffinity(0))[:2]

    def side_by_side():
        cores.reverse()
        with ThreadPoolExecutor() as threads:
            return list(threads.map(seconds, (True, False), cores))

    watched, unwatched = zip(*in_turns(4, {"": side_by_side})[""], strict=True)
    print(f"a run with its state watched: {spread(watched)}, and without: {spread(unwatched)}")
    ratios = sorted(one / other for one, other in zip(watched, unwatched, strict=True))
    judge(f"ratio ({ratios[0]:.3g} to {ratios[-1]:.3g})", median(ratios), at_most=1.1)


ALL = (watching,)
