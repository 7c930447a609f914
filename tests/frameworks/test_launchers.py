"""Two ranks under the real launchers: they are told apart, and their answers to signals are judged."""

import shutil
from pathlib import Path

import pytest

JOBS = Path(__file__).resolve().parent / "jobs"
PROGRESS = r"step (?P<step>\d+) (?:loss \S+ )?norm (?P<norm>\S+)"
TORCHRUN = "torchrun --standalone --nproc-per-node 2"
ACCELERATE = "accelerate launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 accelerate_job.py"
LIGHTNING = "python lightning_job.py two-ranks"
MPIRUN = "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 2 python ddp_job.py"
DEEPSPEED = "deepspeed --num_gpus 2 ddp_job.py"
AT_A_SAVE = {"file": {"op": "rename", "path": "ckpt/*", "by": "all"}}


@pytest.fixture
def run(derail, use):
    def run(command, *faults, framework="torch", **keys):
        use(framework)
        scenario = {
            "source": str(JOBS),
            "roles": {"worker": {"command": command.split()}},
            "network": "private",
            "checkpoints": "ckpt",
            "restart": "group",
            "faults": list(faults),
            "expect": {"same_state": ["final.pt"]},
        }
        result = derail.run(scenario | keys)
        print(result.output)
        return result

    return run


def line_with(job, text):
    lines = (JOBS / job).read_text().splitlines()
    return f"{job}:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def ranks_of(result):
    scenario = result.report["scenarios"][0]
    return {rank["rank"]: rank for rank in scenario["exits"][0]["ranks"]}


@pytest.mark.parametrize(
    "command",
    [f"{TORCHRUN} accelerate_job.py", ACCELERATE, LIGHTNING, "python ddp_job.py spawn", MPIRUN, DEEPSPEED],
)
def test_one_rank_is_killed_at_its_own_step_and_the_ranks_agree(run, command):
    if command == MPIRUN and not shutil.which("mpirun"):
        pytest.skip("./dev frameworks has not installed Open MPI")
    fault = {"do": "kill", "target": "rank-1", "when": {"step": 6}}
    framework = "torch-extras" if command == DEEPSPEED else "torch"
    expect = {"same_state": ["final.pt"], "ranks_agree": True}
    result = run(command, fault, framework=framework, progress=PROGRESS, expect=expect)
    result.assert_passed()
    assert "the ranks agree on norm" in result.output
    assert (ranks_of(result)[1]["signal"], len(ranks_of(result))) == ("SIGKILL", 2)


def test_the_ranks_under_paddles_launcher_have_their_own_steps(run):
    command = "python -m paddle.distributed.launch --nproc_per_node 2 --host 127.0.0.1 collective.py"
    fault = {"do": "kill", "target": "rank-1", "when": {"step": 6}}
    keys = {"source": str(JOBS.parents[2] / "examples/paddle"), "progress": PROGRESS}
    result = run(
        command, fault, framework="paddle", expect={"same_state": ["final.npz"], "ranks_agree": True}, **keys
    )
    result.assert_passed()
    assert "the ranks agree on norm" in result.output
    assert (ranks_of(result)[1]["signal"], len(ranks_of(result))) == ("SIGKILL", 2)


@pytest.mark.parametrize("command", [f"{TORCHRUN} accelerate_job.py", "python ddp_job.py spawn", LIGHTNING])
def test_ranks_that_have_lost_their_launcher_end(run, command):
    fault = {"do": "kill", "target": "rank-1", "process": "launcher", "when": AT_A_SAVE}
    result = run(command, fault, progress=PROGRESS, hang_timeout="1m")
    result.assert_passed()
    assert ranks_of(result)[1]["signal"] != "SIGKILL"


@pytest.mark.parametrize("command", [f"{TORCHRUN} accelerate_job.py", ACCELERATE])
def test_the_launcher_passes_a_warning_on_and_the_emergency_save_is_timed(run, command):
    fault = {
        "do": "preempt",
        "process": "all",
        "when": {"line": line_with("accelerate_job.py", "optimizer.step()"), "nth": 6},
    }
    result = run(command, fault, progress=PROGRESS, grace="20s")
    result.assert_passed()
    assert ("the job had saved" in result.output, result.findings) == (True, [])


def test_ranks_that_decide_alone_hang_until_torchrun_kills_them(run):
    fault = {"do": "preempt", "process": "all", "when": {"step": 5}}
    result = run(f"{TORCHRUN} accelerate_job.py alone", fault, progress=PROGRESS, grace="2m")
    result.assert_found("hang")
    assert "its own launcher" in result.output


@pytest.mark.parametrize(
    ("command", "target", "kind"),
    [("python lightning_job.py mid-epoch", "all", "early-success"), (LIGHTNING, "rank-1", "hang")],
)
def test_lightnings_answer_to_a_warning(run, command, target, kind):
    """It exits with 0. With several ranks, its handler starts a broadcast that the others do not expect."""
    fault = {
        "do": "preempt",
        "target": target,
        "when": {"line": line_with("lightning_job.py", "mse_loss"), "nth": 6},
    }
    result = run(command, fault, grace="20s", **({"progress": PROGRESS} if command == LIGHTNING else {}))
    assert {finding.kind for finding in result.findings} & {"early-success", "hang"} == {kind}


def test_the_exceptions_of_a_gpu_have_pytorchs_types(run):
    faults = [
        {"do": "raise", "error": error, "when": AT_A_SAVE | {"attempt": attempt}}
        for attempt, error in enumerate(["cuda-out-of-memory", "collective-error"])
    ]
    result = run("python torch_loop.py", *faults)
    result.assert_passed()
    assert "torch.OutOfMemoryError: CUDA out of memory" in result.output
    assert "torch.distributed.DistBackendError: NCCL error" in result.output
