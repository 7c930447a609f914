"""Each format, written by its real library: any changed value is named, and nothing else differs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
DERAIL = Path(os.environ.get("DERAIL_BUILD", ROOT / "build")) / "bin/derail"


def diff(*arguments, python=None):
    path = f"{python.parent}:{os.environ['PATH']}" if python else os.environ["PATH"]
    command = [DERAIL, "checkpoint", "diff", *arguments]
    result = subprocess.run(command, env=os.environ | {"PATH": path}, text=True, capture_output=True)
    return result.returncode, result.stdout + result.stderr


def python_with(library):
    python = Path(sys.executable) if library == "plain" else ROOT / ".deps" / library / "bin/python"
    if library != "plain" and not (python.parents[1] / "packages").exists():
        pytest.skip(f"./dev frameworks has not installed {library}")
    return python


def write_samples(library, folder):
    python = python_with(library)
    for seed, run in enumerate(["first", "again"]):
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "KERAS_HOME": str(folder.parent / "keras")}
        subprocess.run([python, "-B", HERE / f"write_{library}.py", folder, run], env=environment, check=True)
    return python


def wrong_answers(samples, python):
    for other in ["again", "relaid"]:
        if (samples / other).exists() and (answer := diff(samples / "first", samples / other, python=python))[
            0
        ]:
            yield samples.name, other, answer
    names = json.loads((samples / "names.json").read_text())
    assert names
    for index, name in enumerate(names):
        status, text = diff(samples / "first", samples / f"changed-{index}", python=python)
        if status != 1 or name not in text:
            yield samples.name, name, (status, text)


def wrong_answers_on_damage(samples, python):
    """No file that holds values may lose its second half unnoticed."""
    copy = samples / "damaged"
    files = [file for file in (samples / "first").rglob("*") if file.is_file()]
    largest = max(files, key=lambda file: file.stat().st_size).relative_to(samples / "first")
    shutil.copytree(samples / "first", copy)
    content = (copy / largest).read_bytes()
    for name, damaged in (
        ("cut", content.rstrip(b"\0")[: len(content.rstrip(b"\0")) // 2]),
        ("longer", content + b"x"),
    ):
        (copy / largest).write_bytes(damaged)
        # TensorStore does not tell which bytes of its files it has not needed.
        if diff(samples / "first", copy, python=python)[0] == 0 and (name, samples.name[:5]) != (
            "longer",
            "orbax",
        ):
            yield samples.name, name, largest


@pytest.mark.parametrize("library", ["plain", "torch", "tensorflow", "jax"])
def test_a_changed_value_is_named_and_equal_values_are_equal(library, tmp_path):
    python = write_samples(library, tmp_path / "samples")
    wrong = [
        answer
        for samples in sorted((tmp_path / "samples").iterdir())
        for check in (wrong_answers, wrong_answers_on_damage)
        for answer in check(samples, python)
    ]
    assert not wrong, "\n".join(map(str, wrong))


SMALL_FLOATS = ["float16", "bfloat16", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"] + [
    f"float8_{name}" for name in "e3m4 e4m3 e4m3fn e4m3fnuz e4m3b11fnuz e5m2 e5m2fnuz e5m3fnu e8m0fnu".split()
]


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_are_decoded_as_their_library_does(name, tmp_path):
    dtype = np.dtype(name)
    info = ml_dtypes.finfo(dtype)
    for value in info.smallest_subnormal, info.smallest_normal, info.max, info.min:
        np.array(2, dtype).dump(tmp_path / "a")
        np.array(value, dtype).dump(tmp_path / "b")
        status, text = diff(tmp_path / "a", tmp_path / "b")
        assert (status, float(text.split()[2])) == (1, float(value))


def test_a_difference_has_its_size_and_a_summary_by_group(tmp_path):
    for side, moment in ("a", 2.0), ("b", 2.5):
        tensors = {f"model.{index}.weight": np.ones(2) for index in range(3)}
        tensors |= {f"optimizer.state.{index}.exp_avg": np.array([1, moment]) for index in range(2)}
        safetensors.numpy.save_file(tensors, tmp_path / side)
    assert diff(tmp_path / "a", tmp_path / "b") == (
        1,
        "1 of 2 values of optimizer.state.0.exp_avg differ, by up to 0.5 (relative 0.25)\n"
        "1 of 2 values of optimizer.state.1.exp_avg differ, by up to 0.5 (relative 0.25)\n"
        "all 3 model tensors are equal; 2 under optimizer.state differ\n",
    )


def test_unexplained_bytes_are_never_equal_and_do_not_stop_a_folder(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        np.save(tmp_path / side / "odd.npy", np.ones(2))
        with open(tmp_path / side / "odd.npy", "a") as file:
            file.write(side)
    assert diff(tmp_path / "a", tmp_path / "b") == (
        3,
        "odd.npy: derail cannot tell whether it is equal: it has bytes after its last array\n",
    )
    for side in "ab":
        np.save(tmp_path / side / "weights.npy", np.full(2, ord(side)))
    status, text = diff(tmp_path / "a", tmp_path / "b")
    assert status == 1
    assert "weights.npy: 2 of 2 values" in text


def test_a_subclass_of_set_does_not_differ_by_the_hash_seed(tmp_path):
    script = (
        "import pickle, sys\nclass Seen(set): pass\nsys.stdout.buffer.write(pickle.dumps(Seen(sys.argv[1])))"
    )
    for seed, items in enumerate(["abcdefgh", "abcdefgh", "abcdefgi"]):
        pickled = subprocess.check_output(
            [sys.executable, "-c", script, items], env={"PYTHONHASHSEED": str(seed)}
        )
        (tmp_path / str(seed)).write_bytes(pickled)
    assert [diff(tmp_path / "0", tmp_path / other)[0] for other in "012"] == [0, 3, 1]


def test_tensorflow_variables_do_not_differ_by_their_own_names(tmp_path):
    script = """
