"""A DDP loop with little arithmetic, so that the cost of each all-reduce's system calls shows."""

import os
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
inputs = torch.randn(32, 256)
Path("ckpt").mkdir(exist_ok=True)
times = []
for step in range(1500):
    start = time.perf_counter()
    optimizer.zero_grad()
    model(inputs).square().mean().backward()
    optimizer.step()
    if step % 500 == 0:
        torch.save(model.state_dict(), f"ckpt/{dist.get_rank()}.pt")
    times.append(time.perf_counter() - start)
if dist.get_rank() == 0:
    print("seconds", sum(times) / len(times), flush=True)
dist.barrier()
os._exit(0)  # A thread of Gloo can abort Python's own exit.
