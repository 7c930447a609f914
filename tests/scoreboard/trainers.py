"""The trainers of the scoreboard. Each has a folder under trainers/, and `./dev` installs it."""

from dataclasses import dataclass

OPENCLIP = (
    "python -m open_clip_train.main --model local-dir:model --train-data pairs.csv --batch-size 4 --epochs 4"
    " --warmup 2 --workers 0 --precision fp32 --device cpu --name run --resume latest"
)


@dataclass(frozen=True)
class Trainer:
    title: str
    environment: str
    packages: str  # Whose versions the page gives. The first is the trainer.
    command: str = "python train.py"
    mend: str = ""  # What `--mended` changes.
    saves_atomically: bool = False  # Otherwise a kill already does what a power loss would.
    bucket: str = ""  # Where it saves, if that is not on the disk.
    takes_hours: bool = False  # Then it runs only if it is named.

    def flags(self):
        faults = "kill,preempt" + ",power-loss" * self.saves_atomically
        return f"--checkpoints {self.bucket} " * bool(self.bucket) + f"--faults {faults}"


TRAINERS = {
    "transformers": Trainer(
        "Transformers",
        "torch",
        "transformers torch",
        mend="remove a folder whose `trainer_state.json` does not load",
    ),
    "lightning": Trainer(
        "Lightning",
        "torch",
        "lightning torch",
        mend="save PyTorch's generator in `on_save_checkpoint`, and a `CheckpointIO` that syncs",
        saves_atomically=True,
    ),
    "lightning-s3": Trainer(
        "Lightning on S3",
        "s3",
        "lightning s3fs torch",
        mend="resume from the URL of `last.ckpt`, and save PyTorch's generator",
        bucket="s3://runs/demo",
    ),
    "accelerate": Trainer(
        "Accelerate", "torch", "accelerate torch", mend="save under another name, and rename the folder"
    ),
    "keras": Trainer("Keras", "torch", "keras torch"),
    "tf-keras": Trainer(
        "tf-keras",
        "tensorflow",
        "tf-keras tensorflow-cpu",
        mend="keep a synced copy of each backup, and start from the newest",
        saves_atomically=True,
    ),
    "flax": Trainer(
        "Flax with Orbax",
        "jax",
        "flax orbax-checkpoint jax",
        mend="sync each save and then mark it, and remove unmarked saves at the start",
        saves_atomically=True,
    ),
    "ray": Trainer("Ray Train", "ray", "ray torch", takes_hours=True),
    "composer": Trainer(
        "Composer",
        "vision",
        "composer torch",
        mend="`save_overwrite=True`, a lost `latest` link put back, and no `fit` once the run is done",
    ),
    "ignite": Trainer(
        "Ignite",
        "small",
        "pytorch-ignite torch",
        mend="`deterministic=True`, a `DiskSaver` that syncs, and no `run` once the run is done",
        saves_atomically=True,
    ),
    "openclip": Trainer("OpenCLIP", "vision", "open_clip_torch torch", OPENCLIP),
    "pykeen": Trainer("PyKEEN", "small", "pykeen torch"),
    "xgboost": Trainer(
        "XGBoost", "small", "xgboost-cpu", mend="a callback that renames each file into place"
    ),
    "stable-baselines3": Trainer("stable-baselines3", "small", "stable-baselines3 torch"),
    "catboost": Trainer(
        "CatBoost", "other", "catboost", mend="a callback that syncs the folder", saves_atomically=True
    ),
    "mmengine": Trainer(
        "MMEngine",
        "other",
        "mmengine-lite torch",
        mend="`TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1`, and a torn `last_checkpoint` written again",
    ),
}
