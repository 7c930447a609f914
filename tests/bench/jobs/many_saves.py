"""python many_saves.py SAVES FILES_OF_A_RANK saves every second step, and keeps the last two saves."""

import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path

SAVES, FILES = map(int, sys.argv[1:])
RANK, RANKS = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))


def connect():
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if RANK == 0:
        with socket.create_server(address) as server:
            return [server.accept()[0] for _ in range(RANKS - 1)]
    while (connection := socket.socket()).connect_ex(address):
        time.sleep(0.01)
    return [connection]


def barrier():
    for is_sending in (RANK > 0, RANK == 0):
        for peer in peers:
            assert peer.send(b".") if is_sending else peer.recv(1)


peers = connect() if RANKS > 1 else []
saves = sorted(Path("ckpt").glob("step-*"))
step, weights = 0, [0.5] * FILES
if saves:
    step = int(saves[-1].name.removeprefix("step-"))
    weights = [json.loads((saves[-1] / f"part-{RANK}-{part}").read_text()) for part in range(FILES)]
while step <= 2 * SAVES:
    step += 1
    for number in range(100_000 // RANKS):
        weights[number % FILES] = weights[number % FILES] * 0.99999 + step
    barrier()
    if RANK == 0:
        print("step", step)
    if step % 2 == 1:
        continue
    (draft := Path("ckpt/draft")).mkdir(parents=True, exist_ok=True)
    for part, weight in enumerate(weights):
        (draft / f"part-{RANK}-{part}").write_text(json.dumps(weight))
    barrier()
    if RANK == 0:
        draft.rename(f"ckpt/step-{step:04}")
        for old in sorted(Path("ckpt").glob("step-*"))[:-2]:
            shutil.rmtree(old)
if RANK == 0:
    Path("final.json").write_text(json.dumps(weights))
