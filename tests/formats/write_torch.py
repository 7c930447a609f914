"""PyTorch's formats, and those of the libraries on top of it."""

import os
import pickle
import shutil

import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from huggingface_hub import save_torch_state_dict
from samples import write_all
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

OLD_DTYPES = ["bool", "uint8", "int16", "int64", "float16", "bfloat16", "float32", "float64", "complex64"]
NEW_DTYPES = ["uint16", "uint64", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "complex32"]


def tensor(pick, name, *shape):
    return torch.from_numpy(pick.array(name, *shape))


def tensors(pick, dtypes):
    return {name: tensor(pick, name, 3, 4).to(getattr(torch, name)) for name in dtypes}


def state(pick, dtypes, relaid):
    values = tensors(pick, dtypes)
    if relaid:
        values = {name: value.t().contiguous().t() for name, value in reversed(values.items())}
    model = torch.nn.Linear(2, 2, bias=False)
    model.weight.data = tensor(pick, "model.weight", 2, 2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    model.weight.grad = torch.ones(2, 2)
    optimizer.step()
    optimizer.state[model.weight]["exp_avg"] = tensor(pick, "optimizer.state.0.exp_avg", 2, 2)
    model.weight.grad = None
    window = tensor(pick, "window", 3)
    return values | {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "parameter": torch.nn.Parameter(torch.ones(1), pick("requires_grad", True, False)),
        "window": torch.cat([torch.rand(2), window])[2:] if relaid else window,
        "conjugate": pick("conjugate", lambda z: z, torch.conj)(torch.tensor([1j])),
        "sparse": tensor(pick, "sparse", 2, 2).to_sparse(),
        "numpy": pick.array("numpy", 200_000),
    }


def torch_zip(folder, pick, relaid=False):
    values = state(pick, OLD_DTYPES + NEW_DTYPES, relaid)
    scale = pick("quantized.<quantizer>", 1.0, 0.5)
    values["quantized"] = torch.quantize_per_tensor(
        tensor(pick, "values of quantized", 4) * scale, scale, 0, torch.qint8
    )
    torch.save(values, folder / f"{os.getpid()}.pt")
    os.rename(folder / f"{os.getpid()}.pt", folder / "a.pt")


def torch_legacy(folder, pick, relaid=False):
    torch.save(state(pick, OLD_DTYPES, relaid), folder / "a.pt", _use_new_zipfile_serialization=relaid)


def tensors_in_a_pickle(folder, pick, relaid=False):
    (folder / "a.pkl").write_bytes(pickle.dumps(state(pick, ["float32", "bfloat16"], relaid)))


def safetensors_dtypes(folder, pick):
    values = tensors(pick, ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"])
    safetensors.torch.save_file(values, folder / "a.safetensors")


def sharded_safetensors(folder, pick, relaid=False):
    values = {name: tensor(pick, name, 10) for name in ["embed", "layer.weight", "layer.bias", "head"]}
    save_torch_state_dict(values, folder, max_shard_size=40 if relaid else 80)


def save_shards(rank, folder, values, store):
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for name, axis in ("embed", 0), ("layer", 1), ("head", 2):
        values["model"][name] = distribute_tensor(values["model"][name], mesh, [Shard(axis)])
    dcp.save(values, checkpoint_id=folder)
    torch.distributed.destroy_process_group()


def dcp_folder(folder, pick, relaid=False):
    shapes = {"embed": (5, 4), "layer": (4, 5), "head": (2, 2, 1)}
    model = {name: tensor(pick, f"model.{name}", *shape) for name, shape in shapes.items()}
    values = {"model": model, "step": pick("step", 1, 2), "count": torch.tensor(pick("count", 1, 2))}
    if relaid:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.multiprocessing.spawn(save_shards, (folder, values, folder.parent / "store"), 2)
    else:
        dcp.save(values, checkpoint_id=folder, no_dist=True)


def dcp_in_a_tar_file(folder, pick):
    dcp_folder(folder / "save", pick)
    shutil.make_archive(folder / "a", "gztar", folder / "save")
    shutil.rmtree(folder / "save")


def keras_model(folder, pick):
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    dense = keras.layers.Dense(2, pick("activation", "relu", "tanh"), name="dense")
    model = keras.Sequential([keras.Input((3,), name="input"), dense], name="model")
    dense.set_weights([pick.array("dense.vars.0", 3, 2), pick.array("dense.vars.1", 2)])
    model.save(folder / "a.keras")
    model.save(folder / "unzipped", zipped=False)


if __name__ == "__main__":
    write_all(
        *(torch_zip, torch_legacy, tensors_in_a_pickle, safetensors_dtypes, sharded_safetensors),
        *(dcp_folder, dcp_in_a_tar_file, keras_model),
    )
