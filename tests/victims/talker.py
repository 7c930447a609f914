"""Two tasks that talk across a fault, and say what they find. With datagrams, a third one heals it."""

import os
import select
import socket
import subprocess
import sys
import time

rank = int(os.environ["DERAIL_RANK"])
addresses = [
    (each.split(":")[0], int(each.split(":")[1])) for each in os.environ["DERAIL_WORKER_ADDRESSES"].split(",")
]


def meet(name):
    """Through the job's folder, which no network fault touches."""
    try:
        os.mkfifo(name)
    except FileExistsError:
        pass
    open(name, "w" if rank else "r").close()


def set_off():
    """The fault waits for one of these files."""
    meet("before")
    open(f"ckpt-{rank}", "w").close()
    meet("after")


if sys.argv[1] == "datagrams":
    own = socket.socket(type=socket.SOCK_DGRAM)
    own.bind(addresses[rank])
    if rank != 1:
        meet("bound")
    if rank == 2:
        own.recv(1)
        subprocess.run(["derail", "ctl", "heal", "all"], check=True)
        open("healed", "w").close()
        sys.exit()
    set_off()
    own.sendto(b"during", addresses[1 - rank])
    meet("sent")
    # Frames pass the switch in order, so once rank 2 has this one, it has seen the two above.
    if rank == 0:
        own.sendto(b"", addresses[2])
    # Whatever gets through at all is there before the first that is sent after the healing.
    heard = set()
    while b"after" not in heard:
        heard.update([own.recv(16)] if select.select([own], [], [], 0.01)[0] else [])
        if os.path.exists("healed"):
            own.sendto(b"after", addresses[1 - rank])
    own.sendto(b"after", addresses[1 - rank])
    print("heard" if b"during" in heard else "missed")
    sys.exit()

listener = socket.create_server(addresses[rank])
meet("listening")
line = listener.accept()[0] if rank == 0 else socket.create_connection(addresses[0])
set_off()
start = time.monotonic()
try:
    if rank == 1:
        line.sendall(bytes(range(256)) * 40_000)
        line.shutdown(socket.SHUT_WR)
        print("answer", line.recv(16).decode(), "after", int((time.monotonic() - start) * 1000))
    else:
        line.sendall(b"whole" if line.makefile("rb").read() == bytes(range(256)) * 40_000 else b"broken")
except OSError as error:
    print("failed with", type(error).__name__)
    meet("failed")
    sys.exit(1)
