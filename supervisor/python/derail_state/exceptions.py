"""The exceptions that `raise` gives a job. Those of a GPU have PyTorch's types, and begin with its words."""

from __future__ import annotations

import importlib
import sys
from typing import Any

MARK = "(injected by derail)"
OUT_OF_MEMORY = (
    "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.10 GiB of which "
    "512.00 MiB is free."
)
FAILED_COLLECTIVE = (
    "NCCL error in: /pytorch/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp:3763, remote process exited or "
    "there was a network error, NCCL version 2.28.8\nncclRemoteError: A call failed possibly due to a "
    "network error or a remote process exiting prematurely."
)
OF_PYTORCH = {
    "cuda-out-of-memory": ("torch.cuda", "OutOfMemoryError", OUT_OF_MEMORY),
    "collective-error": ("torch.distributed", "DistBackendError", FAILED_COLLECTIVE),
}


def type_named(name: str) -> Any:
    """The longest part of a dotted name that is a module, and then its attributes."""
    words = name.split(".") if "." in name else ["builtins", name]
    found: Any = importlib.import_module(words[0])
    for count, word in enumerate(words[1:], 2):
        found = getattr(found, word, None) or importlib.import_module(".".join(words[:count]))
    return found


def make_exception(name: str) -> BaseException:
    """Without PyTorch its two are their base class. Any other name that is no exception raises."""
    if name in OF_PYTORCH:
        module, attribute, text = OF_PYTORCH[name]
        kind = getattr(sys.modules.get(module), attribute, RuntimeError)
    else:
        kind, text = type_named(name), ""
    error = kind(f"{text} {MARK}".strip())
    if not isinstance(error, BaseException):
        raise TypeError(f"{name} is no exception")
    return error
