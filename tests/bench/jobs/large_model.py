"""Trains 100 million parameters with Adam, and saves every tenth step. Usage: large_model.py [DEVICE]"""

import os
import sys

import torch
from torch import nn

STEPS, SAVE_EVERY, WIDTH, LAYERS = 30, 10, 2048, 24
DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cpu"

torch.manual_seed(0)
model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS))).to(DEVICE)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
os.makedirs("ckpt", exist_ok=True)
for step in range(1, STEPS + 1):
    inputs = torch.randn(8, WIDTH, device=DEVICE)
    optimizer.zero_grad()
    (model(inputs) - inputs).square().mean().backward()
    optimizer.step()
    print(f"step {step}")
    if step % SAVE_EVERY == 0 and step < STEPS:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "ckpt/new")
        os.replace("ckpt/new", "ckpt/last")
