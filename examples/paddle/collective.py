"""Data-parallel training for paddle.distributed.launch. It knows nothing of derail."""

import os
import sys
from pathlib import Path

import numpy as np
import paddle
import paddle.distributed as dist

STEPS, SAVE_EVERY = 14, 4
CHECKPOINT = Path("ckpt/state.pdparams")


def main() -> None:
    dist.init_parallel_env()
    rank = dist.get_rank()
    paddle.seed(0)
    network = paddle.nn.Linear(8, 1)
    optimizer = paddle.optimizer.Momentum(0.02, parameters=network.parameters())
    first_step = 1
    if CHECKPOINT.exists():
        state = paddle.load(str(CHECKPOINT))
        network.set_state_dict(state["model"])
        optimizer.set_state_dict(state["optimizer"])
        first_step = state["step"] + 1

    for step in range(first_step, STEPS + 1):
        inputs = paddle.to_tensor(np.random.default_rng([step, rank]).normal(size=(16, 8)).astype("float32"))
        loss = paddle.nn.functional.mse_loss(network(inputs), inputs.sum(axis=1, keepdim=True))
        loss.backward()
        for parameter in network.parameters():
            dist.all_reduce(parameter.grad)
        optimizer.step()
        optimizer.clear_grad()
        print(f"step {step} loss {float(loss)!r} norm {float(network.weight.norm())!r}", flush=True)
        if rank == 0 and step % SAVE_EVERY == 0:
            path = CHECKPOINT if "--in-place" in sys.argv else CHECKPOINT.with_suffix(".tmp")
            paddle.save(
                {"model": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, str(path)
            )
            os.replace(path, CHECKPOINT)
    if rank == 0:
        np.savez("final.npz", **{name: value.numpy() for name, value in network.state_dict().items()})


if __name__ == "__main__":
    main()
