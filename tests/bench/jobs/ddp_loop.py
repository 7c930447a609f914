"""A DDP loop with little arithmetic, so that the cost of each all-reduce's system calls shows.

Usage: ddp_loop.py FOLDER. For each byte from the named pipe `go` there, a rank makes a hundred steps. Rank 0
then writes their time to `done`.
"""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

# A core for each rank, as on a cluster. It also takes a third off the spread of the turns.
cores = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, [cores[int(os.environ["RANK"]) % len(cores)]])
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
inputs = torch.randn(32, 256)
Path("ckpt").mkdir(exist_ok=True)
go, done = os.open(f"{sys.argv[1]}/go", os.O_RDONLY), os.open(f"{sys.argv[1]}/done", os.O_WRONLY)
while turn := os.read(go, 1):
    start = time.perf_counter()
    for _ in range(100):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    if turn == b"s":
        torch.save(model.state_dict(), f"ckpt/{dist.get_rank()}.pt")
    if dist.get_rank() == 0:
        os.write(done, b"%r\n" % (time.perf_counter() - start))
dist.barrier()
os._exit(0)  # A thread of Gloo can abort Python's own exit.
