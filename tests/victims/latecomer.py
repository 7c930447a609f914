"""A job that may note what a crash has left, and uses that only at its end. Its arguments say how.

minds-some  ends differently if it has found the first three files of its third save, and nothing else
"""

import json
import os
import sys
import time
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
STORE, STEPS, PARTS = Path("ckpt"), 12, 4


def count_leftovers():
    return len(list(STORE.glob("draft-*")))


def save():
    for part in range(PARTS):
        (STORE / f"draft-{part}").write_text(json.dumps([step, weight]))
    os.replace(STORE / "draft-0", STORE / "last")
    for part in range(1, PARTS):
        (STORE / f"draft-{part}").unlink()


STORE.mkdir(exist_ok=True)
began = time.perf_counter()
step, weight = json.loads((STORE / "last").read_text()) if (STORE / "last").exists() else (0, 0.5)
is_wary = step == 4 and count_leftovers() == 3 and not (STORE / "draft-3").exists() and HAS("minds-some")
while step <= STEPS:
    step, weight = step + 1, weight * 1.1
    seconds = time.perf_counter() - began
    print("step", step, flush=True)
    if step % 2 == 0:
        save()
Path("final.json").write_text(json.dumps(weight + is_wary))
