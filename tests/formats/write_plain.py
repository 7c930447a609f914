"""The formats that need no training framework."""

import bz2
import collections
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import sqlite3
import tarfile
import zipfile

import cloudpickle
import h5py
import joblib
import ml_dtypes
import numpy as np
import safetensors.numpy
import yaml
from samples import ramp, write_all

DTYPES = ["bool", "int8", "uint16", "int64", "float16", "float32", "float64", "longdouble", "complex64"]
RECORD = np.dtype([("flag", "u1"), ("score", "f8"), ("pair", "f4", (2,))], align=True)


def arrays(pick, relaid=False):
    values = {name: pick.array(name, 3, 4, dtype=name) for name in DTYPES}
    values["bfloat"] = pick.array("bfloat", 3, 4, dtype=ml_dtypes.bfloat16)
    values["e5m2"] = pick.array("e5m2", 3, 4, dtype=ml_dtypes.float8_e5m2)
    values["cube"] = pick.array("cube", 2, 3, 4)
    if relaid:
        values = {name: np.asfortranarray(array) for name, array in values.items()}
        values["float64"] = values["float64"].astype(">f8")
        values["complex64"] = values["complex64"].astype(">c8")
        values["cube"] = values["cube"].transpose(1, 0, 2).copy().transpose(1, 0, 2)
    values["record"] = np.frombuffer(os.urandom(2 * RECORD.itemsize), RECORD).copy()
    values["record"]["flag"], values["record"]["pair"] = 1, pick.array("record.pair", 2, 2)
    values["record"]["score"] = pick("record.score", 0.5, 0.25)
    values["words"] = np.array(["é", pick("words", "ab", "ac")], ">U2" if relaid else "<U2")
    values["days"] = np.array([pick("days", "2020-01-01", "2020-01-02")], "M8[D]")
    values["objects"] = np.array([{"rate": pick("objects[0].rate", 0.1, 0.2)}, None], object)
    values["empty"] = np.zeros((0, pick("empty", 2, 3)))
    values["scalar"] = np.float32(pick("scalar", 1, 2))
    return values


def npz(folder, pick, relaid=False):
    (np.savez_compressed if relaid else np.savez)(folder / "a.npz", **arrays(pick, relaid))


def npy(folder, pick):
    with open(folder / "a.npy", "wb") as file:
        np.save(file, pick.array("value[0]", 5))
        np.save(file, pick.array("value[1]", 2, 2))


class Schedule:
    def __init__(self, rate):
        self.rate = rate

    def __reduce__(self):
        return Schedule, (0,), self.__dict__, None, None, restore


def restore(schedule, state):
    schedule.__dict__.update(state)


def objects(pick):
    return {
        "text": pick("text", "é\n\\" * 40 + "a", "é\n\\" * 40 + "b"),
        "big": pick("big", -(2**200), 1 - 2**200),
        "bytes": pick("bytes", b"\xff\x00", b"\xfe\x00"),
        "flag": pick("flag", True, 1),
        "keys": {pick("the key 30 has become '30'", 30, "30"): 1, (1, "a"): pick("keys.(1, ", 1, 2)},
        "set": {("p", 1), ("q", 2), ("r", pick("set[", 3, 4)), "s", "t"},
        "ordered": collections.OrderedDict.fromkeys(pick("another order", "ab", "ba")),
        "counter": collections.Counter(a=pick("counter", 1, 2)),
        "schedule": Schedule(pick("schedule", 0.1, 0.5)),
        "nested": pickle.dumps({"w": pick.array("nested.w", 3)}),
        "records": np.rec.fromarrays([pick.array("records.f0", 2), ramp(2)]),
        "generator": np.random.default_rng(pick("generator", 0, 1)),
    }


def new_pickle(folder, pick, relaid=False):
    (folder / "a").write_bytes(pickle.dumps(arrays(pick, relaid) | objects(pick), 4 if relaid else 5))


def pickle_with_views(folder, pick, relaid=False):
    (folder / "a").write_bytes(pickle.dumps(arrays(pick, relaid), 5))


def masked_array(folder, pick, relaid=False):
    layout = np.asfortranarray if relaid else np.asarray
    mask = pick.array("masked.<mask>", 3, 4) > 2
    masked = np.ma.array(layout(pick.array("values of masked", 3, 4)), mask=layout(mask))
    masked.fill_value = pick("fill value", 1, 2)
    (folder / "a").write_bytes(pickle.dumps({"masked": masked}))


def old_pickle(folder, pick, relaid=False):
    (folder / "a").write_bytes(pickle.dumps(arrays(pick) | objects(pick), 0 if relaid else 2))


def cloudpickled_class(folder, pick):
    rate = pick("rate", 0.1, 0.2)

    class Local:
        limit = pick("limit", 1, 2)

    value = Local()
    value.rate = rate
    (folder / "a").write_bytes(cloudpickle.dumps(value))


def joblib_dump(folder, pick, relaid=False):
    joblib.dump(arrays(pick, relaid), folder / "a.joblib", compress=3 if relaid else 0)


def safetensors_file(folder, pick):
    tensors = {name: pick.array(name, 2, 3, dtype=name) for name in DTYPES if name != "longdouble"}
    metadata = {"step": pick("__metadata__.step", "1", "2"), "a": "a", "b": "b"}
    safetensors.numpy.save_file(tensors, folder / "a.safetensors", metadata)


