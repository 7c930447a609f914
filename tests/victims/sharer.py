"""Ranks that are right on one local disk. The first argument says what they count on from their storage."""

import contextlib
import json
import os
import shutil
import socket
import sys
import tempfile
import time
from pathlib import Path

HABIT, WORDS = sys.argv[1], set(sys.argv[2:])
RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
FOLDER, LAST_STEP = Path("ckpt"), 18 if HABIT == "turns" else 12


def meet():
    address = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    if RANK == 0:
        with socket.create_server(address) as server:
            return server.accept()[0]
    while True:
        try:
            return socket.create_connection(address)
        except ConnectionRefusedError:
            time.sleep(0.002)


def exchange(value=None):
    """Both ranks' values, in their order."""
    if RANKS == 1:
        return [value]
    peer.sendall(json.dumps(value).encode() + b"\n")
    theirs = json.loads(lines.readline() or sys.exit("the peer has gone"))
    return [value, theirs] if RANK == 0 else [theirs, value]


def replace(path, value):
    draft = Path(tempfile.gettempdir()) / "draft" if "via-tmp" in WORDS else path.with_suffix(".tmp")
    draft.write_text(json.dumps(value))
    try:
        shutil.move(draft, path) if "via-tmp" in WORDS else draft.replace(path)
    except FileNotFoundError:
        if "tidies-up" in WORDS:
            path.unlink()
        raise


def hand_over(state):
    """Rank 1 gets the state from rank 0 through a file."""
    note = FOLDER / f"note-{step}"
    if HABIT == "attributes" and RANK == 0:
        note.touch()
    exchange()
    has_come = {
        "misses": note.exists,
        "listings": lambda: note.name in os.listdir(FOLDER),
        "attributes": lambda: note.stat().st_size > 0,
        "open-files": lambda: note.exists() and note.read_text() != "",
    }[HABIT]
    if RANK == 1 and HABIT != "open-files":
        has_come()
    exchange()
    with note.open("w") if RANK == 0 else contextlib.nullcontext() as file:
        if RANK == 0:
            print(state, file=file, flush=True)
            if "syncs" in WORDS:
                os.fsync(file)
            if HABIT != "open-files":
                file.close()
        exchange()
        if "makes-folders" in WORDS:
            with contextlib.suppress(FileExistsError):
                note.mkdir()
        while "waits" in WORDS and not has_come():
            time.sleep(0.01)
        assert has_come()
        exchange()


def save(state):
    if HABIT in ("misses", "listings", "attributes", "open-files"):
        hand_over(state)
    if HABIT == "one-log":
        with (FOLDER / "log").open("a") as log:
            print(RANK, file=log, flush=True)
            exchange()
    if HABIT == "own-files":
        exchange()
        replace(FOLDER / f"{step:02}-{RANK}.json", state)
    elif HABIT == "each-node":
        exchange()
        if os.environ["LOCAL_RANK"] == "0":
            replace(FOLDER / f"{step:02}.json", state)
    elif RANK > 0:
        return
    elif HABIT == "folders":
        draft = FOLDER / f"draft-{step:02}"
        draft.mkdir(exist_ok=True)
        for name, value in zip(("step", "weight"), state, strict=True):
            (draft / name).write_text(json.dumps(value))
        draft.rename(FOLDER / f"save-{step:02}")
    elif HABIT == "in-place":
        (FOLDER / "00.json").write_text(json.dumps(state))
    elif HABIT == "turns":
        for name in ("optimizer", "model"):
            replace(FOLDER / f"{name}-{step % 2}", state)
    elif HABIT == "markers":
        name = FOLDER / f"{step:02}-{len(os.listdir(FOLDER)):02}"
        with name.with_suffix(".json").open("w") as file:
            json.dump(state, file)
            file.flush()
            if "seeks" in WORDS:
                os.pwrite(file.fileno(), b"[", 0)
            if "marks-early" not in WORDS:
                file.close()
            name.with_suffix(".done").touch()
    else:
        replace(FOLDER / ("00.json" if "tidies-up" in WORDS else f"{step:02}.json"), state)


def load():
    if HABIT == "folders":
        newest = max(FOLDER.glob("save-*"), default=None)
        return newest and [json.loads((newest / name).read_text()) for name in ("step", "weight")]
    if HABIT == "turns":
        step, *_ = newest = max(
            (json.loads(path.read_text()) for path in FOLDER.glob("model-?")), default=[0, 0.0]
        )
        return newest if step == 0 else json.loads((FOLDER / f"optimizer-{step % 2}").read_text())
    pattern = {"own-files": f"*-{RANK}.json", "markers": "*.done"}.get(HABIT, "*.json")
    saves = {int(path.name[:2]): path.with_suffix(".json") for path in FOLDER.glob(pattern)}
    if "agrees" in WORDS:
        common = set.intersection(*map(set, exchange(list(saves))))
        saves = {number: saves[number] for number in common}
    return json.loads(saves[max(saves)].read_text()) if saves else None


if RANKS > 1:
    peer = meet()
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    lines = peer.makefile("rb")
FOLDER.mkdir(exist_ok=True)
state = load() if RANK == 0 or "sends" not in WORDS else None
step, weight = (exchange(state)[0] if "sends" in WORDS else state) or (0, 0.0)
while step < LAST_STEP:
    weight -= 0.1 * sum(exchange(weight - 1 - RANK))
    step += 1
    if RANK == 0:
        print(f"step {step} loss {weight!r}", flush=True)
    if step % 3 == 0 and step < LAST_STEP:
        save([step, weight])
if RANK == 0:
    Path("final.json").write_text(json.dumps(weight))
