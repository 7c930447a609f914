"""A job that keeps a snapshot of each step beside its saves, and ends with one of them. Flags plant bugs.

trusts-snapshots   does not write a snapshot that is there, which may be torn
takes-oldest       resumes from the older save, if a crash has left two
"""

import json
import os
import sys
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
STORE, STEPS = Path("ckpt"), 9

STORE.mkdir(exist_ok=True)
saves = sorted(STORE.glob("save-*"))
step, weight = json.loads(saves[0 if HAS("takes-oldest") else -1].read_text()) if saves else (0, 0.5)
while step < STEPS:
    step, weight = step + 1, weight * 1.1
    print("step", step, flush=True)
    snapshot = STORE / f"snapshot-{step:02}"
    if not (HAS("trusts-snapshots") and snapshot.exists()):
        snapshot.write_text(json.dumps(weight))
    if step % 2 == 0:
        save = STORE / f"save-{step:02}"
        if HAS("takes-oldest") and step > 2:
            save.write_text(json.dumps([step, weight]))
        else:
            (STORE / "draft").write_text(json.dumps([step, weight]))
            os.replace(STORE / "draft", save)
        for old in sorted(STORE.glob("save-*"))[:-1]:
            old.unlink()
Path("final.json").write_text(json.dumps([weight, json.loads((STORE / "snapshot-07").read_text())]))
