"""python s3_job.py CLIENT [unchecked] saves to s3://runs/demo through a real client.

`unchecked` resumes from the newest prefix, whether its last object is there or not.
"""

import io
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

CLIENT, IS_CHECKED = sys.argv[1], "unchecked" not in sys.argv


def as_bytes(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


class Objects:
    """An object for each tensor, and then a marker."""

    marker = "done"

    def save(self, state, prefix):
        for name, value in [*state.items(), (self.marker, 1)]:
            self.write(f"{prefix}/{name}", as_bytes(value))

    def load(self, state, prefix):
        for name, value in state.items():
            value.copy_(torch.load(io.BytesIO(self.read(f"{prefix}/{name}"))))


class Boto3(Objects):
    def __init__(self):
        import boto3

        self.bucket = boto3.resource("s3").Bucket("runs")

    def keys(self):
        return [f"runs/{one.key}" for one in self.bucket.objects.filter(Prefix="demo/")]

    def write(self, path, data):
        self.bucket.upload_fileobj(io.BytesIO(data), path.removeprefix("runs/"))

    def read(self, path):
        return self.bucket.Object(path.removeprefix("runs/")).get()["Body"].read()


class S3fs(Objects):
    def __init__(self):
        import s3fs

        self.files = s3fs.S3FileSystem()
        self.write, self.read = self.files.pipe_file, self.files.cat_file

    def keys(self):
        return self.files.find("runs/demo")


class Pyarrow(Objects):
    def __init__(self):
        from pyarrow import fs

        self.files, prefix = fs.FileSystem.from_uri("s3://runs/demo")
        self.all = fs.FileSelector(prefix, allow_not_found=True, recursive=True)

    def keys(self):
        return [one.path for one in self.files.get_file_info(self.all) if one.is_file]

    def write(self, path, data):
        with self.files.open_output_stream(path) as file:
            file.write(data)

    def read(self, path):
        with self.files.open_input_file(path) as file:
            return file.read()


class DcpFsspec(S3fs):
    marker = ".metadata"

    def save(self, state, prefix):
        dcp.save(state, checkpoint_id=f"s3://{prefix}")

    def load(self, state, prefix):
        dcp.load(state, checkpoint_id=f"s3://{prefix}")


class DcpConnector(Boto3):
    marker = ".metadata"

    def save(self, state, prefix):
        from s3torchconnector.dcp import S3StorageWriter

        dcp.save(state, storage_writer=S3StorageWriter("us-east-1", f"s3://{prefix}"))

    def load(self, state, prefix):
        from s3torchconnector.dcp import S3StorageReader

        dcp.load(state, storage_reader=S3StorageReader("us-east-1", f"s3://{prefix}"))


if CLIENT.startswith("Dcp"):
    dist.init_process_group("gloo")
store = globals()[CLIENT]()
state = {"weight": torch.zeros(8), "momentum": torch.zeros(8), "step": torch.tensor(0)}
usable = [key for key in store.keys() if "/step-" in key and (key.endswith(store.marker) or not IS_CHECKED)]
if usable:
    store.load(state, max(usable).rpartition("/")[0])
while state["step"] < 12:
    state["momentum"] = 0.9 * state["momentum"] + state["weight"] - torch.arange(8)
    state["weight"] -= 0.05 * state["momentum"]
    state["step"] += 1
    if not dist.is_initialized() or dist.get_rank() == 0:
        print(f"step {state['step']} norm {state['weight'].norm()}", flush=True)
    if dist.is_initialized():
        dist.barrier()
    if state["step"] % 4 == 0 and state["step"] < 12:
        store.save(state, f"runs/demo/step-{state['step']:02}")
if not dist.is_initialized() or dist.get_rank() == 0:
    torch.save(state, "final.pt")
if dist.is_initialized():
    dist.destroy_process_group()
