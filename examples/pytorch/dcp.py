"""Two ranks that save with torch.distributed.checkpoint, a folder a save. It knows nothing of derail."""

import argparse
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn

STEPS, SAVE_EVERY = 12, 4
CHECKPOINTS = Path("ckpt")


def newest_save(must_be_complete: bool) -> Path | None:
    folders = sorted(CHECKPOINTS.glob("step-*"))
    if must_be_complete:
        folders = [folder for folder in folders if (folder / ".metadata").exists()]
    return folders[-1] if folders else None


def train(must_be_complete: bool) -> None:
    rank = dist.get_rank()
    torch.manual_seed(0)
    network = nn.Linear(8, 1)
    state = {"model": network.state_dict(), "step": torch.tensor(0)}
    if folder := newest_save(must_be_complete):
        dcp.load(state, checkpoint_id=folder)
    dist.barrier()

    for step in range(int(state["step"]) + 1, STEPS + 1):
        inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(2 * step + rank))
        loss = nn.functional.mse_loss(network(inputs), inputs.sum(dim=1, keepdim=True))
        network.zero_grad()
        loss.backward()
        with torch.no_grad():
            for parameter in network.parameters():
                dist.all_reduce(parameter.grad)
                parameter -= 0.05 * parameter.grad
        if rank == 0:
            print(f"step {step} loss {loss.item()!r}")
        if step % SAVE_EVERY == 0 and step < STEPS:
            state["step"] = torch.tensor(step)
            dcp.save(state, checkpoint_id=CHECKPOINTS / f"step-{step:04}")
    if rank == 0:
        np.savez("final.npz", **{name: value.numpy() for name, value in network.state_dict().items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--any-folder", action="store_true", help="resume from the newest folder, whole or not"
    )
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    train(must_be_complete=not arguments.any_folder)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
