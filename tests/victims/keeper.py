"""A job with many saves, of which it keeps two. Its arguments plant bugs that show long after a resume."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
STORE = Path("ckpt")
SAVES, EVERY, KEPT = 5, 2, 2


def write(path, value):
    text = json.dumps(value).encode()
    size = 1 if HAS("in-pieces") and path.name == "part-0" else len(text)
    with path.open("wb", buffering=0) as file:
        for start in range(0, len(text), size):
            file.write(text[start : start + size])


def save():
    folder = STORE / f"{state['step']:03}"
    if HAS("averages-last"):
        STORE.mkdir(exist_ok=True)
        os.rmdir(tempfile.mkdtemp(prefix=f"{folder.name}.", dir=STORE))
    if HAS("sweeps"):
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    if HAS("looks"):
        os.listdir(folder)
    if HAS("marks-first"):
        write(folder / "done", 1)
    for part in range(2):
        if not (HAS("trusts-leftovers") and (folder / f"part-{part}").exists()):
            write(folder / f"part-{part}", state)
    if not HAS("marks-first"):
        write(folder / "done", 1)
    if HAS("lists-at-start") or folder not in kept:
        kept.append(folder)
    while len(kept) > KEPT and not HAS("keeps-all"):
        if HAS("lists-at-start") or (kept[0] / "done").exists():
            (kept[0] / "done").unlink(missing_ok=kept[0].exists())
        shutil.rmtree(kept.pop(0))


kept = sorted(STORE.glob("*"))
state = {"step": 0, "weight": 0.5, "best": 9.0}
if whole := [folder for folder in kept if os.path.exists(folder / "done")]:
    state = [json.loads((whole[-1] / f"part-{part}").read_text()) for part in range(2)][0]
if HAS("forgets-best"):
    state.pop("best", None)
is_late_leftover = HAS("minds-late-leftovers") and state["step"] >= 6 and kept[-1] not in whole
if is_late_leftover and state["step"] == 8:
    sys.exit("the last save is torn")
best = state.get("best", 9.0)
while state["step"] <= SAVES * EVERY:
    state["step"] += 1
    state["weight"] *= 1.1
    loss = abs(state["step"] - 7) + state["weight"] / 100
    best = min(best, loss)
    if not HAS("forgets-best"):
        state["best"] = best
    print("step", state["step"], flush=True)
    if state["step"] % EVERY == 0:
        save()
if HAS("averages-last"):
    state["weight"] = sum(
        json.loads((one / "part-0").read_text())["weight"] for one in sorted(STORE.glob("*"))[-3:]
    )
Path("final.json").write_text(json.dumps([state["weight"] + is_late_leftover, best]))
