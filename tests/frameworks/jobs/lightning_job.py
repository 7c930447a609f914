"""Lightning with a shuffled loader, whose generator is in none of its checkpoints. It prints nothing.

With `mid-epoch` it saves every third step and does not shuffle. With `cuda` it trains on a GPU. With
`two-ranks` it starts a second rank, does not shuffle, and prints its steps.
"""

import os
import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

IS_MID_EPOCH = "mid-epoch" in sys.argv
RANKS = 2 if "two-ranks" in sys.argv else 1


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])

    def on_train_batch_end(self, *_):
        if RANKS > 1:
            os.write(1, f"step {self.global_step} norm {self.net[0].weight.norm().item()!r}\n".encode())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)


lightning.seed_everything(0)
inputs = torch.randn(16 * RANKS, 4)
loader = DataLoader(
    TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)),
    batch_size=4,
    shuffle=RANKS == 1 and not IS_MID_EPOCH,
)
checkpoint = ModelCheckpoint("ckpt", save_last=True, every_n_train_steps=3 if IS_MID_EPOCH else None)
trainer = lightning.Trainer(
    max_epochs=4,
    accelerator="cuda" if "cuda" in sys.argv else "cpu",
    devices=RANKS,
    callbacks=[checkpoint],
    logger=False,
    enable_progress_bar=False,
)
model = Regression()
trainer.fit(model, loader, ckpt_path="last")
if trainer.is_global_zero:
    torch.save(model.state_dict(), "final.pt")
