"""Real Slurm and real mpirun. `./dev cluster` runs these on the head of the cluster that ./slurm starts."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ALLOCATE = ["salloc", "--quiet", "--nodes=2", "--no-kill"]
TRAINER = {
    "roles": {"worker": {"count": 4, "command": ["derail-trainer", "--save-every", "4"]}},
    "checkpoints": "ckpt",
    "restart": "group",
    "expect": {"same_as_baseline": ["model.safetensors"], "resumed_at": 12},
}

pytestmark = pytest.mark.skipif("SLURM_CONF" not in os.environ, reason="./dev cluster has not started Slurm")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{ROOT / 'build/bin'}:{os.environ['PATH']}")
    yield
    assert not list(tmp_path.glob(".derail-*"))


def write(scenario):
    Path("job.json").write_text(json.dumps(scenario))
    return "job.json"


def result_of(status):
    report = json.loads(Path("out/report.json").read_text())
    assert (status, report["verdict"]) == (0, "pass"), report
    return report["scenarios"][0]


def run(scenario, *flags, prefix=ALLOCATE):
    return result_of(
        subprocess.call([*prefix, "derail", "run", "--nodes=2", "--out=out", *flags, write(scenario)])
    )


def nodes_of(result, attempt):
    return [each["node"] for each in result["exits"] if each["attempt"] == attempt]


def pids_on(node):
    return set(map(int, subprocess.check_output(["ip", "netns", "pids", node]).split()))


def test_a_job_loses_a_node_and_resumes_exactly():
    result = run({**TRAINER, "faults": [{"do": "node-loss", "target": "worker-3", "when": {"step": 14}}]})
    assert sorted(nodes_of(result, 0)) == ["node1", "node1", "node2", "node2"]
    assert nodes_of(result, 1) == ["node1"] * 4


def test_a_crash_on_another_node_has_its_stack():
    crash = {"task": "worker-2", "signal": "SIGSEGV", "stack": ["train_step", "main"]}
    fault = {"do": "segfault", "target": "worker-2", "when": {"step": 14}}
    run({**TRAINER, "faults": [fault], "expect": {**TRAINER["expect"], "crashes": [crash]}})


def test_a_node_whose_cable_is_pulled_stops_its_tasks_and_is_survived():
    # The last rank hangs, so that the job is still there when the cable goes.
    scenario = {**TRAINER, "faults": [{"do": "hang", "target": "worker-3", "when": {"step": 14}}], "grace": 1}
    command = [*ALLOCATE, "derail", "run", "--nodes=2", "--out=out", write(scenario)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        next(line for line in job.stdout if "fault: hang" in line)
        trainers = [
            pid for pid in pids_on("node2") if Path(f"/proc/{pid}/comm").read_text() == "derail-trainer\n"
        ]
        subprocess.check_call(["ip", "link", "set", "node2", "down"])
        try:
            next(line for line in job.stdout if "lost the node node2" in line)
            assert len(trainers) == 2 and not pids_on("node2").intersection(trainers)
        finally:
            subprocess.check_call(["ip", "link", "set", "node2", "up"])
        print(job.stdout.read())
    result = result_of(job.returncode)
    assert any("not through an injected fault" in finding["message"] for finding in result["findings"])
    assert nodes_of(result, 1) == ["node1"] * 4


def test_agents_stop_their_tasks_when_the_coordinator_is_killed():
    launch = "echo coordinator $$; exec derail launch --nodes=2 -n 2 -- sh -c 'echo task $$; exec sleep 600'"
    # The allocation lasts until this test lets go of it, so that it is not Slurm which ends the tasks.
    script = ["sh", "-c", 'sh -c "$0"; read done; [ -z "$done" ]', launch]
    with subprocess.Popen(
        [*ALLOCATE, *script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as job:
        pids = (int(line.split()[-1]) for line in job.stdout if "coordinator" in line or "]: task" in line)
        coordinator, tasks = next(pids), [next(pids), next(pids)]
        helpers = Path(f"/proc/{coordinator}/task/{coordinator}/children").read_text().split()
        handles = [os.pidfd_open(int(pid)) for pid in [*tasks, *helpers]]
        os.kill(coordinator, signal.SIGKILL)
        for handle in handles:
            assert select.select([handle], [], [], 60)[0]


def test_a_job_array_explores_in_shards():
    Path("job").mkdir()
    Path("job/train.py").write_text((ROOT / "examples/plain/train.py").read_text())
    recipe = [ROOT / "examples/slurm/explore-in-shards", "3", "../out", "--", "python3", "train.py"]
    assert subprocess.call(recipe, cwd="job") == 1
    summary = Path("out/summary.md").read_text()
    assert summary.startswith("## derail: FAIL")
    assert "from 3 of 3 shards" in summary
    (result,) = json.loads(Path("out/report.json").read_text())["scenarios"]
    assert [finding["kind"] for finding in result["findings"] if finding["severity"] == "error"] == [
        "resume-failed"
    ]


def test_mpirun_starts_the_agents():
    # In place of ssh. Its arguments are the host and a command.
    Path("enter").write_text(
        '#!/bin/sh\nnode=$1; shift\nexec ip netns exec "$node" unshare --uts sh -c "hostname $node; $*"\n'
    )
    Path("enter").chmod(0o755)
    mpirun = "mpirun --allow-run-as-root --host node1,node2 --mca plm rsh"
    mpirun += f" --mca plm_rsh_agent {Path('enter').resolve()}"
    fault = {"do": "node-loss", "target": "worker-0", "when": {"step": 14}}
    result = run({**TRAINER, "faults": [fault]}, "--launcher", mpirun, prefix=[])
    assert nodes_of(result, 1) == ["node2"] * 4
