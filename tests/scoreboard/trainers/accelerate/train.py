"""A loop with `save_state` after each epoch. With --mended a folder gets its name only once it is whole."""

import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator(cpu=True)
set_seed(0)
inputs = torch.randn(16, 4)
loader = DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=4, shuffle=True)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=3, gamma=0.5)
model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)

finished = [int(folder.name.removeprefix("epoch_")) for folder in Path("out").glob("epoch_*")]
if finished:
    accelerator.load_state(f"out/epoch_{max(finished)}")
for epoch in range(max(finished, default=-1) + 1, 4):
    for batch, targets in loader:
        loss = torch.nn.functional.mse_loss(model(batch), targets)
        accelerator.backward(loss)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    accelerator.print(f"epoch {epoch}: loss {loss.item():.4f}")
    if "--mended" in sys.argv:
        accelerator.save_state("out/saving")
        Path("out/saving").rename(f"out/epoch_{epoch}")
    else:
        accelerator.save_state(f"out/epoch_{epoch}")
accelerator.save_model(model, "out/final")
