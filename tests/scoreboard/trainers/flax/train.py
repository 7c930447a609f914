"""A Flax NNX model with Orbax's `CheckpointManager`, which saves in the background.

With --mended a save counts only once it is synced and marked.
"""

import shutil
import sys
from pathlib import Path

import durable
import jax
import optax
import orbax.checkpoint as ocp
from flax import nnx

MENDED = "--mended" in sys.argv

model = nnx.Linear(4, 1, rngs=nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)


@nnx.jit
def train_step(model, optimizer, inputs):
    loss, gradients = nnx.value_and_grad(lambda net: ((net(inputs)[:, 0] - inputs.sum(axis=1)) ** 2).mean())(
        model
    )
    optimizer.update(model, gradients)
    return loss


if MENDED:
    for folder in Path("checkpoints").glob("*"):
        if not (folder / "synced").exists():
            shutil.rmtree(folder)

options = ocp.CheckpointManagerOptions(max_to_keep=2, save_interval_steps=3)
with ocp.CheckpointManager(Path("checkpoints").absolute(), options=options) as manager:
    latest = manager.latest_step()
    if latest is not None:
        state = manager.restore(latest, args=ocp.args.StandardRestore(nnx.state((model, optimizer))))
        nnx.update((model, optimizer), state)
    for step in range(0 if latest is None else latest + 1, 10):
        loss = train_step(model, optimizer, jax.random.normal(jax.random.key(step), (8, 4)))
        print(f"step {step}: loss {loss:.4f}")
        if manager.save(step, args=ocp.args.StandardSave(nnx.state((model, optimizer)))) and MENDED:
            manager.wait_until_finished()
            folder = Path(f"checkpoints/{step}")
            durable.sync(*folder.rglob("*"), folder, folder.parent)
            (folder / "synced").touch()
            durable.sync(folder)
