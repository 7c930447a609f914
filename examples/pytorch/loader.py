"""A DDP script with DataLoader workers, for torchrun. It knows nothing of derail."""

import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

EPOCHS = 4
CHECKPOINT = Path("ckpt/latest.pt")


def main() -> None:
    # Keys in torchrun's store outlive a restart, and would send a new rank to its dead peer's address.
    store, rank, ranks = next(dist.rendezvous("env://"))
    prefix = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    dist.init_process_group("gloo", store=dist.PrefixStore(prefix, store), rank=rank, world_size=ranks)
    torch.manual_seed(0)
    inputs = torch.randn(256, 8)
    data = TensorDataset(inputs, inputs.sum(dim=1, keepdim=True))
    sampler = DistributedSampler(data, seed=0)
    loader = DataLoader(data, batch_size=16, sampler=sampler, num_workers=2)
    network = nn.Linear(8, 1)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.02, momentum=0.9)
    first_epoch = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT)
        network.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        first_epoch = state["epoch"]
    model = nn.parallel.DistributedDataParallel(network)

    for epoch in range(first_epoch, EPOCHS):
        sampler.set_epoch(epoch)
        for step, (batch, targets) in enumerate(loader, start=epoch * len(loader) + 1):
            loss = nn.functional.mse_loss(model(batch), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if rank == 0:
                print(f"step {step} loss {loss.item()!r}")
        if rank == 0:
            CHECKPOINT.parent.mkdir(exist_ok=True)
            state = {"model": network.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch + 1}
            torch.save(state, CHECKPOINT.with_suffix(".tmp"))
            os.replace(CHECKPOINT.with_suffix(".tmp"), CHECKPOINT)
    if rank == 0:
        torch.save(network.state_dict(), "final.pt")
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
