"""Writes each save into a draft, which it first clears, and renames that. Arguments plant bugs.

Most of those show only for a draft with certain names in it, or in one of its subfolders.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
STORE, DRAFT = Path("ckpt"), Path("ckpt/draft")


def save():
    shutil.rmtree(DRAFT, ignore_errors=True)
    for name in ("early", "middle", "late"):
        (DRAFT / name).mkdir(parents=True)
        (DRAFT / name / "state").write_text(json.dumps(state))
    DRAFT.rename(STORE / f"step-{state['step']}")


def is_past_the_middle():
    if HAS("by-lookup"):
        return (DRAFT / "middle/state").exists()
    if HAS("by-walk"):
        return sum(len(files) for _, _, files in os.walk(DRAFT)) > 1
    if HAS("by-dots"):
        return (DRAFT / "middle/../early").exists()
    return HAS("by-listing") and DRAFT.exists() and "middle" in os.listdir(DRAFT)


state = {"step": 0, "weight": 0.5}
if saves := sorted(STORE.glob("step-*")):
    state = json.loads((saves[-1] / "late/state").read_text())
if HAS("removes-what-it-lists") and DRAFT.exists():
    names = os.listdir(DRAFT)
    state["weight"] += "middle" in names
    for name in names:
        shutil.rmtree(DRAFT / name)
    DRAFT.rmdir()
if HAS("spares-a-name") and DRAFT.exists():
    subprocess.run(["find", DRAFT, "!", "-name", "late", "-delete"], check=True)
if HAS("clears-with-rm"):
    subprocess.run(["rm", "-rf", DRAFT], check=True)
if HAS("waits") and (DRAFT / "late/state").exists():
    time.sleep(2.5)
elif HAS("waits") and DRAFT.exists():
    os.read(os.pipe()[0], 1)
state["weight"] += is_past_the_middle()
if HAS("clears-at-once"):
    shutil.rmtree(DRAFT, ignore_errors=True)
while state["step"] < 7:
    state = {"step": state["step"] + 1, "weight": state["weight"] * 1.1}
    print("step", state["step"], flush=True)
    if state["step"] % 2 == 0:
        save()
Path("final.json").write_text(json.dumps(state["weight"]))
