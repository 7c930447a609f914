"""What a verdict on every kill point costs: in cold clean runs of the job, and at ten times its size."""

import json
import shutil
import statistics
import tempfile
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from ckpt_chaos_peer import with_ckpt_chaos
from footprint import footprint
from growth import grow
from measure import DERAIL, JOBS, PRIVATE, ROOT, TORCH, in_turns, judge, run, spread, timed

EXAMPLES = ROOT / "examples"
REPORTS = ROOT / "build/reports/bench"
TENSORFLOW, JAX = ROOT / ".deps/tensorflow/bin", ROOT / ".deps/jax/bin"
# The folder of its Python, the script, its arguments, derail's flags, and the target.
CASES = {
    "one-rank": (TORCH, JOBS / "one_rank.py", ["right"], [], 8),
    "two-ranks": (TORCH, EXAMPLES / "pytorch/dcp.py", [], ["-n2"], 20),
    "transformers": (TORCH, EXAMPLES / "stock/transformers_trainer.py", ["--complete-only"], [], 20),
    "orbax": (JAX, EXAMPLES / "jax/train.py", [], ["-n2", "--conventions=jax"], 40),
    "tensorflow": (
        TENSORFLOW,
        EXAMPLES / "tensorflow/train.py",
        ["--epochs=3"],
        ["-n2", "--conventions=tensorflow"],
        40,
    ),
    "large-model": (TORCH, JOBS / "large_model.py", [7, 2], [], 30),
}
SAVES_OF_THE_LARGE_MODEL = 3
# The ranks and the output, and how many times ckpt-chaos's rate derail is to reach.
FOR_CKPT_CHAOS = {"one-rank": (1, "final.txt", 15), "two-ranks": (2, "final.npz", 30)}


def explore(folder, *arguments, statuses=(0,)):
    command = [DERAIL, "explore", "--out=out", "--network=private", *arguments]
    seconds = timed(lambda: run(*command, folder=folder, statuses=statuses))
    scenario = json.loads(Path(folder, "out/report.json").read_text())["scenarios"][0]
    tally = scenario["exploration"]["faults"]["kill"]
    return {
        "whole": seconds,
        "tally": tally,
        "headline": scenario["headline"],
        "points": tally["tried"] + tally["identical"],
        "trial": scenario["exploration"]["median_trial_seconds"],
        "found": {one["kind"] for one in scenario["findings"] if one["severity"] == "error"},
    }


def one_round(name):
    python, script, arguments, flags, target = CASES[name]
    command = [*flags, "--", python / "python3", script.name, *arguments]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        shutil.copy(script, folder)
        shutil.copy(script, other)
        clean = timed(lambda: run(*PRIVATE, DERAIL, "launch", "--no-trace", *command, folder=other))
        left = sum(file.stat().st_size for file in Path(other).rglob("*"))
        # All of TensorFlow's points would take half an hour, so it gets the time that its target allows.
        limits = [f"--budget={target * clean:.0f}s"] if name == "tensorflow" else []
        with footprint() if name == "large-model" else nullcontext({}) as most:
            result = explore(folder, *limits, *command, statuses=(0, 1, 3) if limits else (0,))
        REPORTS.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(folder, "out/report.json"), REPORTS / f"{name}-{time.time():.0f}.json")
        return {"clean": clean, "left": left, **result, **most}


def middle(rounds, key):
    return statistics.median(one[key] for one in rounds)


def rate_of(rounds):
    return statistics.median(one["points"] / one["whole"] * 60 for one in rounds)


def every_point(names=CASES):
    for name in names:
        _, script, arguments, _, target = CASES[name]
        tools = {"derail": partial(one_round, name)}
        if name in FOR_CKPT_CHAOS:
            tools["ckpt-chaos"] = partial(with_ckpt_chaos, script, arguments, *FOR_CKPT_CHAOS[name][:2])
        results = in_turns(3, tools)
        rounds = results["derail"]
        print(f"Every kill point of {name}")
        for key, title in (("clean", "a clean run"), ("trial", "a trial, beside another")):
            print(f"  {title:28}{spread([one[key] for one in rounds])}")
        for tool, each in results.items():
            seconds = spread([one["whole"] for one in each])
            print(f"  {tool:28}{seconds}, {middle(each, 'points')} points, {rate_of(each):.3g} a minute")
        print(*(f"  {one['tally']}\n    {one['headline']}" for one in rounds), sep="\n")
        untried = max(one["tally"]["untried"] for one in rounds)
        judge("points not judged", untried, at_most=0)
        if untried == 0:
            judge("clean runs", middle(rounds, "whole") / middle(rounds, "clean"), at_most=target)
        if name in FOR_CKPT_CHAOS:
            ratio = rate_of(rounds) / rate_of(results["ckpt-chaos"])
            judge("ratio to ckpt-chaos", ratio, at_least=FOR_CKPT_CHAOS[name][2])
        if name == "large-model":
            written = SAVES_OF_THE_LARGE_MODEL * middle(rounds, "left")
            judge("scratch space, over what the job writes", middle(rounds, "scratch") / written, at_most=2)
            judge("MB of derail's own memory", middle(rounds, "memory") / 1e6, at_most=300)


def root_causes():
    """It gives no figure, so one round will do."""
    for bug in ("torn", "forgetful", "lenient"):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(JOBS / "one_rank.py", folder)
            ours = explore(folder, "--", TORCH / "python3", "one_rank.py", bug, statuses=(1,))["found"]
        theirs = with_ckpt_chaos(JOBS / "one_rank.py", [bug], 1, "final.txt")["found"]
        print(f"In the job '{bug}', derail finds {sorted(ours)} and ckpt-chaos {sorted(theirs)}")
        judge("kinds of failure that only ckpt-chaos finds", len(theirs - ours), at_most=0)


def exploring():
    def measure(name, size):
        sizes = {"saves": 3, "files in a save": 2, "files in the job's folder": 10, "ranks": 1} | {name: size}
        saves, parts, others, ranks = sizes.values()
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(JOBS / "many_saves.py", folder)
            for number in range(others):
                Path(folder, f"module_{number}.py").write_text("\n" * 1000)
            job = ["/usr/bin/python3", "many_saves.py", saves, parts]
            result = explore(folder, "-n", ranks, "--", *job)
        print(f"  {size} {name}: {result['tally']}, {spread([result['trial']])} a trial")
        return {"time": result["whole"]}

    for name, size in [
        ("saves", 3),
        ("files in a save", 2),
        ("files in the job's folder", 100),
        ("ranks", 1),
    ]:
        grow(f"Every kill point, by the {name}", (size, 10 * size), partial(measure, name))


ALL = (every_point, root_causes, exploring)
