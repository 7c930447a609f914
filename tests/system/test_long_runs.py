"""A run with more steps than derail keeps in memory is judged on all of them."""

import json
import os
from pathlib import Path

import pytest

JOB = """
import pathlib, sys
save = pathlib.Path("ckpt")
start = int(save.read_text()) if save.exists() else 0
for step in range(start + 1, 24001):
    print("step", step, "loss", -1 if start and step == int(sys.argv[1]) else step)
    if step == 12000:
        save.write_text(str(step))
        sys.stdout.flush()
        pathlib.Path("saved").touch()
"""


def write_case(command, progress, same_as_baseline):
    scenario = {
        "roles": {"worker": {"command": command}},
        "checkpoints": "ckpt",
        "progress": progress,
        "restart": "group",
        "faults": {"do": "kill", "when": {"file": {"op": "create", "path": "saved"}}},
        "expect": {"same_as_baseline": same_as_baseline},
    }
    Path("case.yaml").write_text(json.dumps(scenario))


@pytest.mark.parametrize(("wrong_step", "status"), [(0, 0), (17123, 1)])
def test_one_wrong_value_amid_a_long_run(call, wrong_step, status):
    Path("job.py").write_text(JOB)
    write_case(f"python3 -S job.py {wrong_step}", r"step (?P<step>\d+) loss (?P<loss>\S+)", True)
    output = call(status, "run", "--quiet", "--out", "out", "case.yaml")
    difference = "at step 17123 of worker-0 (attempt 1), loss is -1 instead of 17123"
    assert (difference in output) == (difference in Path("out/report.html").read_text()) == bool(status)
    assert Path("out/case/history.jsonl").read_text().count('"event":"step"') == 24000


@pytest.mark.skipif(os.environ.get("DERAIL_SANITIZE", "") != "", reason="a sanitizer holds freed memory back")
def test_steps_stay_out_of_memory_while_a_run_is_judged():
    """derail takes 36 MiB, and would take 77 with the steps in memory."""
    script = "[ -e ckpt ] || { seq -f 'step %g' 9; echo 9 >ckpt; touch saved; }; seq -f 'step %g' 10 200000"
    write_case(f"{script}; echo done >final", r"step (?P<step>\d+)", ["final"])
    derail = os.posix_spawnp("derail", ["derail", "run", "--quiet", "case.yaml"], os.environ)
    _, status, usage = os.wait4(derail, 0)
    assert status == 0
    assert usage.ru_maxrss < 60 << 10
