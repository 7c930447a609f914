"""Trains 100 million parameters with Adam, and keeps its last save.

Usage: large_model.py [STEPS SAVE_EVERY]
"""

import os
import sys

import torch
from torch import nn

STEPS, SAVE_EVERY = map(int, sys.argv[1:] or (30, 10))
WIDTH, LAYERS = 2048, 24

torch.manual_seed(0)
model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
os.makedirs("ckpt", exist_ok=True)
start = 0
if os.path.exists("ckpt/last"):
    saved = torch.load("ckpt/last")
    model.load_state_dict(saved.pop("model"))
    optimizer.load_state_dict(saved.pop("optimizer"))
    start = saved["step"]
for step in range(start + 1, STEPS + 1):
    inputs = torch.randn(8, WIDTH, generator=torch.Generator().manual_seed(step))
    optimizer.zero_grad()
    (model(inputs) - inputs).square().mean().backward()
    optimizer.step()
    print(f"step {step}")
    if step % SAVE_EVERY == 0 and step < STEPS:
        torch.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "ckpt/new"
        )
        os.replace("ckpt/new", "ckpt/last")
