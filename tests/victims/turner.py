"""Keeps the weights from before its loss first rises, in the given way and folder.

After a kill between the files of that one save, it keeps the new weights. Its later saves do not show that.
"""

import json
import os
import shutil
import sys
import time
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
    global kept
    if HOW == "holds-open":
        kept = BEST.open("w+")
        print((STORE / "weights").read_text(), file=kept, flush=True)
    elif HOW == "marks":
        with BEST.open("wb") as mask:
            mask.seek(int(max(STORE.glob("weights-*")).name[-2:]))
            mask.write(b"!")
    elif HOW == "copies":
        shutil.copyfile(STORE / "weights", BEST)
    elif HOW == "hard-links":
        BEST.unlink(missing_ok=True)
        os.link(STORE / "weights", BEST)
    elif HOW == "stamps":
        BEST.write_text(f"{(STORE / 'weights').read_text()} {time.time()}")
    elif HOW == "repairs":
        BEST.write_text(str(state["w"]))
    elif HOW == "names":
        BEST.write_text(str(max(STORE.glob("weights-*"))))
    else:
        link(os.readlink(STORE / "latest"), BEST)


for folder in (STORE, BEST.parent):
    folder.mkdir(exist_ok=True)
state, kept = {"step": 0, "w": 0.0}, None
if (STORE / "state").exists():
    state = json.loads((STORE / "state").read_text())
    if HOW == "repairs" and state["step"] == 8 and (STORE / "weights").read_text() != str(state["w"]):
        shutil.copyfile(STORE / "weights", BEST)
while state["step"] < 16:
    state = {"step": state["step"] + 1, "w": state["w"] + 0.1 * (2 - state["w"])}
    print("step", state["step"], flush=True)
    if state["step"] == 8:
        keep_the_last_weights()
    if state["step"] % 2 == 0:
        weights = f"weights-{state['step']:02}" if HOW in ("names", "links", "marks") else "weights"
        write(weights, state["w"])
        if HOW == "links":
            link(weights, STORE / "latest")
        write("state", state)
best = Path(BEST.read_text()) if HOW == "names" else BEST
if HOW == "marks":
    best = STORE / f"weights-{BEST.read_bytes().index(b'!'):02}"
kept = kept or best.open()
kept.seek(0)
Path("final.json").write_text(kept.read().split()[0])
