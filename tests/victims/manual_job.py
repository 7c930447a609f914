"""Stands for the reader's train.py in the manual's examples. It is right, with one rank or several."""

import json
import os
from pathlib import Path

import derail

state = Path("ckpt/state.json")
state.parent.mkdir(exist_ok=True)
first = json.loads(state.read_text()) if state.exists() else 0
for step in range(first + 1, 10):
    derail.barrier()
    print(f"step {step} loss {1 / step}")
    derail.step(step, loss=1 / step)
    if step % 3 == 0 and derail.rank() == 0:
        state.with_suffix(".tmp").write_text(str(step))
        os.replace(state.with_suffix(".tmp"), state)
derail.barrier()
if derail.rank() == 0:
    Path("final.json").write_text("9")
