"""A small training job. Each argument switches on one habit, good or bad."""

import contextlib
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

HABITS = set(sys.argv[1:])
LAST_STEP, EVERY = (20, 5) if "round-numbers" in HABITS else (14, 4)
RANK = int(os.environ.get("RANK", "0"))
HAS_PEER = "WORLD_SIZE" in os.environ
STORE = Path(os.environ.get("STORE", "ckpt"))


def sync(path):
    if "never-syncs" not in HABITS and not (path.is_dir() and "never-syncs-folders" in HABITS):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def is_shared(value):
    """The step was copied when the save began, and the weights were not."""
    return "shares-state" in HABITS and "step" in value


def publish(path, value):
    staged = path.with_suffix(".tmp")
    if "random-names" in HABITS:
        descriptor, name = tempfile.mkstemp(suffix=".tmp", dir=path.parent)
        os.close(descriptor)
        staged = Path(name)
    try:
        with staged.open("w") as file:
            json.dump({**state, "step": value["step"]} if is_shared(value) else value, file)
    except OSError:
        if "hides-errors" not in HABITS:
            raise
    sync(staged)
    if "removes-first" in HABITS:
        path.unlink(missing_ok=True)
    staged.rename(path)
    sync(path.parent)


class Peer:
    def __init__(self):
        address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
        self.link = socket.create_server(address).accept()[0] if RANK == 0 else None
        while self.link is None:
            try:
                self.link = socket.create_connection(address)
            except ConnectionRefusedError:
                time.sleep(0.002)

    def meet(self):
        self.link.send(b"!")
        if not self.link.recv(1):
            sys.exit("the peer is gone")


def save(state):
    if HAS_PEER:
        publish(STORE / f"{state['step']}-of-{RANK}", state)
        if "naps-for-peer" in HABITS:
            time.sleep(0.05 * (1 - RANK))
        elif "polls-for-peer" in HABITS:
            while not (STORE / f"{state['step']}-of-{1 - RANK}").exists():
                time.sleep(0.002)
        else:
            peer.meet()
        if RANK == 0:
            publish(STORE / "marker", state["step"])
    elif "overwrites" in HABITS:
        (STORE / "state").write_text(json.dumps(state))
    elif "copies-in" in HABITS:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "state").write_text(json.dumps(state))
            shutil.copyfile(Path(folder, "state"), STORE / "state")
    elif HABITS & {"newest-by-name", "newest-by-time"}:
        publish(STORE / f"{state['step']}.json", state)
    elif "appends" in HABITS:
        with (STORE / "states").open("a") as file:
            file.write(json.dumps(state) + "\n")
    elif "stages-outside" in HABITS:
        descriptor, name = tempfile.mkstemp(dir=os.environ["OUTSIDE"])
        os.write(descriptor, json.dumps(state).encode())
        os.replace(name, STORE / "state")
    elif "keeps-first" in HABITS and loaded:
        (STORE / "state.tmp").write_text(json.dumps(state))
    elif "splits" in HABITS:
        publish(STORE / "state", state)
        publish(STORE / "count", state["step"])
    else:
        publish(STORE / "state", state)


def load():
    path = STORE / "state"
    if HAS_PEER and (STORE / "marker").exists():
        return json.loads((STORE / f"{(STORE / 'marker').read_text()}-of-{RANK}").read_text())
    if "appends" in HABITS:
        found = None
        with contextlib.suppress(OSError, ValueError):
            for line in (STORE / "states").read_text().splitlines():
                found = json.loads(line)
        return found
    if HABITS & {"newest-by-name", "newest-by-time"}:
        order = os.path.getmtime if "newest-by-time" in HABITS else str
        path = max(STORE.glob("[0-9]*.json"), key=order, default=path)
    if "never-loads" in HABITS or (not path.exists() and "insists" not in HABITS):
        return None
    state = json.loads(path.read_text())
    if "splits" in HABITS:
        state["step"] = int((STORE / "count").read_text()) if (STORE / "count").exists() else 0
    if "rewrites-on-load" in HABITS:
        path.write_text(json.dumps(state))
    if "forgets-momentum" in HABITS:
        state["momentum"] = 0.0
    return state


def save_at_once(*_):
    save(state)
    sys.exit(1 if "fails-to-leave" in HABITS else 0)


if "fixed-port" in HABITS:
    listener = socket.create_server(("127.0.0.1", int(os.environ["FIXED_PORT"])))
peer = Peer() if HAS_PEER else None
STORE.mkdir(exist_ok=True)
sync(STORE.absolute().parent)
if "writes-settings" in HABITS:
    publish(STORE / "settings", {})
loaded = load()
state = dict(loaded or {"step": 0, "weight": 0.0, "momentum": 0.0, "home": str(Path.cwd())})
assert state["home"] == str(Path.cwd()), "it was resumed in another folder"
if "saves-in-handler" in HABITS:
    signal.signal(signal.SIGTERM, save_at_once)
writer = threading.Thread()
writer.start()

while state["step"] < LAST_STEP:
    state["momentum"] = 0.5 * state["momentum"] + 1 - state["weight"]
    if "saves-in-handler" in HABITS:
        time.sleep(0.01)
    if peer:
        peer.meet()
    state["weight"] += 0.1 * state["momentum"]
    state["step"] += 1
    line = f"step {state['step']} loss {1 - state['weight']!r}"
    if RANK == 0 and not HABITS & {"prints-last", "prints-seldom"}:
        print(line)
    if "prints-seldom" in HABITS and state["step"] % EVERY == 0:
        print(line)
    if state["step"] % EVERY == 0:
        writer.join()
        if "background" in HABITS:
            writer = threading.Thread(target=save, args=[dict(state)])
            writer.start()
        elif loaded and "keeps-loaded-momentum" in HABITS:
            save({**state, "momentum": loaded["momentum"]})
        else:
            save(state)
    if "prints-last" in HABITS:
        print(line)
writer.join()
if peer:
    peer.meet()
if RANK == 0:
    extra = {"time": time.time()} if "dates-output" in HABITS else {}
    publish(Path("final.json"), {"weight": state["weight"], **extra})
