"""Lightning with a folder in a bucket. With --mended it names the checkpoint, and saves its generator."""

import sys

import fsspec
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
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


lightning.seed_everything(0)
inputs = torch.randn(16, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4, shuffle=True)
saver = ModelCheckpoint(dirpath="s3://runs/demo", save_last=True)
trainer = lightning.Trainer(max_epochs=4, accelerator="cpu", callbacks=[saver])
last = "s3://runs/demo/last.ckpt"
trainer.fit(
    Regression(), loader, ckpt_path=last if MENDED and fsspec.filesystem("s3").exists(last) else "last"
)
