"""A training job that derail is told nothing about. Each argument switches on a habit or a bug."""

import contextlib
import json
import os
import random
import shutil
import sqlite3
import sys
import threading
import time
import uuid
from pathlib import Path

HAS = set(sys.argv[1:]).__contains__
LAST_STEP = 20 if HAS("ends-with-a-save") else 18
BEGAN = time.time()
HOME = Path(os.environ.get("SAVE_TO", "." if HAS("top-level") else "work"))
if HAS("dated"):
    HOME /= time.strftime("%Y%m%d-%H%M%S") + f"-{os.getpid()}"
if HAS("run-id"):
    HOME /= uuid.uuid4().hex
SEARCH = HOME.parent.glob if HAS("dated") or HAS("run-id") else HOME.glob
ANY_RUN = "*/" if HAS("dated") or HAS("run-id") else ""


def replace(path, value):
    staged = path if HAS("tears") else path.with_name(path.name + "~")
    staged.write_text(json.dumps(value))
    staged.rename(path)


def save():
    global writer
    step = state["step"]
    if HAS("timestamps"):
        state.update(saved_at=time.time(), elapsed=time.time() - BEGAN, argv=sys.argv, pid=os.getpid())
    if HAS("sharded"):
        folder = HOME / f"at-{step}"
        folder.mkdir(exist_ok=True)
        if HAS("tears"):
            (folder / "DONE").touch()
        for part in range(2):
            (folder / f"part-{part}").write_text(json.dumps(state))
        (folder / "DONE").touch()
        shutil.rmtree(HOME / f"at-{step - 10}", ignore_errors=True)
    elif HAS("database"):
        with database:
            database.execute("insert into saves values (?)", [json.dumps(state)])
    elif HAS("samples-meanwhile"):
        (HOME / f"sample-{step}").write_text(str(state["w"][0]))
        writer and writer.join()
        writer = threading.Thread(target=replace, args=(HOME / "train.log.json", dict(state)))
        writer.start()
    elif HAS("loads-the-first"):
        replace(HOME / ("train.log.json" if step <= 10 else "later.json"), state)
    elif HAS("two-slots"):
        replace(HOME / f"slot-{step // 5 % 2}.json", state)
    elif HAS("keeps-a-backup"):
        if (HOME / "now.json").exists():
            (HOME / "now.json").rename(HOME / "before.json")
        replace(HOME / "now.json", state)
    elif HAS("numbered"):
        replace(HOME / f"net-{step}.json", state)
    else:
        replace(HOME / "train.log.json", state)


def load():
    if HAS("database"):
        database.execute("create table if not exists saves (state)")
        return max(
            (json.loads(row[0]) for row in database.execute("select state from saves")),
            key=lambda one: one["step"],
            default=None,
        )
    if HAS("sharded"):
        done = [marker.parent for marker in SEARCH("at-*/DONE")]
        newest = max(done, key=lambda folder: int(folder.name[3:]), default=None)
        return newest and [json.loads((newest / f"part-{part}").read_text()) for part in range(2)][0]
    if HAS("numbered"):
        order = str if HAS("sorts-as-text") else lambda path: int(path.stem[4:])
        files = sorted(SEARCH(ANY_RUN + "net-*.json"), key=order)[-1:]
    elif HAS("keeps-a-backup"):
        files = [*SEARCH("now.json"), *SEARCH("before.json")][:1]
    else:
        files = [*SEARCH(ANY_RUN + "train.log.json"), *SEARCH("slot-?.json")]
    if HAS("looks-in-the-new-folder"):
        files = [HOME / "train.log.json"] if (HOME / "train.log.json").exists() else []
    return max((json.loads(file.read_text()) for file in files), key=lambda one: one["step"], default=None)


writer = None
size = 1 if HAS("scalars") else 4
start = random.random() if HAS("unseeded") else 0.5
state = {"step": 0, "w": [start] * size, "speed": [0.0] * size, "average": [0.0] * size}
HOME.mkdir(parents=True, exist_ok=True)
database = HAS("database") and sqlite3.connect(HOME / "runs")
if HAS("write-ahead"):
    database.executescript("pragma page_size = 512; pragma synchronous = normal; pragma journal_mode = wal")
with contextlib.suppress(ValueError if HAS("lenient") else ()):
    saved = None
    saved = None if HAS("needs-a-flag") and not HAS("--continue-training") else load()
if saved and not HAS("starts-over"):
    lost = "speed" if HAS("forgets") else "average" if HAS("forgets-average") else None
    state.update({key: value for key, value in saved.items() if key != lost})
    if HAS("saves-on-resume"):
        save()
if HAS("settings"):
    (HOME / "settings.txt").write_text(" ".join(sys.argv))

interval = 5
if HAS("slow-at-first"):  # Like a timer while the caches are cold.
    interval = 4 if Path(os.environ["OUTSIDE"], "warm").exists() else 2
losses, last_save = [], time.monotonic()
while state["step"] < LAST_STEP:
    state["speed"] = [0.8 * speed + 1 - w for speed, w in zip(state["speed"], state["w"], strict=True)]
    state["w"] = [w + 0.1 * speed for speed, w in zip(state["speed"], state["w"], strict=True)]
    state["average"] = [(old + w) / 2 for old, w in zip(state["average"], state["w"], strict=True)]
    state["step"] += 1
    step = state["step"]
    losses.append(abs(1 - state["w"][0]))
    if HAS("timer"):
        time.sleep(random.uniform(0.002, 0.03))
    if HAS("skipping-bar") and (random.random() < 0.4 or step == LAST_STEP):
        print(f"\r{step}/{LAST_STEP} [00:00]", end="", file=sys.stderr)
    elif HAS("per-epoch"):
        mean = sum(losses) / len(losses)
        print(f"pass {(step - 1) // 5} chunk {(step - 1) % 5} here {len(losses)} mean {mean}")
    elif not HAS("silent") and not HAS("skipping-bar"):
        print(f"update {step}")
    if HAS("logs"):
        with (HOME / "weights.txt").open("a") as log:
            print(time.time(), step, file=log)
        (HOME / "status").write_text(str(step))
    if HAS("table"):
        with (HOME / "table").open("a") as table:
            print(step, losses[-1], file=table)
    if time.monotonic() - last_save > 0.05 if HAS("timer") else step % interval == 0:
        save()
        last_save = time.monotonic()

if HAS("saves-last"):
    save()
elif not HAS("ends-with-a-save"):
    (HOME / "summary.json").write_text(json.dumps({"w": state["w"]}))
if HAS("history"):
    (HOME / "model.json").write_text(json.dumps({"loss": losses}))
    (HOME / "curve").write_bytes(b"\x89PNG\0" + bytes(len(losses)))
if HAS("coarse-clock"):
    ticks = Path(os.environ["OUTSIDE"], "ticks")
    with ticks.open("a") as file:
        file.write(".")
    (HOME / "summary.json").write_text(json.dumps({"w": state["w"], "day": ticks.stat().st_size // 5}))
if HAS("slow-at-first"):
    Path(os.environ["OUTSIDE"], "warm").touch()
if HAS("cleans-up"):
    (HOME / "train.log.json").unlink()
