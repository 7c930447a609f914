"""Runs ckpt-chaos on a job, with all cores."""

import os
import tempfile
from pathlib import Path

from measure import PRIVATE, TORCH, run, timed

KINDS = {"HARD_FAIL": "resume-failed", "SILENT_DIVERGENCE": "diverged", "LOST_WORK": "lost-progress"}


def with_ckpt_chaos(script, arguments, ranks, output):
    """Returns the seconds, the number of points, and the kinds of failure under derail's names."""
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
        flags = ["--work", Path(folder, "work"), "--jobs", len(os.sched_getaffinity(0)), "--ranks", ranks]
        flags += ["--result-file", "{out}/" + output]
        command = [*PRIVATE, TORCH / "python3", "-m", "ckpt_chaos", "run", *flags, "--", *job]
        outputs = []
        seconds = timed(lambda: outputs.append(run(*command, folder=folder, statuses=(0, 1))))
        points = len(list(Path(folder).glob("work/pt_[0-9]*/result.json")))
    rows = [line for line in outputs[0].splitlines() if "[before]" in line or "[torn]" in line]
    assert len(rows) >= points > 0, outputs[0]
    found = {kind for row in rows for name, kind in KINDS.items() if name in row}
    return {"whole": seconds, "points": points, "found": found}
