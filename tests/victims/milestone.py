"""A job that lowers its learning rate after one epoch, and derives that rate again as it resumes."""

import json
import mmap
import sys
import tempfile
import time
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
EPOCHS, MILESTONE = 7, 4


def write(path, value):
    text = json.dumps(value).encode()
    if not HAS("maps"):
        path.write_bytes(text)
        return
    with path.open("w+b") as file:
        file.truncate(len(text))
        with mmap.mmap(file.fileno(), 0) as memory:
            memory[:] = text


saves = sorted(Path("ckpt").glob("*/state"))
state = json.loads(saves[-1].read_text()) if saves else {"epoch": 0, "weight": 1.0}
rate = 0.01 if state["epoch"] >= MILESTONE else 0.1
while state["epoch"] < EPOCHS:
    state["epoch"] += 1
    state["weight"] -= rate * state["weight"]
    print("epoch", state["epoch"], flush=True)
    folder = Path(f"ckpt/{state['epoch']:02}")
    if not (HAS("skips-if-begun") and folder.exists()):
        folder.mkdir(parents=True, exist_ok=True)
        if state["epoch"] == MILESTONE:
            rate = 0.01
    staged = (Path(tempfile.gettempdir()) if HAS("stages-outside") else folder) / "staged"
    write(staged, {**state, "time": time.time()} if HAS("stamps") else state)
    staged.rename(folder / "state")
Path("final.json").write_text(json.dumps(state["weight"]))
