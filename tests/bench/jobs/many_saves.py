"""python many_saves.py SAVES FILES saves every second step, and keeps the last two saves."""

import json
import shutil
import sys
from pathlib import Path

SAVES, FILES = map(int, sys.argv[1:])
saves = sorted(Path("ckpt").glob("step-*"))
step, weights = 0, [0.5] * FILES
if saves:
    step = int(saves[-1].name.removeprefix("step-"))
    weights = [json.loads((saves[-1] / f"part-{part}").read_text()) for part in range(FILES)]
while step <= 2 * SAVES:
    step += 1
    for number in range(100_000):
        weights[number % FILES] = weights[number % FILES] * 0.99999 + step
    print("step", step)
    if step % 2 == 0:
        (draft := Path("ckpt/draft")).mkdir(parents=True, exist_ok=True)
        for part, weight in enumerate(weights):
            (draft / f"part-{part}").write_text(json.dumps(weight))
        draft.rename(f"ckpt/step-{step:04}")
        for old in sorted(Path("ckpt").glob("step-*"))[:-2]:
            shutil.rmtree(old)
Path("final.json").write_text(json.dumps(weights))
