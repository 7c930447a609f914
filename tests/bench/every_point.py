"""What a verdict on every kill point costs: in cold clean runs of the job, and at ten times its size."""

import json
import shutil
import statistics
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from footprint import footprint
from growth import grow
from measure import DERAIL, JOBS, PRIVATE, ROOT, TORCH, in_turns, judge, run, spread, timed

EXAMPLES = ROOT / "examples"
TENSORFLOW, JAX = ROOT / ".deps/tensorflow/bin", ROOT / ".deps/jax/bin"
# The folder of its Python, the script, its arguments, derail's flags, and the target.
CASES = {
    "one-rank": (TORCH, JOBS / "one_rank.py", ["right"], [], 8),
    "two-ranks": (TORCH, EXAMPLES / "pytorch/dcp.py", [], ["-n2"], 20),
    "transformers": (TORCH, EXAMPLES / "stock/transformers_trainer.py", ["--complete-only"], [], 20),
    "orbax": (JAX, EXAMPLES / "jax/train.py", [], ["-n2", "--conventions=jax"], 40),
    "tensorflow": (TENSORFLOW, EXAMPLES / "tensorflow/train.py", [], ["-n2", "--conventions=tensorflow"], 40),
    "large-model": (TORCH, JOBS / "large_model.py", [7, 2], [], 30),
}
SAVES_OF_THE_LARGE_MODEL = 3


def explore(folder, *arguments, statuses=(0,)):
    """Returns the seconds, and the tally of kills."""
    command = [DERAIL, "explore", "--out=out", "--network=private", *arguments]
    seconds = timed(lambda: run(*command, folder=folder, statuses=statuses))
    scenario = json.loads(Path(folder, "out/report.json").read_text())["scenarios"][0]
    return seconds, scenario["exploration"]["faults"]["kill"]


def one_round(name):
    """TensorFlow's job gets no more time than its target allows, since all its points may take an hour."""
    python, script, arguments, flags, target = CASES[name]
    command = [*flags, "--", python / "python3", script.name, *arguments]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        shutil.copy(script, folder)
        shutil.copy(script, other)
        clean = timed(lambda: run(*PRIVATE, DERAIL, "launch", "--no-trace", *command, folder=other))
        left = sum(file.stat().st_size for file in Path(other).rglob("*"))
        limits = [f"--budget={target * clean:.0f}s"] if name == "tensorflow" else []
        with footprint() if name == "large-model" else nullcontext({}) as most:
            seconds, tally = explore(folder, *limits, *command, statuses=(0, 1, 3) if limits else (0,))
        return {"clean": clean, "whole": seconds, "tally": tally, "left": left, **most}


def every_point(names=CASES):
    for name in names:
        rounds = in_turns(3, {"": partial(one_round, name)})[""]
        each = {key: [one[key] for one in rounds] for key in rounds[0]}
        middle = {key: statistics.median(values) for key, values in each.items() if key != "tally"}
        print(f"Every kill point of {name}: {spread(each['whole'])}, and a clean run {spread(each['clean'])}")
        print(*(f"  {tally}" for tally in each["tally"]), sep="\n")
        judge("points not judged", max(tally["untried"] for tally in each["tally"]), at_most=0)
        judge("clean runs", middle["whole"] / middle["clean"], at_most=CASES[name][-1])
        if "scratch" in middle:
            written = SAVES_OF_THE_LARGE_MODEL * middle["left"]
            judge("scratch space, over what the job writes", middle["scratch"] / written, at_most=2)
            judge("MB of derail's own memory", middle["memory"] / 1e6, at_most=300)


def exploring():
    def measure(name, size):
        sizes = {"saves": 3, "files in a save": 2, "files in the job's folder": 10, "ranks": 1} | {name: size}
        saves, parts, others, ranks = sizes.values()
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(JOBS / "many_saves.py", folder)
            for number in range(others):
                Path(folder, f"module_{number}.py").write_text("\n" * 1000)
            return {
                "time": explore(folder, "-n", ranks, "--", "/usr/bin/python3", "many_saves.py", saves, parts)[
                    0
                ]
            }

    for name, size in [
        ("saves", 3),
        ("files in a save", 2),
        ("files in the job's folder", 100),
        ("ranks", 1),
    ]:
        grow(f"Every kill point, by the {name}", (size, 10 * size), partial(measure, name))


ALL = (every_point, exploring)
