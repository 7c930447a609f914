"""Writes samples with the real libraries: `python write_NAME.py FOLDER first|again`.

A writer takes a folder and `pick`. `pick(name, usual, other)` gives the usual value, except in the one sample
where that name is changed. The first run writes FOLDER/WRITER/first and changed-N. The second writes `again`,
and `relaid` if the writer can lay the same values out in another way.
"""

import inspect
import json
import sys
from pathlib import Path

import numpy as np


def ramp(*shape, dtype="float32"):
    return (np.arange(np.prod(shape)).reshape(shape) % 7 + 1).astype(dtype)


def bumped(array):
    other = array.copy()
    other[(-1,) * other.ndim] = 0
    return other


class Picker:
    def __init__(self, changed=None):
        self.changed = changed
        self.names = []

    def __call__(self, name, usual, other):
        if name not in self.names:
            self.names.append(name)
        return other if name == self.changed else usual

    def array(self, name, *shape, dtype="float32"):
        usual = ramp(*shape, dtype=dtype)
        return self(name, usual, bumped(usual))


def write_all(*writers):
    top, run = Path(sys.argv[1]), sys.argv[2]
    for writer in writers:

        def write(name, changed=None, writer=writer, **options):
            folder = top / writer.__name__ / name
            folder.mkdir(parents=True)
            pick = Picker(changed)
            writer(folder, pick, **options)
            return pick.names

        if run == "again":
            write("again")
            if "relaid" in inspect.signature(writer).parameters:
                write("relaid", relaid=True)
            continue
        names = write("first")
        for index, name in enumerate(names):
            write(f"changed-{index}", name)
        (top / writer.__name__ / "names.json").write_text(json.dumps(names))