def hdf5(folder, pick, relaid=False):
    with h5py.File(folder / "a.h5", "w", track_order=relaid, userblock_size=512) as file:
        file.create_dataset("words", data=["a"] * 99 + [pick("words[99]", "b", "c")], compression="lzf")
        for name in ["bool", "int8", "float16", "float64", "complex64"]:
            array = pick.array(f"group.{name}", 30, 40, dtype=name)
            file.create_dataset(f"group/{name}", data=array, compression="lzf" if relaid else None)
        file["step"] = pick("step is", 1, 2)
        file.attrs["step"] = pick("@step", 1, 2)
        file["bytes"] = pick("bytes", b"\x01\xc8", b"\x01\xc9")
        file["table"] = np.array([(1, pick("table.score", 0.5, 0.25), (1, 2))], RECORD)
        rows = file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))
        rows[0], rows[1] = [1], [2, pick("ragged[1]", 3, 4)]
        file["group/up"] = file["group"]
        file["link"] = h5py.SoftLink(pick("link", "/step", "/bytes"))


def sqlite(folder, pick, relaid=False):
    database = sqlite3.connect(folder / "a.db")
    if relaid:
        database.execute("PRAGMA journal_mode = WAL")
    database.execute(f"PRAGMA user_version = {pick('user_version', 1, 2)}")
    database.execute("CREATE TABLE saves (name TEXT PRIMARY KEY, loss REAL, state BLOB)")
    state = pickle.dumps({"w": pick.array("saves[1].state.w", 500)})
    rows = [("a", pick("saves[0].loss", 0.5, None), None), ("b", 0.25, state)]
    for row in rows[::-1] * 3 if relaid else rows:
        database.execute("INSERT OR REPLACE INTO saves VALUES (?, ?, ?)", row)
        database.commit()
    # It stays open, so that its rows stay in the log.
    OPEN_DATABASES.append(database)
    if relaid:
        for file in list(folder.iterdir()):
            content = file.read_bytes()
            file.unlink()
            file.write_bytes(content)


OPEN_DATABASES = []


def settings(pick):
    return {
        "rate": pick("rate", 0.1, 0.2),
        "best": pick("best", float("nan"), "NaN"),
        "seed": pick("seed", 2**100, 2**100 + 1),
        "name": pick("name", "1", 1),
        "rows": [[1, pick("rows[0][1]", None, False)], pick("rows[1]", [], {})],
    }


def json_file(folder, pick, relaid=False):
    (folder / "a.json").write_text(json.dumps(settings(pick), indent=relaid or None, sort_keys=relaid))


def json_lines(folder, pick, relaid=False):
    rows = [{"step": 1}, settings(pick)]
    (folder / "a.json").write_text("".join(json.dumps(row, sort_keys=relaid) + "\n" for row in rows))


def yaml_file(folder, pick, relaid=False):
    shared = [pick("first[0]", True, "true")]
    values = settings(pick) | {"first": shared, "second": list(shared) if relaid else shared}
    values["small"] = pick("small", 0.001, "1e-3")
    (folder / "a.yaml").write_text(yaml.safe_dump(values, default_flow_style=relaid, sort_keys=relaid))


def csv_file(folder, pick, relaid=False):
    with open(folder / "a.csv", "w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL if relaid else csv.QUOTE_MINIMAL)
        writer.writerow(["id", "loss", "note"])
        writer.writerow(
            [pick("[0].id", "007", "7"), "0.50" if relaid else 0.5, pick("[0].note", "a,b", "a,b ")]
        )
        writer.writerow([8, pick("[1].loss", 0.25, 0.26), ""])


def members(pick):
    weights = io.BytesIO()
    np.savez(weights, w=pick.array("model/a.npz.w", 3))
    return {"model/a.npz": weights.getvalue(), "notes": pick("notes", b"a\nb\n", b"a\nc\n")}


def zip_archive(folder, pick, relaid=False):
    with zipfile.ZipFile(
        folder / "a.zip", "w", zipfile.ZIP_DEFLATED if relaid else zipfile.ZIP_STORED
    ) as archive:
        for name, content in sorted(members(pick).items(), reverse=relaid):
            with archive.open(name, "w", force_zip64=relaid) as member:
                member.write(content)


def tar_archive(folder, pick, relaid=False):
    with tarfile.open(folder / "a.tar", "w:gz" if relaid else "w") as archive:
        for name, content in sorted(members(pick).items(), reverse=relaid):
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(content), os.getpid()
            archive.addfile(info, io.BytesIO(content))


def compressed(folder, pick, relaid=False):
    level = 1 if relaid else 6
    (folder / "a.gz").write_bytes(
        gzip.compress(pickle.dumps({"g": pick.array("of g", 9)}), mtime=os.getpid())
    )
    (folder / "a.bz2").write_bytes(bz2.compress(pickle.dumps({"b": pick.array("of b", 9)}), level))
    (folder / "a.xz").write_bytes(
        lzma.compress(pickle.dumps({"x": pick("of x", ramp(2), -ramp(2))}), preset=level)
    )


write_all(
    *(
        npz,
        npy,
        new_pickle,
        pickle_with_views,
        old_pickle,
        cloudpickled_class,
        joblib_dump,
        safetensors_file,
        hdf5,
    ),
    *(sqlite, json_file, json_lines, yaml_file, csv_file, zip_archive, tar_archive, compressed),
)
