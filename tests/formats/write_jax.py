"""Orbax's and flax's formats."""

import os

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"

import pickle

import flax.serialization
import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from samples import write_all

DTYPES = ["bool", "int32", "bfloat16", "float8_e4m3fn", "float32", "complex64"]


def tree(pick):
    arrays = {name: jnp.asarray(pick.array(f"params.{name}", 4, 6)).astype(name) for name in DTYPES}
    arrays["noise"] = jax.random.normal(jax.random.key(0), (40, 60))
    return {"params": arrays, "step": pick("step", 1, 2), "rate": pick("rate", 0.1, 0.2)}


def orbax_manager(folder, pick, relaid=False):
    values = tree(pick) | {"key": jax.random.key(0, impl=pick("<arrays>.key", "rbg", "unsafe_rbg"))}
    if relaid:
        columns = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P(None, "x"))
        values["params"] = jax.device_put(values["params"], columns)
    with ocp.CheckpointManager(folder) as manager:
        manager.save(1, args=ocp.args.StandardSave(values))


def orbax_tree(folder, pick, relaid=False):
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=not relaid, use_zarr3=relaid)
    ocp.Checkpointer(handler).save(folder / "a", tree(pick) | {"name": pick("name", "a", "b")})


def flax_msgpack(folder, pick, relaid=False):
    flax.serialization.MAX_CHUNK_SIZE = 16 if relaid else 2**30
    (folder / "checkpoint_1").write_bytes(flax.serialization.to_bytes(tree(pick)))


def jax_in_a_pickle(folder, pick):
    (folder / "a.pkl").write_bytes(pickle.dumps(tree(pick)))


write_all(orbax_manager, orbax_tree, flax_msgpack, jax_in_a_pickle)
