"""Lightning with its default progress bar and logger, on made-up data.

With --default-folder it saves under lightning_logs/version_N, and each start looks for `last` in a new one.
"""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--default-folder", action="store_true")
parser.add_argument("--folder", default="checkpoints", help="it may be an s3:// URL")
parser.add_argument("--resume", default="last", help="the checkpoint to go on from")
options = parser.parse_args()


class Regression(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        inputs, targets = batch
        loss = torch.nn.functional.mse_loss(self.net(inputs), targets)
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=1e-2)


lightning.seed_everything(0)
inputs = torch.randn(16, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4)
checkpoint = ModelCheckpoint(dirpath=None if options.default_folder else options.folder, save_last=True)
trainer = lightning.Trainer(max_epochs=4, accelerator="cpu", callbacks=[checkpoint])
trainer.fit(Regression(), loader, ckpt_path=options.resume)
