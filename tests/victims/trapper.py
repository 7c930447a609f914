"""Saves in a way that lays a trap for a later save. The first argument says which."""

import json
import os
import socket
import sys
from pathlib import Path

HOW, RANK = sys.argv[1], int(os.environ.get("RANK", "0"))
STORE = Path("ckpt")


def write(name, text):
    (STORE / "draft").write_text(text)
    (STORE / "draft").rename(STORE / name)


def save_by_a_link():
    """The next draft is written into the save that a kill has left linked to it."""
    (STORE / "draft").write_text(json.dumps(state))
    os.link(STORE / "draft", STORE / f"{state['step']:02}.json")
    (STORE / "draft").unlink()


def save_beside_a_special_file():
    if HOW == "pipe":
        os.mkfifo("channel")
    else:
        socket.socket(socket.AF_UNIX).bind("channel")
    write(f"{state['step']:02}.json", json.dumps(state))
    os.unlink("channel")


def save_with_markers():
    """Rank 0 takes a marker from before a kill for one that rank 1 has just written."""
    (folder := STORE / f"at-{state['step']}").mkdir(exist_ok=True)
    (folder / f"part-{RANK}").write_text(json.dumps(state))
    (folder / f"done-{RANK}").write_text("")
    if RANK == 1:
        peer.send(b".")
        return
    is_there = (folder / "done-1").exists()
    if is_there and HOW == "markers":
        write("latest", folder.name)
    assert peer.recv(1)
    if not is_there or HOW != "markers":
        write("latest", folder.name)


def connect():
    address = "127.0.0.1", int(os.environ["MASTER_PORT"])
    if RANK == 0:
        return socket.create_server(address).accept()[0]
    while (connection := socket.socket()).connect_ex(address):
        os.sched_yield()
    return connection


def meet():
    peer.send(b"!")
    assert peer.recv(1)


STORE.mkdir(exist_ok=True)
saves = sorted(STORE.glob("*.json"))
if (STORE / "latest").exists():
    saves = [STORE / (STORE / "latest").read_text() / f"part-{RANK}"]
state = json.loads(saves[-1].read_text()) if saves else {"step": 0, "w": float(RANK)}
peer = connect() if "markers" in HOW else None
while state["step"] < (8 if peer else 12):
    if peer:
        meet()
    state = {"step": state["step"] + 1, "w": state["w"] + 0.1 * (2 - state["w"])}
    print("step", state["step"], flush=True)
    if state["step"] % 2 == 0:
        (save_with_markers if peer else save_by_a_link if HOW == "link" else save_beside_a_special_file)()
last = [json.loads(save.read_text()) for save in sorted(STORE.glob("*.json"))[-3:]]
if RANK == 0:
    Path("final.json").write_text(json.dumps([state, *last]))
