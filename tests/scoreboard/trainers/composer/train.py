"""Composer with `autoresume`.

With --mended it restores the link to the newest save, may replace a torn one, and stops if it is done.
"""

import sys
from pathlib import Path

import torch
from composer import Trainer
from composer.models import ComposerClassifier
from composer.utils import dist, reproducibility
from torch.utils.data import DataLoader, TensorDataset

MENDED = "--mended" in sys.argv
reproducibility.seed_all(0)
data = TensorDataset(torch.randn(16, 4), torch.arange(16) % 2)
net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(0.1), torch.nn.Linear(8, 2))
model = ComposerClassifier(net, num_classes=2)
latest, saves = Path("checkpoints/latest-rank0.pt"), sorted(Path("checkpoints").glob("ep*.pt"))
if MENDED and len(saves) > 1 and not latest.exists():  # Composer removes the link before it makes the next.
    latest.symlink_to(saves[-1].name)
trainer = Trainer(
    model=model,
    train_dataloader=DataLoader(data, batch_size=4, sampler=dist.get_sampler(data, shuffle=True)),
    optimizers=torch.optim.Adam(model.parameters(), lr=1e-2),
    max_duration="4ep",
    run_name="run",
    save_folder="checkpoints",
    autoresume=True,
    save_overwrite=MENDED,
    seed=0,
)
if not MENDED or trainer.state.timestamp.epoch < 4:
    trainer.fit()
