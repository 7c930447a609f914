"""A job that dies as jobs do in production, and is correct except as its arguments say.

Launcher:  two-ranks     starts two ranks, and ends with the first that fails
           blind         ... and waits for each in turn, while they cannot notice each other's death
           hides         ... and exits with 0 however they end
           serves        ... and answers them before each save. With `trusts`, they cannot notice its death
           loader        has a worker process. With `trusts`, it never looks whether that is alive
Signals:   graceful      saves and leaves on SIGTERM and SIGUSR1. With `zero`, its exit code is 0
           alone         each rank decides by itself when to stop
           in-handler    saves in its SIGUSR1 handler, under a lock that the step holds too
           often         saves after every step
           idles         saves on SIGTERM, and waits to be killed. With `slowly`, that save never ends
           requeues      calls `scontrol requeue` before it leaves
Errors:    swallows=OP   passes over an error in that call of a save: open, write, fsync, close or rename
           background    saves in a thread. With `unheard`, it never asks how that went
           rescues       saves when an exception ends it. With `half`, whatever it has then
           skips         goes on with the next step after an exception
Overlap:   locks         holds a lock for the whole run. With `refuses`, it exits if that is taken
           token         takes a new token at each start, and checks it before each save
Saves:     queues        hands each save to its thread without waiting for the one before
           only=RANK     each rank saves a file of its own, and only that one swallows errors
           prunes        numbers its saves, and removes all but the one that it has just tried to write
Leftovers: staging=PATH  makes that file during each save, and fails if it is there
           once          fails in the folder of a finished run
"""

import concurrent.futures
import contextlib
import fcntl
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import uuid
from pathlib import Path

FLAGS = dict(word.partition("=")[::2] for word in sys.argv[1:])
RANK = int(os.environ.get("RANK", "0"))
STEPS, SAVE_EVERY = 14, 1 if "often" in FLAGS else 4
CHECKPOINT, TOKEN = (
    Path(f"ckpt/rank-{RANK}.json" if "only" in FLAGS else "ckpt/state.json"),
    str(uuid.uuid4()),
)
lock, asked = threading.Lock(), []


def echo(connection):
    while True:
        connection.send(connection.recv(1))


def launch():
    pairs = [socket.socketpair() for _ in range(2)]  # One for exchanges, and one for barriers.
    everything = [end.fileno() for pair in pairs for end in pair]
    server, client = socket.socketpair()
    ranks = []
    for rank in range(2):
        own = [*(pair[rank].fileno() for pair in pairs), client.fileno()]
        variables = {"RANK": str(rank), "WORLD_SIZE": "2", "LINKS": json.dumps(own)}
        kept = own + everything * ("blind" in FLAGS) + [server.fileno()] * ("trusts" in FLAGS)
        ranks.append(subprocess.Popen([sys.executable, *sys.argv], env=os.environ | variables, pass_fds=kept))
    for end in (end for pair in pairs for end in pair):
        end.close()
    for number in signal.SIGTERM, signal.SIGUSR1:
        signal.signal(number, lambda number, _: [os.kill(rank.pid, number) for rank in ranks])
    if "serves" in FLAGS:
        threading.Thread(target=echo, args=[server], daemon=True).start()
    statuses = [os.wait()[1] for _ in ranks]
    sys.exit(143 if any(statuses) and "hides" not in FLAGS else 0)


def gather(value, link=0):
    if "LINKS" not in os.environ:
        return [value]
    descriptor = json.loads(os.environ["LINKS"])[link]
    os.write(descriptor, json.dumps(value).encode().ljust(200))
    other = json.loads(os.read(descriptor, 200))
    return [other, value] if RANK else [value, other]


def call(name, action, *arguments):
    try:
        return action(*arguments)
    except OSError:
        if FLAGS.get("swallows") != name or int(FLAGS.get("only", RANK)) != RANK:
            raise
    return None


