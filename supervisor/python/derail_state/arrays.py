"""The arrays of NumPy, PyTorch, JAX, TensorFlow and Keras as bytes, and back."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Answer = TypeVar("Answer")

LARGEST_HASHED = 1 << 16  # In bytes. Of a larger array the sums of its rows are hashed, on its own device.
ROW_BYTES = 1 << 13
SAMPLED_ROWS = 16
LARGEST_COPY = 256 << 20
SAMPLED_ITEMS = 1 << 20

LIBRARIES = {
    ("numpy", "ndarray"): "numpy",
    ("numpy", "generic"): "numpy",
    ("torch", "Tensor"): "torch",
    ("jax", "Array"): "jax",
    ("jax", "PRNGKeyArray"): "jax-key",
    ("jaxlib", "ArrayImpl"): "jax",
    ("keras", "Variable"): "keras",
    ("keras", "KerasVariable"): "keras",
    ("tensorflow", "Variable"): "tensorflow",
    ("tensorflow", "EagerTensor"): "tensorflow",
}


class Frozen(NamedTuple):
    library: str
    dtype: str
    shape: tuple[int, ...]
    data: bytes
    device: str = ""


def ancestry(cls: type) -> list[tuple[str, str]]:
    """The package and the name of each base class. Comparing those takes no import."""
    return [(str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__]


def cached(question: Callable[[type], Answer]) -> Callable[[type], Answer]:
    return functools.cache(question)


@cached
def library_of(cls: type) -> str:
    """Empty unless the class is an array."""
    return next((LIBRARIES[base] for base in ancestry(cls) if base in LIBRARIES), "")


def thinned(value: Any) -> Any:
    """A sample of a sparse array or of a view with strides, if a contiguous copy would be too large."""
    library = library_of(type(value))
    if library == "torch" and not hasattr(value, "_local_tensor"):
        if value.numel() * value.element_size() <= LARGEST_COPY:
            return value
        if value.is_sparse:
            return value._values()
        if value.is_contiguous():
            return value
    elif library != "numpy" or value.nbytes <= LARGEST_COPY or value.flags.c_contiguous:
        return value
    along_each = max(1, int(SAMPLED_ITEMS ** (1 / len(value.shape))))
    return value[tuple(slice(None, None, -(-length // along_each)) for length in value.shape)]


def dense(value: Any) -> Any:
    """This process's part of the array, as a contiguous array of PyTorch or NumPy."""
    library = library_of(type(value))
    if library == "keras":
        return dense(value.value)
    if library == "torch":
        tensor = vars(value).get("_local_tensor", getattr(value, "_local_tensor", value)).detach()
        return (tensor.to_dense() if tensor.is_sparse else tensor).resolve_conj().contiguous()
    numpy = sys.modules["numpy"]
    if library == "jax-key":
        value = sys.modules["jax"].random.key_data(value)
    if library.startswith("jax") and not value.is_fully_addressable:
        return numpy.stack([numpy.asarray(shard.data) for shard in value.addressable_shards])
    array = numpy.asarray(value.numpy() if library == "tensorflow" else value, order="C")
    if array.dtype.hasobject:
        raise TypeError("an array of objects")
    return array


def is_torch(array: Any) -> bool:
    return library_of(type(array)) == "torch"


def dtype_of(array: Any) -> str:
    return str(array.dtype).rpartition("torch.")[2]


def as_bytes(array: Any) -> Any:
    """A flat view of a dense array."""
    return array.reshape(-1).view(sys.modules["torch"].uint8 if is_torch(array) else "uint8")


def bytes_of(array: Any) -> bytes:
    if not is_torch(array):
        return bytes(array.tobytes())
    import ctypes

    array = array.cpu().contiguous()
    return ctypes.string_at(array.data_ptr(), array.numel() * array.element_size())


def summary_of(array: Any, sampled: bool = False) -> bytes:
    """Bytes that differ whenever those of a dense array do, short of a swap within one row."""
    flat = as_bytes(array)
    if len(flat) <= LARGEST_HASHED:
        return bytes_of(flat)
    whole = len(flat) // ROW_BYTES * ROW_BYTES
    rows = flat[:whole].reshape(-1, ROW_BYTES)
    rows = rows[:: max(1, len(rows) // SAMPLED_ROWS)] if sampled else rows
    if is_torch(rows):
        rows = rows.clone() if rows.storage_offset() % 8 else rows
        sums = rows.view(sys.modules["torch"].int64).sum(1)
    else:
        sums = rows.view("int64").sum(1)
    return bytes_of(sums) + bytes_of(flat[whole:])


def freeze_array(value: Any) -> Frozen:
    array, library = dense(value), library_of(type(value))
    if library == "keras":
        library = library_of(type(value.value))
    device = str(array.device) if is_torch(array) else ""
    if library == "jax-key":
        device = str(sys.modules["jax"].random.key_impl(value))
    return Frozen(library, dtype_of(array), tuple(array.shape), bytes_of(array), device)


def thaw_array(frozen: Frozen) -> Any:
    if frozen.library == "torch":
        torch = sys.modules["torch"]
        dtype = getattr(torch, frozen.dtype)
        flat = (
            torch.frombuffer(bytearray(frozen.data), dtype=dtype)
            if frozen.data
            else torch.empty(0, dtype=dtype)
        )
        return flat.reshape(frozen.shape).to(frozen.device, copy=True)
    array = sys.modules["numpy"].frombuffer(frozen.data, frozen.dtype).reshape(frozen.shape).copy()
    if frozen.library == "jax-key":
        return sys.modules["jax"].random.wrap_key_data(array, impl=frozen.device)
    if frozen.library == "jax":
        return sys.modules["jax"].numpy.asarray(array)
    if frozen.library == "tensorflow":
        return sys.modules["tensorflow"].constant(array)
    return array if frozen.shape else array[()]


def overwrite_array(old: Any, new: Any) -> bool:
    """False if `old` has to be replaced instead: it is immutable, or may be a view of the job's data."""
    library = library_of(type(old))
    if library == "keras" or (library == "tensorflow" and hasattr(old, "assign")):
        old.assign(new)
        return True
    if library not in ("torch", "numpy") or library != library_of(type(new)):
        return False
    target = dense(old) if hasattr(old, "_local_tensor") else old
    if target.shape != new.shape or target.dtype != new.dtype:
        return False
    if library == "torch" and (old._base is None or old.requires_grad):
        target.data.copy_(new)
        return True
    if library == "numpy" and old.shape and old.base is None and old.flags.writeable:
        old[...] = new
        return True
    return False
