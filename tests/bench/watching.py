"""What it costs to watch a job's state."""

import json
import tempfile
from pathlib import Path
from statistics import median

from measure import DERAIL, JOBS, TORCH, in_turns, judge, run, spread


def watching():
    """The time of a whole run with 100 million parameters, from the baseline's history."""

    def seconds(is_watched):
        scenario = {
            "source": str(JOBS),
            "roles": {"worker": {"command": [str(TORCH / "python"), "large_model.py"]}},
            "checkpoints": "ckpt",
            "network": "private",
            "progress": r"step (?P<step>\d+)",
            "faults": [{"do": "kill", "when": {"step": 1}}],
            "expect": {"outcome": "failed", "same_as_baseline": True, "exact_state": is_watched},
        }
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "job.json").write_text(json.dumps(scenario))
            run(DERAIL, "run", "--out", "out", "job.json", folder=folder, statuses=(0, 1, 3))
            events = list(
                map(json.loads, Path(folder, "out/job/baseline/history.jsonl").read_text().splitlines()[1:])
            )
        assert (
            any(event["event"] == "state-compared" and not event["failure"] for event in events) == is_watched
        )
        assert sum(event["event"] == "step" for event in events) == 30
        return events[-1]["time"] / 1e9

    times = in_turns(3, {"watched": lambda: seconds(True), "unwatched": lambda: seconds(False)})
    print(
        f"a run with its state watched: {spread(times['watched'])}, and without: {spread(times['unwatched'])}"
    )
    judge("ratio", median(times["watched"]) / median(times["unwatched"]), at_most=1.1)


ALL = (watching,)
