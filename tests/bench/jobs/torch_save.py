"""Saves 1 GiB durably with safetensors, torch or dcp, and prints the seconds."""

import os
import sys
import time
from pathlib import Path

import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

state = {"values": torch.arange(1 << 28, dtype=torch.int32)}
start = time.perf_counter()
if sys.argv[1] == "dcp":
    dcp.save(state, checkpoint_id="saved", no_dist=True)  # It syncs by itself.
else:
    (safetensors.torch.save_file if sys.argv[1] == "safetensors" else torch.save)(state, "saved")
    with Path("saved").open("rb") as file:
        os.fsync(file.fileno())
print("seconds", time.perf_counter() - start)
