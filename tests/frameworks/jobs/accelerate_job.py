"""Accelerate on two ranks, which save and leave together on SIGTERM. With `alone`, only the first does."""

import os
import signal
import sys
from pathlib import Path

import torch
from accelerate import Accelerator

asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(True))
accelerator = Accelerator(cpu=True)
torch.manual_seed(0)
network = torch.nn.Linear(4, 1)
model, optimizer = accelerator.prepare(network, torch.optim.Adam(network.parameters(), lr=0.05))
step = 0
if Path("ckpt/last.pt").exists():
    step, weights, moments = torch.load("ckpt/last.pt")
    network.load_state_dict(weights)
    optimizer.load_state_dict(moments)


def save():
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        Path("ckpt").mkdir(exist_ok=True)
        torch.save((step, network.state_dict(), optimizer.state_dict()), "ckpt/next.pt")
        os.replace("ckpt/next.pt", "ckpt/last.pt")
    accelerator.wait_for_everyone()


while step < 14:
    inputs = torch.randn(4, 4, generator=torch.Generator().manual_seed(2 * step + accelerator.process_index))
    optimizer.zero_grad()
    accelerator.backward((model(inputs) - inputs.sum(1, keepdim=True)).square().mean())
    optimizer.step()
    step += 1
    os.write(1, f"step {step} norm {network.weight.norm().item()!r}\n".encode())
    votes = len(asked) * accelerator.is_main_process
    stops = votes if "alone" in sys.argv else accelerator.reduce(torch.tensor(len(asked))).item()
    if stops or step % 4 == 0:
        save()
    if stops:
        break
else:
    if accelerator.is_main_process:
        torch.save(network.state_dict(), "final.pt")
accelerator.end_training()
os._exit(143 if step < 14 else 0)  # Gloo's threads may abort a Python that shuts down.
