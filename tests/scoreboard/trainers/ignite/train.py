"""Ignite's `Checkpoint` handler. With --mended the job is deterministic, syncs, and stops if it is done."""

import sys
from pathlib import Path

import durable
import torch
from ignite.engine import Events, create_supervised_trainer
from ignite.handlers import Checkpoint, DiskSaver, global_step_from_engine
from ignite.utils import manual_seed
from torch.utils.data import DataLoader, TensorDataset

MENDED = "--mended" in sys.argv


class SyncedSaver(DiskSaver):
    def __call__(self, checkpoint, filename, metadata=None):
        super().__call__(checkpoint, "part", metadata)
        durable.rename(self.dirname / "part", self.dirname / filename)


manual_seed(0)
inputs = torch.randn(16, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4, shuffle=True)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
trainer = create_supervised_trainer(model, optimizer, torch.nn.MSELoss(), deterministic=MENDED)

to_save = {"trainer": trainer, "model": model, "optimizer": optimizer}
saver = (SyncedSaver if MENDED else DiskSaver)("checkpoints", require_empty=False)
handler = Checkpoint(to_save, saver, n_saved=2, global_step_transform=global_step_from_engine(trainer))
trainer.add_event_handler(Events.EPOCH_COMPLETED, handler)


@trainer.on(Events.EPOCH_COMPLETED)
def log_loss(engine):
    print(f"Epoch[{engine.state.epoch}] Loss: {engine.state.output:.2f}")


if saved := sorted(Path("checkpoints").glob("checkpoint_*.pt")):
    Checkpoint.load_objects(to_load=to_save, checkpoint=torch.load(saved[-1], weights_only=False))
if not MENDED or trainer.state.epoch < 4:
    trainer.run(loader, max_epochs=4)
