"""Keeps the weights from before its loss first rises, by a copy, a name or a link in the given folder.

After a kill between the files of that one save, it keeps the new weights. Its later saves do not show that.
"""

import json
import os
import shutil
import sys
from pathlib import Path

HOW, BEST = sys.argv[1], Path(sys.argv[2], "best")
STORE = Path("ckpt")


def write(name, value):
    (STORE / "draft").write_text(json.dumps(value))
    (STORE / "draft").rename(STORE / name)


def link(target, path):
    (STORE / "pointer").unlink(missing_ok=True)
    (STORE / "pointer").symlink_to(target)
    (STORE / "pointer").rename(path)


def keep_the_last_weights():
    if HOW == "copies":
        shutil.copyfile(STORE / "weights", BEST)
    elif HOW == "names":
        BEST.write_text(str(max(STORE.glob("weights-*"))))
    else:
        link(os.readlink(STORE / "latest"), BEST)


for folder in (STORE, BEST.parent):
    folder.mkdir(exist_ok=True)
state = {"step": 0, "w": 0.0}
if (STORE / "state").exists():
    state = json.loads((STORE / "state").read_text())
while state["step"] < 12:
    state = {"step": state["step"] + 1, "w": state["w"] + 0.1 * (2 - state["w"])}
    print("step", state["step"], flush=True)
    if state["step"] == 8:
        keep_the_last_weights()
    if state["step"] % 2 == 0:
        weights = "weights" if HOW == "copies" else f"weights-{state['step']:02}"
        write(weights, state["w"])
        if HOW == "links":
            link(weights, STORE / "latest")
        write("state", state)
shutil.copyfile(BEST.read_text() if HOW == "names" else BEST, "final.json")
