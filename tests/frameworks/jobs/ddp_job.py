"""Two ranks of DDP. With `spawn` it starts them itself, and otherwise a launcher does."""

import os
import sys

import torch
import torch.distributed as dist


def train(rank):
    dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29511", rank=rank, world_size=2)
    torch.manual_seed(0)
    net = torch.nn.Linear(4, 1)
    model = torch.nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    step = 0
    if os.path.exists("ckpt/last.pt"):
        saved = torch.load("ckpt/last.pt")
        net.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
    while step < 12:
        inputs = torch.randn(8, 4, generator=torch.Generator().manual_seed(2 * step + rank))
        optimizer.zero_grad()
        model(inputs).pow(2).mean().backward()
        optimizer.step()
        step += 1
        os.write(1, f"step {step} norm {net.weight.norm().item()!r}\n".encode())
        if step % 4 == 0 and rank == 0:
            os.makedirs("ckpt", exist_ok=True)
            torch.save(
                {"model": net.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, "ckpt/new"
            )
            os.replace("ckpt/new", "ckpt/last.pt")
        dist.barrier()
    if rank == 0:
        torch.save(net.state_dict(), "final.pt")
    dist.destroy_process_group()


if __name__ == "__main__" and "spawn" in sys.argv:
    torch.multiprocessing.spawn(train, nprocs=2)
elif __name__ == "__main__":
    train(int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["RANK"]))
