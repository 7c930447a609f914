"""An Accelerate loop that saves with `save_state` after each epoch. Start it with torchrun.

With --forget-scheduler the scheduler is not handed to Accelerate, which then does not save it.
"""

import argparse
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader, TensorDataset
from tqdm.auto import tqdm

parser = argparse.ArgumentParser()
parser.add_argument("--forget-scheduler", action="store_true")
options = parser.parse_args()
EPOCHS = 3

accelerator = Accelerator(cpu=True)
set_seed(0)
inputs = torch.randn(24, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=4, gamma=0.5)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
if not options.forget_scheduler:
    accelerator.register_for_checkpointing(scheduler)

finished = [int(folder.name.removeprefix("epoch_")) for folder in Path("out").glob("epoch_*")]
first_epoch = max(finished, default=-1) + 1
if finished:
    accelerator.load_state(f"out/epoch_{first_epoch - 1}", map_location="cpu")

bar = tqdm(
    total=EPOCHS * len(loader),
    initial=first_epoch * len(loader),
    disable=not accelerator.is_local_main_process,
)
for epoch in range(first_epoch, EPOCHS):
    for batch, targets in loader:
        loss = torch.nn.functional.mse_loss(model(batch), targets)
        accelerator.backward(loss)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        bar.update(1)
    accelerator.save_state("out/saving")
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        Path("out/saving").rename(f"out/epoch_{epoch}")
    accelerator.wait_for_everyone()

accelerator.save_model(model, "out/final")
accelerator.end_training()