def publish(text, path):
    partial = f"{path}.tmp"
    file = call("open", os.open, partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    if file is None:
        return
    rest = text.encode()
    while rest:
        rest = rest[call("write", os.write, file, rest) or len(rest) :]
    if FLAGS.get("swallows") != "close":
        call("fsync", os.fsync, file)
    call("close", os.close, file)
    call("rename", os.replace, partial, path)


def save_and_prune(state):
    path = Path(f"ckpt/state-{state['step']:02}.json")
    others = set(path.parent.glob("*.json")) - {path}
    try:
        publish(json.dumps(state), path)
    except OSError:
        if not others:
            raise
    for other in others:
        other.unlink()


def save(state):
    if "serves" in FLAGS:
        launcher = json.loads(os.environ["LINKS"])[2]
        os.write(launcher, b"?")
        assert os.read(launcher, 1)
    gather(None, link=1)
    if "token" in FLAGS and Path("token").read_text() != TOKEN:
        sys.exit("fenced out")
    if "prunes" in FLAGS:
        save_and_prune(state)
    elif RANK == 0 or "only" in FLAGS:
        with open(FLAGS["staging"], "x") if "staging" in FLAGS else contextlib.nullcontext():
            publish(json.dumps(state), CHECKPOINT)
        if "staging" in FLAGS:
            os.remove(FLAGS["staging"])
    gather(None, link=1)


def leave(state):
    if "slowly" in FLAGS:
        with open(f"{CHECKPOINT}.tmp", "w") as file:
            print("{", file=file, flush=True)
            while True:
                pass
    save(state)
    if "requeues" in FLAGS:
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=True)
    while "idles" in FLAGS:
        signal.pause()
    sys.exit(0 if "zero" in FLAGS else 143)


def serve(connection):
    while (step := connection.recv()) is not None:
        connection.send(step % 3)


def start_loader():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=serve, args=[theirs], daemon=True).start()
    if "trusts" not in FLAGS:
        theirs.close()
    return lambda step: (ours.send(step), ours.recv(), theirs)[1]


def update(state, target):
    for index, weight in enumerate(state["weights"]):
        state["weights"][index] = weight + 0.1 * (target + index - weight)
    state["step"] += 1


def prepare():
    CHECKPOINT.parent.mkdir(exist_ok=True)
    if "once" in FLAGS and Path("final.json").exists():
        sys.exit("final.json is there already")
    if "locks" in FLAGS:
        fcntl.flock(os.open("lock", os.O_CREAT), fcntl.LOCK_EX | (fcntl.LOCK_NB * ("refuses" in FLAGS)))
    if "token" in FLAGS:
        publish(TOKEN, "token")
    for number in (signal.SIGTERM, signal.SIGUSR1) if {"graceful", "idles"} & FLAGS.keys() else ():
        signal.signal(number, lambda *_: asked.append(True))
    newest = (
        max(CHECKPOINT.parent.glob("state-*.json"), default=CHECKPOINT) if "prunes" in FLAGS else CHECKPOINT
    )
    return json.loads(newest.read_text()) if newest.exists() else {"step": 0, "weights": [0.5] * 4}


def train():
    state = prepare()
    whole, saving = json.dumps(state), None
    writer = concurrent.futures.ThreadPoolExecutor(1)
    load = start_loader() if "loader" in FLAGS else lambda step: step % 3

    def save_at_once(*_):
        with lock:
            leave(json.loads(whole))

    if "in-handler" in FLAGS:
        signal.signal(signal.SIGUSR1, save_at_once)
    while state["step"] < STEPS:
        targets, votes = zip(*gather([load(state["step"]) + RANK, len(asked)]), strict=True)
        try:
            with lock:
                update(state, sum(targets))
        except Exception:
            if "skips" in FLAGS:
                state["step"] += 1
                continue
            if "rescues" in FLAGS:
                save(state if "half" in FLAGS else json.loads(whole))
            raise
        whole = json.dumps(state)
        os.write(1, f"step {state['step']} loss {sum(state['weights'])!r}\n".encode())
        if asked if "alone" in FLAGS else any(votes):
            leave(state)
        if state["step"] % SAVE_EVERY == 0 and "background" in FLAGS:
            if saving and not {"unheard", "queues"} & FLAGS.keys():
                saving.result()
            saving = writer.submit(save, json.loads(whole))
        elif state["step"] % SAVE_EVERY == 0:
            save(state)
    writer.shutdown()
    if saving and "unheard" not in FLAGS:
        saving.result()
    if RANK == 0:
        Path("final.json").write_text(json.dumps(state["weights"]))


launch() if "two-ranks" in FLAGS and "LINKS" not in os.environ else train()
