"""MMEngine's `Runner` with `resume=True`. With --mended it may load its pickle, and repairs its pointer."""

import os
import sys
from pathlib import Path

import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner
from torch.utils.data import TensorDataset


class Regression(BaseModel):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))

    def forward(self, inputs, targets, mode):
        return {"loss": torch.nn.functional.mse_loss(self.net(inputs), targets)}


if "--mended" in sys.argv:
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"
    pointer = Path("work_dir/last_checkpoint")
    if pointer.exists() and not Path(pointer.read_text()).is_file():
        pointer.write_text(str(max(pointer.parent.absolute().glob("epoch_*.pth"))))

torch.manual_seed(0)
inputs = torch.randn(16, 4)
Runner(
    model=Regression(),
    work_dir="work_dir",
    train_dataloader={
        "dataset": TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)),
        "batch_size": 4,
        "sampler": {"type": "DefaultSampler", "shuffle": True},
        "collate_fn": {"type": "default_collate"},
    },
    optim_wrapper={"optimizer": {"type": "SGD", "lr": 0.01, "momentum": 0.9}},
    train_cfg={"by_epoch": True, "max_epochs": 4},
    randomness={"seed": 0},
    resume=True,
).train()
