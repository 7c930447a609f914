"""A JAX loop with donated arrays. It restores all but what its arguments name: key, optimizer, average."""

import functools
import os
import pickle
import sys

import jax
import jax.numpy as jnp
import optax

STEPS, SAVE_EVERY = 14, 4
OPTIMIZER = optax.adam(0.05)


def loss_of(params, inputs):
    return ((jnp.tanh(inputs @ params["hidden"]) @ params["out"] - inputs.sum(1)) ** 2).mean()


@functools.partial(jax.jit, donate_argnums=(0, 1))
def update(params, moments, key):
    gradient = jax.grad(loss_of)(params, jax.random.normal(key, (8, 4)))
    changes, moments = OPTIMIZER.update(gradient, moments)
    return optax.apply_updates(params, changes), moments


def publish(value, path):
    with open(f"{path}.tmp", "wb") as file:
        pickle.dump(jax.device_get(value), file)
    os.replace(f"{path}.tmp", path)


def main():
    key = jax.random.key(0)
    params = {"hidden": jax.random.normal(key, (4, 8)), "out": jnp.ones(8)}
    average, moments, start = jax.tree.map(jnp.copy, params), OPTIMIZER.init(params), 0
    os.makedirs("ckpt", exist_ok=True)
    if os.path.exists("ckpt/state"):
        with open("ckpt/state", "rb") as file:
            saved = pickle.load(file)
        params, start = saved["params"], saved["step"]
        if "key" not in sys.argv:
            key = jax.random.wrap_key_data(saved["key"])
        if "optimizer" not in sys.argv:
            moments = jax.tree.unflatten(jax.tree.structure(moments), saved["moments"])
        if "average" not in sys.argv:
            average = jax.tree.map(jnp.asarray, saved["average"])
    for step in range(start + 1, STEPS + 1):
        key, now = jax.random.split(key)
        params, moments = update(params, moments, now)
        average = optax.incremental_update(params, average, 0.1)
        if step % SAVE_EVERY == 0:
            state = {"params": params, "moments": jax.tree.leaves(moments), "average": average}
            publish({**state, "key": jax.random.key_data(key), "step": step}, "ckpt/state")
    publish({"params": params, "average": average}, "final.pkl")


main()
