"""Lightning with `save_last`. With --mended it saves the generator that shuffles its data, and syncs."""

import sys

import durable
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO
from torch.utils.data import DataLoader, TensorDataset

MENDED = "--mended" in sys.argv


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))

    def training_step(self, batch):
        inputs, targets = batch
        loss = torch.nn.functional.mse_loss(self.net(inputs), targets)
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-2)

    def on_save_checkpoint(self, checkpoint):
        if MENDED:
            checkpoint["random"] = torch.get_rng_state()

    def on_load_checkpoint(self, checkpoint):
        if MENDED:
            torch.set_rng_state(checkpoint["random"])


class SyncedIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint, path, storage_options=None):
        super().save_checkpoint(checkpoint, f"{path}.part")
        durable.rename(f"{path}.part", path)


lightning.seed_everything(0)
inputs = torch.randn(16, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4, shuffle=True)
saver = ModelCheckpoint(dirpath="checkpoints", save_last=True)
plugins = [SyncedIO()] if MENDED else []
trainer = lightning.Trainer(max_epochs=4, accelerator="cpu", callbacks=[saver], plugins=plugins)
trainer.fit(Regression(), loader, ckpt_path="last")