import sys, tensorflow as tf
for name, value in ("dense", 1.0), ("dense_1", 1.0), ("dense_2", 2.0):
    tf.train.Checkpoint(w=tf.Variable(value, name=name)).write(f"{sys.argv[1]}/{name}/a")
"""
    subprocess.run([python_with("tensorflow"), "-c", script, tmp_path], check=True)
    assert [diff(tmp_path / "dense", tmp_path / other)[0] for other in ("dense_1", "dense_2")] == [3, 1]


def test_orbax_without_tensorstore_is_not_judged(tmp_path):
    for side in "ab":
        (tmp_path / side / "d").mkdir(parents=True)
        (tmp_path / side / "d" / side).write_text(side)
        (tmp_path / side / "_METADATA").write_text('{"tree_metadata": {}}')
    status, text = diff(tmp_path / "a", tmp_path / "b", python=Path(sys.executable))
    assert (status, text.count("\n")) == (3, 1)
    assert "TensorStore" in text


def test_the_jobs_python_can_neither_write_nor_connect(tmp_path):
    (tmp_path / "kept").write_text("kept")
    script = """
import os, socket, sys
path = sys.argv[1]
changes = [lambda: open(path, "w"), lambda: os.remove(path), lambda: os.mkdir(path + "2")]
for attempt in changes + [socket.socket]:
    try: attempt()
    except OSError: print("refused")
print(open(path).read())
"""
    command = [
        DERAIL.with_name("derail-unpack"),
        "1000000",
        "python",
        sys.executable,
        script,
        tmp_path / "kept",
    ]
    assert subprocess.check_output(command, text=True).split() == ["refused"] * 4 + ["kept"]


def test_an_index_that_cannot_be_read_is_equal_only_with_its_shards(tmp_path):
    for side in "ab":
        (tmp_path / side).mkdir()
        (tmp_path / side / "model.index.json").write_text('{"weight_map": {"w": "shard", "v": "lost"}}')
        np.full(2, ord(side)).dump(tmp_path / side / "shard")
    assert diff(tmp_path / "a/model.index.json", tmp_path / "b/model.index.json")[0] != 0
    shutil.copy(tmp_path / "a/shard", tmp_path / "b")
    assert diff(tmp_path / "a/model.index.json", tmp_path / "b/model.index.json")[0] == 0


def test_a_glob_does_not_match_the_stand_in_for_a_missing_name(tmp_path):
    for side in "ab":
        np.save(tmp_path / side, np.full(2, ord(side)))
    assert diff("--ignore", "val*", tmp_path / "a.npy", tmp_path / "b.npy")[0] == 1
