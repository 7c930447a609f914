"""Resumes from whichever checkpoint was changed last. Each argument switches on a bug."""

import json
import os
import shutil
import sys
from pathlib import Path

STORE = Path("ckpt")


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    draft.rename(path)
    tick(path)


def tick(path):
    """Waits for the clock of files, so that nothing later has the same time."""
    probe = os.memfd_create("clock")
    while os.fstat(probe).st_mtime_ns <= path.stat().st_ctime_ns:
        os.utime(probe)
    os.close(probe)


def save_in_a_folder():
    """Pruning an old save makes its folder the newest."""
    draft = STORE / "draft"
    write(draft / "state.json", state)
    write(draft / "extra.json", state["step"])
    draft.rename(STORE / f"at-{state['step']}")
    if (old := STORE / f"at-{state['step'] - 4}").exists():
        (old / "extra.json").unlink(missing_ok=True)
        tick(old)
        old.rename(STORE / f"pruned-{state['step'] - 4}")


def copy_the_best(source):
    """With its time, so the copy is the newest only between its write and that."""
    copy = STORE / ("best.json" if "in-place" in sys.argv else "best.tmp")
    if "in-place" in sys.argv:
        write(copy, json.loads(source.read_text()))
    else:
        shutil.copyfile(source, copy)
    shutil.copystat(source, copy)
    if state["step"] == 8:
        os.utime(copy)
    if "in-place" not in sys.argv:
        copy.rename(STORE / "best.json")
    folder = os.open(STORE, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def enter_among_the_top_two(weight):
    """An evaluation that is repeated after a resume is entered twice."""
    top = Path("results/top.json")
    entries = json.loads(top.read_text()) if top.exists() else []
    write(top, sorted([*entries, [(weight - 1.3) ** 2, weight]])[:2])


if "numbered" in sys.argv and "by-itself" not in sys.argv:
    newest = Path(sys.argv[-1]) if sys.argv[-1].endswith(".json") else None
else:
    newest = max([*STORE.glob("*.json"), *STORE.glob("at-*")], key=os.path.getmtime, default=None)
if newest and newest.is_dir():
    newest /= "state.json"
state = json.loads(newest.read_text()) if newest else {"step": 0, "w": 0.0}
while state["step"] < 20:
    state = {"step": state["step"] + 1, "w": state["w"] + 0.1 * (2 - state["w"])}
    print("step", state["step"], "loss", state["w"], flush=True)
    if "averages-top" in sys.argv and state["step"] % 2 == 1:
        enter_among_the_top_two(state["w"])
    if "refreshes-first" in sys.argv and state["step"] == 14:
        os.utime(STORE / "4.json")  # Against a purge of old files.
        tick(STORE / "4.json")
    if state["step"] % 4 != 0:
        continue
    if "prunes-old" in sys.argv:
        save_in_a_folder()
        continue
    if "rewrites-best" in sys.argv:
        write(STORE / "best.json", {"step": 0, "w": 0.0})
    write(STORE / (f"{state['step']}.json" if "numbered" in sys.argv else "last.json"), state)
    if "saves-twice" in sys.argv:
        write(STORE / "best.json", {"step": 0, "w": 0.0})
        write(STORE / "last.json", state)
    if "copies-best" in sys.argv and state["step"] >= 8:
        copy_the_best(STORE / f"{8 if state['step'] == 8 else 4}.json")
if "averages-top" in sys.argv:
    state["w"] = sum(weight for _, weight in json.loads(Path("results/top.json").read_text())) / 2
Path("final.json").write_text(json.dumps(state))
