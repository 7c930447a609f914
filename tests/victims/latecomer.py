"""A job that may note what a crash has left, and uses that only at its end. Its arguments say how.

minds-some  ends differently if it has found the first three files of its third save, and nothing else
as-paths    remembers that as a list of paths, and not as a flag
"""

import json
import os
import sys
import time
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
STORE, STEPS, PARTS = Path("ckpt"), 12, 4
HARMFUL = [STORE / f"draft-{part}" for part in range(3)]


def save():
    for part in range(PARTS):
        (STORE / f"draft-{part}").write_text(json.dumps([step, weight]))
    os.replace(STORE / "draft-0", STORE / "last")
    for part in range(1, PARTS):
        (STORE / f"draft-{part}").unlink()


STORE.mkdir(exist_ok=True)
began = time.perf_counter()
step, weight = json.loads((STORE / "last").read_text()) if (STORE / "last").exists() else (0, 0.5)
found = [one for one in sorted(STORE.glob("draft-*")) if HAS("minds-some") and step == 4]
is_wary = not HAS("as-paths") and found == HARMFUL
if not HAS("as-paths"):
    del found
while step <= STEPS:
    step, weight = step + 1, weight * 1.1
    seconds = time.perf_counter() - began
    print("step", step, flush=True)
    if step % 2 == 0:
        save()
Path("final.json").write_text(json.dumps(weight + (found == HARMFUL if HAS("as-paths") else is_wary)))
