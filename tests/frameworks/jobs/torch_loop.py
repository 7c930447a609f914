"""A PyTorch loop that restores all of its state, except what its arguments name. Also under torchrun.

random, optimizer, scheduler, scaler, average, samples   are lost. With `rank-1`, only on that rank
early      restores the generator before it makes the model
unseeded   sets no seed
noisy      has rounding errors that no seed controls: those of atomic additions on a GPU, or made-up ones
cuda       trains on a GPU
workers    loads its data in another process
"""

import copy
import itertools
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

FLAGS = set(sys.argv[1:])
RANK = int(os.environ.get("RANK", "0"))
LOST = set() if "rank-1" in FLAGS and RANK != 1 else FLAGS
DEVICE = "cuda" if "cuda" in FLAGS else "cpu"
GENERATORS = torch.cuda if "cuda" in FLAGS else torch
EPOCHS, BATCHES, SAVE_EVERY = 3, 5, 4


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 1))

    def forward(self, inputs):
        outputs = self.layers(inputs)
        if "noisy" not in FLAGS:
            return outputs
        if DEVICE == "cpu":
            return outputs * (1 + (time.perf_counter_ns() // 13 % 7 - 3) * 2.0**-22)
        shares = torch.linspace(0, 2 / 4096, 4096, device=DEVICE)
        rows = torch.arange(len(outputs), device=DEVICE).repeat(4096)
        return torch.zeros_like(outputs).index_add(0, rows, (shares[:, None, None] * outputs).flatten(0, 1))


def publish(value, path):
    torch.save(value, f"{path}.tmp")
    os.replace(f"{path}.tmp", path)


def gather(value):
    values = [value] * int(os.environ.get("WORLD_SIZE", "1"))
    if dist.is_initialized():
        dist.all_gather_object(values, value)
    return values


def main():
    torch.set_num_threads(1)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("gloo")
    Path("ckpt").mkdir(exist_ok=True)
    saved = torch.load("ckpt/last.pt") if Path("ckpt/last.pt").exists() else None
    if "unseeded" not in FLAGS:
        torch.manual_seed(RANK)
    if saved and "early" in FLAGS:
        GENERATORS.set_rng_state(saved["random"][RANK])
    inputs = torch.randn(4 * BATCHES, 4, generator=torch.Generator().manual_seed(RANK))
    data = TensorDataset(inputs, inputs.sum(1, keepdim=True).sin())
    network = Network().to(DEVICE)
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    average = copy.deepcopy(network)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: 1 - done / 20)
    # A scale that is no power of two changes the rounding.
    scaler = torch.amp.GradScaler(
        DEVICE, 3.0, growth_factor=1.7, growth_interval=3, enabled="scaler" in FLAGS
    )
    parts = {"network": network, "average": average, "optimizer": optimizer, "scheduler": scheduler}
    parts["scaler"] = scaler
    step, started = 0, time.time()
    if saved:
        step = saved["step"]
        for name in parts.keys() - LOST:
            parts[name].load_state_dict(saved[name])
        if not LOST & {"random", "early"}:
            GENERATORS.set_rng_state(saved["random"][RANK])

    for epoch in range(step // BATCHES, EPOCHS):
        order = torch.Generator().manual_seed(epoch)
        loader = DataLoader(
            data, batch_size=4, shuffle=True, generator=order, num_workers=int("workers" in FLAGS)
        )
        done = step % BATCHES
        for batch, targets in itertools.islice(
            loader, *((BATCHES - done,) if "samples" in LOST else (done, None))
        ):
            loss = (model(batch.to(DEVICE)) - targets.to(DEVICE)).square().mean()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            scheduler.step()
            for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                mean.data.lerp_(weight.data, 0.1)
            step += 1
            if step % SAVE_EVERY == 0:
                state = {name: part.state_dict() for name, part in parts.items()}
                state |= {"step": step, "random": gather(GENERATORS.get_rng_state())}
                if RANK == 0:
                    publish(state, "ckpt/last.pt")
    if RANK == 0:
        publish({"network": network.state_dict(), "average": average.state_dict()}, "final.pt")
        print(f"took {time.time() - started:.1f} s")
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


main()
