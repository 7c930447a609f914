"""How many crash points each tool judges in a minute, and what it finds. Each gets all cores."""

import json
import os
import shutil
import statistics
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from measure import DERAIL, JOBS, PRIVATE, ROOT, TORCH, in_turns, judge, run, spread, timed

CORES = len(os.sched_getaffinity(0))
DCP = ROOT / "examples/pytorch/dcp.py"
# The script, its arguments, its ranks and its output.
CASES = {
    "dcp": (DCP, [], 2, "final.npz"),
    "dcp-any-folder": (DCP, ["--any-folder"], 2, "final.npz"),
    **{
        habit: (JOBS / "one_rank.py", [habit], 1, "final.txt")
        for habit in ("right", "torn", "forgetful", "lenient")
    },
}
KINDS = {"HARD_FAIL": "resume-failed", "SILENT_DIVERGENCE": "diverged", "LOST_WORK": "lost-progress"}


def with_derail(script, arguments, ranks, output, more=()):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(script, folder)
        flags = [
            "--out=out",
            "--network=private",
            "--checkpoints=ckpt",
            "--compare",
            output,
            "-n",
            ranks,
            *more,
        ]
        progress = ["--progress", r"step (?P<step>\d+) loss (?P<loss>\S+)"]
        command = [DERAIL, "explore", *flags, *progress, "--", TORCH / "python3", script.name, *arguments]
        seconds = timed(lambda: run(*command, folder=folder, statuses=(0, 1)))
        report = json.loads(Path(folder, "out/report.json").read_text())["scenarios"][0]
        clean = Path(folder, "out", report["name"], "baseline/history.jsonl").read_text().splitlines()[-1]
    counts = report["exploration"]["faults"]["kill"]
    return {
        "seconds": seconds,
        "points": counts["tried"] + counts["identical"],
        "found": {finding["kind"] for finding in report["findings"] if finding["severity"] == "error"},
        "trials": report["trials"],
        "trial": report["exploration"]["median_trial_seconds"],
        "clean": json.loads(clean)["time"] / 1e9,
    }


def with_ckpt_chaos(script, arguments, ranks, output):
    job = [
        "sh",
        "-c",
        'mkdir -p "$0" && cd "$0" && exec "$@"',
        "{out}",
        TORCH / "python3",
        script,
        *arguments,
    ]
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--work",
            Path(folder, "work"),
            "--jobs",
            CORES,
            "--ranks",
            ranks,
            "--result-file",
            "{out}/" + output,
        ]
        command = [*PRIVATE, TORCH / "python3", "-m", "ckpt_chaos", "run", *flags, "--", *job]
        outputs = []
        seconds = timed(lambda: outputs.append(run(*command, folder=folder, statuses=(0, 1))))
        points = len(list(Path(folder).glob("work/pt_[0-9]*/result.json")))
    rows = [line for line in outputs[0].splitlines() if "[before]" in line or "[torn]" in line]
    verdicts = Counter(kind for row in rows for name, kind in KINDS.items() if name in row)
    assert len(rows) >= points > 0, outputs[0]
    return {"seconds": seconds, "points": points, "found": set(verdicts)}


def with_strace(script, arguments, ranks, output):
    """Kills at a few writes, and starts the job again."""
    job = [TORCH / "python3", script, *arguments]

    def point(nth):
        kill = ["-f", "-o/dev/null", f"-einject=write,writev:signal=KILL:when={nth}"]
        with tempfile.TemporaryDirectory() as folder:
            run("strace", *kill, *job, folder=folder, statuses=(-9, 137))
            run(*job, folder=folder)

    return {
        "seconds": sum(timed(partial(point, nth)) for nth in (1, 2, 3)) / CORES,
        "points": 3,
        "found": set(),
    }


def rate_of(results):
    return statistics.median(result["points"] / result["seconds"] * 60 for result in results)


def crash_points(names=CASES):
    for name in names:
        tools = {"derail": with_derail, "ckpt-chaos": with_ckpt_chaos}
        if name == "right":
            tools["strace loop"] = with_strace
        results = in_turns(3, {tool: partial(call, *CASES[name]) for tool, call in tools.items()})
        print(f"Crash points of the job '{name}'")
        found = {tool: set().union(*(result["found"] for result in each)) for tool, each in results.items()}
        for tool, each in results.items():
            points, seconds = each[0]["points"], spread([result["seconds"] for result in each])
            print(f"  {tool:14}{rate_of(each):5.1f}/min: {points} in {seconds}, found {sorted(found[tool])}")
        print(f"  derail ran {results['derail'][0]['trials']} trials, n = {len(results['derail'])}")
        ratio = rate_of(results["derail"]) / rate_of(results["ckpt-chaos"])
        judge("ratio to ckpt-chaos", ratio, at_least=15 * CASES[name][2])
        judge(
            "kinds of failure that only ckpt-chaos finds",
            len(found["ckpt-chaos"] - found["derail"]),
            at_most=0,
        )


def trial_cost():
    results = in_turns(3, {"": partial(with_derail, *CASES["dcp"], ["--jobs=1", "--budget=40s"])})[""]
    print("One trial of the two-rank DCP job, with the machine to itself")
    for name, key in (("warm trial", "trial"), ("cold clean run", "clean")):
        print(f"  {name:28}{spread([result[key] for result in results])}")
    judge("share", statistics.median(result["trial"] / result["clean"] for result in results), at_most=0.2)


ALL = (crash_points, trial_cost)
