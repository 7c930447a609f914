"""Writes the arrays of an Orbax checkpoint as unpacker_protocol.h describes, or None without TensorStore.

It runs in the job's own Python, and loads nothing from the checkpoint but arrays.
"""

import importlib
import json
import math
import os
import struct
import sys
from typing import Any

BYTES_EXTENSION = 1
DAMAGED = 64
SLAB_BYTES = 64 << 20
DRIVERS = {".zarray": "zarr", "zarr.json": "zarr3"}

output = sys.stdout.buffer


def write_slabs(array: Any) -> None:
    size = array.dtype.numpy_dtype.itemsize * math.prod(array.shape)
    if size <= SLAB_BYTES:
        output.write(array.read().result().tobytes())
        return
    rows = SLAB_BYTES * array.shape[0] // size
    for first in range(0, array.shape[0], max(rows, 1)):
        slab = array[first : min(first + rows, array.shape[0])] if rows else array[first]
        write_slabs(slab.translate_to[0])


def read_arrays(folder: str, tensorstore: Any, msgpack: Any) -> dict[str, Any]:
    is_database = os.path.exists(os.path.join(folder, "manifest.ocdbt"))
    files = {"driver": "file", "path": folder + "/"}
    place = {"driver": "ocdbt", "base": files} if is_database else files
    store = tensorstore.KvStore.open(place).result()
    keys = sorted(key.decode() for key in store.list().result())
    with open(os.path.join(folder, "_METADATA"), "rb") as file:
        has_every_chunk = json.load(file).get("store_array_data_equal_to_fill_value")
    arrays = {}
    for key in keys:
        name, _, last = key.rpartition("/")
        if last not in DRIVERS or not name:
            continue
        spec: dict[str, Any] = {"driver": DRIVERS[last], "kvstore": place, "path": name}
        if has_every_chunk:
            spec["fill_missing_data_reads"] = False
        array = tensorstore.open(spec, read=True, context=tensorstore.Context()).result()
        start = output.tell()
        write_slabs(array)
        dtype = array.dtype.numpy_dtype
        fields = [False, start, output.tell() - start, dtype.name, dtype.itemsize, list(array.shape)]
        arrays[name] = msgpack.ExtType(BYTES_EXTENSION, msgpack.packb(fields))
    prefixes = tuple(name + "/" for name in arrays)
    for key in keys if is_database else []:
        if not key.startswith(prefixes):
            arrays[key] = store.read(key).result().value
    return arrays


def main() -> None:
    try:
        tensorstore, msgpack = map(importlib.import_module, ["tensorstore", "msgpack"])
    except ImportError:
        output.write(b"\x92\xc0\x00" + bytes(8))
        return
    try:
        arrays = read_arrays(sys.argv[1], tensorstore, msgpack)
    except ValueError as error:
        print(str(error).split(" [")[0][:400], file=sys.stderr)
        sys.exit(DAMAGED if str(error).startswith(("DATA_LOSS", "NOT_FOUND", "OUT_OF_RANGE")) else 1)
    offset = output.tell()
    output.write(msgpack.packb([arrays, 0]) + struct.pack("<Q", offset))


main()
