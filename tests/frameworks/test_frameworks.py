"""The real frameworks, each from its environment under .deps."""

import os
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
STEPS = r"step (?P<step>\d+) loss (?P<loss>\S+)"


@pytest.mark.parametrize(
    "file", sorted(EXAMPLES.glob("[!g]*/*.yaml")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_scenario(derail, use, file):
    use(file.parent.name)
    derail.run(file).assert_passed()


CALLBACKS = {
    "keras": """
import os; os.environ["KERAS_BACKEND"] = "torch"
import keras, numpy as np
from derail.keras import DerailCallback
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile(optimizer="sgd", loss="mse")
model.fit(np.ones((4, 1)), np.ones(4), batch_size=1, epochs=2, verbose=0, callbacks=[DerailCallback()])
""",
    "lightning": """
import lightning, torch
from derail.lightning import DerailCallback
class Model(lightning.LightningModule):
    def __init__(self): super().__init__(); self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch): return self.layer(batch).square().sum()
    def configure_optimizers(self): return torch.optim.SGD(self.parameters(), lr=0.1)
trainer = lightning.Trainer(max_epochs=2, accumulate_grad_batches=2, callbacks=[DerailCallback()])
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(8, 1)))
""",
}


@pytest.mark.parametrize("framework", CALLBACKS)
def test_callback(derail, use, framework):
    use(framework)
    scenario = {
        "roles": {"worker": {"command": ["python", "-c", CALLBACKS[framework]]}},
        "network": "private",
        "faults": [{"do": "exit", "code": 9, "when": {"step": 6}}],
        "expect": {"outcome": "failed", "values": [{"name": "loss", "step": 6, "above": -1}]},
    }
    result = derail.run(scenario)
    result.assert_passed()
    assert "fault: exit on worker-0 after step 6" in result.output


RESUMING = {
    "huggingface": """
import os, torch, transformers
from derail.huggingface import DerailCallback
class Model(torch.nn.Linear):
    def forward(self, x): return {"loss": super().forward(x).square().mean()}
transformers.set_seed(1)
model, rows = Model(3, 1), [{"x": row} for row in torch.randn(80, 3)]
settings = transformers.TrainingArguments("ckpt", max_steps=9, save_steps=4, logging_steps=3, use_cpu=True)
trainer = transformers.Trainer(model, settings, train_dataset=rows, callbacks=[DerailCallback()])
trainer.train(os.path.exists("ckpt/checkpoint-4"))
torch.save(model.state_dict(), "final")
""",
    "keras": """
import os; os.environ["KERAS_BACKEND"] = "torch"
import keras, numpy as np
from derail.keras import DerailCallback
keras.utils.set_random_seed(1)
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(gradient_accumulation_steps=3), "mse")
callbacks = [DerailCallback(), keras.callbacks.BackupAndRestore("ckpt")]
model.fit(np.ones((12, 1)), np.ones(12), batch_size=1, epochs=2, verbose=0, callbacks=callbacks)
with open("final", "wb") as file: np.savez(file, *model.get_weights())
""",
}


@pytest.mark.parametrize("framework", RESUMING)
def test_a_callback_reports_the_same_steps_after_a_resume(derail, use, framework, tmp_path):
    use(framework)
    scenario = {
        "source": str(tmp_path),
        "roles": {"worker": {"command": ["python", "-c", RESUMING[framework]]}},
        "network": "private",
        "checkpoints": "ckpt",
        "restart": "group",
        "faults": [{"do": "kill", "when": {"step": 5}}],
        "expect": {"same_as_baseline": ["final"], "resumed_at": 4},
    }
    derail.run(scenario).assert_passed()


SAVER = """
import os, torch
with open(os.environ["PIDS"], "a") as file: print(os.getpid(), file=file)
os.makedirs("ckpt", exist_ok=True)
torch.save(torch.ones(1), "ckpt/new")
os.rename("ckpt/new", "ckpt/state")
with open("final", "w") as file: file.write("done")
"""


def test_killed_warm_forks_leave_no_openmp_registration(derail, use, monkeypatch, tmp_path):
    use("torch")
    job, pids = tmp_path / "job", tmp_path / "pids"
    job.mkdir()
    (job / "train.py").write_text(SAVER)
    monkeypatch.setenv("PIDS", str(pids))
    result = derail.explore(["python", "train.py"], job, checkpoints="ckpt", compare="final", warm="always")
    assert "modules imported ahead" in result.output
    names = [f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}" for pid in pids.read_text().split()]
    assert names
    assert not [name for name in names if os.path.exists(name)]


TORCHRUN = "torchrun --standalone --nproc-per-node 2"


def explore_stock(derail, use, command):
    use("torch")
    result = derail.explore(command.split(), EXAMPLES / "stock", network="private")
    print(result.output)
    return result


@pytest.mark.parametrize(
    "command",
    [
        "python transformers_trainer.py --complete-only",
        "python lightning_trainer.py",
        f"{TORCHRUN} accelerate_loop.py",
    ],
    ids=["transformers", "lightning", "accelerate"],
)
def test_a_correct_stock_trainer_passes_without_a_warning(derail, use, command):
    result = explore_stock(derail, use, command)
    result.assert_passed()
    assert result.findings == []


@pytest.mark.parametrize(
    ("command", "kind", "words"),
    [
        (
            "python transformers_trainer.py",
            "resume-failed",
            ["a save can tear", "out/checkpoint-", "transformers/trainer.py"],
        ),
        (
            "python lightning_trainer.py --default-folder",
            "lost-progress",
            ["the resume looked in lightning_logs/version_1"],
        ),
        (
            f"{TORCHRUN} accelerate_loop.py --forget-scheduler",
            "diverged",
            # After the second save only the last update changes, and rank 1's copy of that is never saved.
            ["scheduler on rank-", "proved"],
        ),
    ],
    ids=["transformers", "lightning", "accelerate"],
)
def test_a_broken_stock_trainer_fails_for_its_one_reason(derail, use, command, kind, words):
    result = explore_stock(derail, use, command)
    assert [finding.kind for finding in result.findings if finding.severity != "warning"] == [kind]
    result.assert_found(kind)
    assert [word for word in words if word not in result.output] == []
    assert "scheduler on rank-1" not in result.output  # Rank 0 needs it at every crash point.


def test_orbax_as_a_stock_trainer_has_every_point_judged_by_its_own_saves(derail, use):
    use("jax")
    result = derail.explore(
        ["python", "train.py"], EXAMPLES / "jax", tasks=2, conventions="jax", network="private"
    )
    print(result.output)
    result.assert_passed()
    assert "_METADATA" in result.output
    kills = result.report["scenarios"][0]["exploration"]["faults"]["kill"]
    assert kills["untried"] == 0
    assert kills["tried"] < kills["points"] / 5


PADDLE = {"tasks": 2, "conventions": "paddle", "compare": "final.npz"}
TENSORFLOW = {"tasks": 2, "conventions": "tensorflow", "compare": "model.h5", "grace": 1}
# What docs/frameworks.md reports: the folder, the command, the flags, and the kinds of finding.
EXPLORATIONS = {
    "dcp-any-folder": (
        "pytorch",
        "dcp.py --any-folder",
        {"tasks": 2, "compare": "final.npz"},
        ["resume-failed"],
    ),
    "dcp": ("pytorch", "dcp.py", {"tasks": 2, "compare": "final.npz"}, []),
    "keras": ("keras", "train.py", {"compare": "final.keras"}, ["resume-failed", "diverged"]),
    "keras-dropout": (
        "keras",
        "train.py --dropout 0.2",
        {"compare": "final.keras"},
        ["resume-failed", "diverged"],
    ),
    "huggingface": (
        "huggingface",
        "train.py",
        {"compare": "final/model.safetensors"},
        ["resume-failed", "diverged"],
    ),
    "huggingface-complete-only": (
        "huggingface",
        "train.py --complete-only",
        {"compare": "final/model.safetensors"},
        [],
    ),
    "orbax": ("jax", "train.py", {"tasks": 2, "conventions": "jax", "compare": "final.npy", "grace": 1}, []),
    "paddle-in-place": ("paddle", "collective.py --in-place", PADDLE, ["resume-failed"]),
    "paddle": ("paddle", "collective.py", PADDLE, []),
    "tensorflow": ("tensorflow", "train.py --epochs 3", TENSORFLOW, ["resume-failed"]),
    "tensorflow-keep-backup": ("tensorflow", "train.py --epochs 3 --keep-backup", TENSORFLOW, []),
}


@pytest.mark.skipif(
    "DERAIL_EXPLORE" not in os.environ, reason="takes minutes each; set DERAIL_EXPLORE to a budget"
)
@pytest.mark.parametrize("name", EXPLORATIONS)
def test_exploration(derail, use, name, tmp_path):
    folder, command, flags, kinds = EXPLORATIONS[name]
    if name == "tensorflow":
        for file in ("ckpt-3.data-00000-of-00001", "ckpt-3.index", "checkpoint"):
            (tmp_path / file).touch()
        if os.listdir(tmp_path)[0] == "checkpoint":
            pytest.skip("this disk lists the backup's pointer first, so its removal is safe here")
    use(folder)
    common = {
        "checkpoints": "ckpt",
        "progress": STEPS,
        "network": "private",
        "budget": os.environ["DERAIL_EXPLORE"],
    }
    result = derail.explore(["python", *command.split()], EXAMPLES / folder, **common, **flags)
    print(result.output)
    result.assert_found(*kinds) if kinds else result.assert_passed()


@pytest.mark.skipif(
    "DERAIL_EXHAUSTIVE" not in os.environ,
    reason="takes minutes to hours each; set DERAIL_EXHAUSTIVE to 1, or to a shard such as 3/8",
)
@pytest.mark.parametrize("name", EXPLORATIONS)
def test_trying_every_point_cold_gives_the_same_findings_and_map(derail, use, name):
    modes = runpy.run_path(ROOT / "tests/support/modes.py")
    folder, command, flags, _ = EXPLORATIONS[name]
    use(folder)

    def explore(**more):
        common = {"checkpoints": "ckpt", "progress": STEPS, "network": "private"}
        result = derail.explore(["python", *command.split()], EXAMPLES / folder, **common, **flags, **more)
        print(result.output)
        return result.report["scenarios"][0]

    if "/" in (shard := os.environ["DERAIL_EXHAUSTIVE"]):
        short = explore(budget=os.environ.get("DERAIL_EXPLORE", "24h"))
        compared = modes["compare_with_a_shard"](short, explore(exhaustive=True, shard=shard))
        print(f"{compared} points agree")
        assert compared > 0
    else:
        modes["assert_same_outcome"](explore(), explore(exhaustive=True))
