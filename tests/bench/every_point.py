"""What a verdict on every kill point costs: in cold clean runs of the job, and at ten times its size."""

import json
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path

from growth import grow
from measure import DERAIL, JOBS, PRIVATE, ROOT, TORCH, in_turns, judge, run, spread, timed

# The script, its arguments, its ranks and the target.
CASES = {
    "one rank": (JOBS / "one_rank.py", ["right"], 1, 8),
    "DCP on two ranks": (ROOT / "examples/pytorch/dcp.py", [], 2, 20),
    "the Transformers Trainer": (ROOT / "examples/stock/transformers_trainer.py", ["--complete-only"], 1, 20),
}


def explore(folder, *arguments):
    """Returns the seconds, and the tally of kills."""
    seconds = timed(
        lambda: run(DERAIL, "explore", "--out=out", "--network=private", *arguments, folder=folder)
    )
    scenario = json.loads(Path(folder, "out/report.json").read_text())["scenarios"][0]
    return seconds, scenario["exploration"]["faults"]["kill"]


def one_round(script, arguments, ranks):
    command = ["-n", ranks, "--", TORCH / "python3", script.name, *arguments]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        shutil.copy(script, folder)
        shutil.copy(script, other)
        clean = timed(lambda: run(*PRIVATE, DERAIL, "launch", "--no-trace", *command, folder=other))
        return clean, *explore(folder, *command)


def every_point():
    for name, (script, arguments, ranks, target) in CASES.items():
        clean, whole, tallies = zip(
            *in_turns(3, {"": partial(one_round, script, arguments, ranks)})[""], strict=True
        )
        print(f"Every kill point of {name}: {spread(whole)}, and a clean run {spread(clean)}\n  {tallies[0]}")
        judge("points not judged", max(tally["untried"] for tally in tallies), at_most=0)
        judge("clean runs", statistics.median(whole) / statistics.median(clean), at_most=target)


def exploring():
    def measure(name, size):
        sizes = {"saves": 3, "files in a save": 2, "files in the job's folder": 10} | {name: size}
        saves, parts, others = sizes.values()
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(JOBS / "many_saves.py", folder)
            for number in range(others):
                Path(folder, f"module_{number}.py").write_text("\n" * 1000)
            return {"time": explore(folder, "--", "/usr/bin/python3", "many_saves.py", saves, parts)[0]}

    for name, size in [("saves", 3), ("files in a save", 2), ("files in the job's folder", 100)]:
        grow(f"Every kill point, by the {name}", (size, 10 * size), partial(measure, name))


ALL = (every_point, exploring)
