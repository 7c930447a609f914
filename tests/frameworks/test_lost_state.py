"""Lost state and exact steps in the real frameworks. One kill each keeps these short."""

import subprocess
from pathlib import Path

import pytest

JOBS = Path(__file__).resolve().parent / "jobs"
TORCHRUN = "torchrun --standalone --nproc-per-node 2"


def crash(derail, command, step, output="final.pt", source=JOBS, checkpoints="ckpt", **expect):
    result = derail.run(
        {
            "source": str(source),
            "roles": {"worker": {"command": command.split()}},
            "network": "private",
            "checkpoints": checkpoints,
            "restart": "group",
            "faults": [{"do": "kill", "when": {"step": step}}],
            "expect": {"same_state": [output], **expect},
        }
    )
    print(result.output)
    return result


def lost(result):
    parts = [part for finding in result.findings for part in finding.lost_state]
    assert all(part["proved"] for part in parts)
    return {(part["kind"], part["name"], part["rank"], part["why"]) for part in parts}


def test_lightning_has_exact_steps_and_loses_the_generator_of_its_shuffled_loader(derail, use):
    use("torch")
    result = crash(derail, "python lightning_job.py", 10, resumed_at=8)
    result.assert_found("diverged")
    assert "resumed from step 8 after reaching step 10" in result.output
    assert lost(result) == {("random", "torch.default_generator", 0, "not-saved")}
    assert "takes the same samples in another order" in result.output


def test_keras_loses_the_generator_of_its_dropout(derail, use):
    use("keras")
    result = crash(
        derail,
        "python train.py --dropout 0.2",
        6,
        "final.keras",
        JOBS.parents[2] / "examples/keras",
        resumed_at=4,
    )
    result.assert_found("diverged")
    assert lost(result) == {("random", "torch.default_generator", 0, "not-saved")}


def test_keras_loses_the_counter_that_seeds_its_shuffle(derail, use):
    use("keras")
    job = JOBS.parents[1] / "scoreboard/trainers/keras"
    result = crash(derail, "python train.py", 10, "model.keras", job, "backup", resumed_at=8)
    assert lost(result) == {("variable", "epoch_iterator.data_adapter._epoch", 0, "not-saved")}
    assert "or make the order of each epoch follow from the epoch's number" in result.output


def test_state_that_one_rank_of_two_loses(derail, use):
    use("torch")
    result = crash(derail, f"{TORCHRUN} torch_loop.py random rank-1", 10)
    assert lost(result) == {("random", "torch.default_generator", 1, "not-restored")}


def test_a_generator_that_is_restored_too_early_and_samples_that_are_repeated(derail, use):
    use("torch")
    result = crash(derail, "python torch_loop.py early samples workers", 10)
    assert lost(result) == {
        ("random", "torch.default_generator", 0, "changed-after-restore"),
        ("data", "position of loader", 0, "unknown"),
    }
    assert "repeats 8 samples" in result.output
    assert "skips 8 samples" in result.output


def test_a_scaler(derail, use):
    use("torch")
    assert lost(crash(derail, "python torch_loop.py scaler", 10)) == {("scaler", "scaler", 0, "not-restored")}


def test_a_watched_run_ends_bit_for_bit_as_an_unwatched_one(derail, use, tmp_path):
    use("torch")
    subprocess.run(["python", JOBS / "torch_loop.py", "workers"], cwd=tmp_path, check=True)
    command = f"python torch_loop.py workers && cmp final.pt {tmp_path}/final.pt"
    result = derail.run(
        {
            "source": str(JOBS),
            "roles": {"worker": {"command": ["sh", "-c", command]}},
            "network": "private",
            "checkpoints": "ckpt",
            "restart": "group",
            "faults": [{"do": "kill", "when": {"step": 10}}],
            "expect": {"same_state": ["final.pt"], "exact_state": True},
        }
    )
    result.assert_passed()
    assert "has the exact state" in result.output


HUGE_VIEWS = """
import numpy, torch
from derail_state.values import Digests
side = 1 << 20
for make in (
    lambda value: torch.sparse_coo_tensor([[0], [1]], [value], (side, side)),
    lambda value: torch.tensor(value).expand(side, side),
    lambda value: numpy.broadcast_to(value, (side, side)),
):
    assert Digests().of(make(1.0)) == Digests().of(make(1.0)) != Digests().of(make(2.0))
"""


def test_an_array_that_would_take_terabytes_if_it_were_dense_has_a_digest(use):
    use("torch")
    subprocess.run(["python", "-B", "-c", HUGE_VIEWS], cwd=JOBS.parents[2] / "supervisor/python", check=True)


def test_tf_keras_has_exact_steps_and_loses_its_optimizer(derail, use):
    use("tensorflow")
    result = crash(derail, "python tf_keras_job.py", 6, "final.npz", resumed_at=4)
    assert "resumed from step 4 after reaching step 6" in result.output
    assert [kind for kind, *_ in lost(result)] == ["optimizer"]


def test_pytrees_in_jax(derail, use):
    use("jax")
    result = crash(derail, "python jax_loop.py key optimizer average", 10, "final.pkl")
    assert lost(result) == {
        ("random", "key", 0, "not-restored"),
        ("optimizer", "moments[0]", 0, "not-restored"),
        ("variable", "average", 0, "not-restored"),
    }


def test_a_torch_job_with_noise_and_no_seed(derail, use):
    use("torch")
    result = crash(derail, "python torch_loop.py noisy unseeded", 10)
    result.assert_passed()
    assert "has the exact state" in result.output


def test_the_generator_of_a_gpu(derail, use):
    use("torch")
    if subprocess.run(
        ["python", "-c", "import torch; torch.zeros(1, device='cuda')"], capture_output=True
    ).returncode:
        pytest.skip("PyTorch has no GPU here")
    result = crash(derail, "python torch_loop.py cuda noisy random", 10)
    assert lost(result) == {("random", "torch.cuda.default_generators[0]", 0, "not-restored")}
