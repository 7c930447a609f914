"""Makes a fork of a warm interpreter into a process that the job has just started.

../warm_starter.cc is the other side. Whatever can fail comes before the fork gives its pid, for
until then the job's own process can still go on by itself.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import signal
import socket
import sys

from derail_preload import open_descriptors, set_variable

LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_NO_NEW_PRIVS, PR_SET_PTRACER = 38, 0x59616D61
SET_MODE_FILTER, SPECULATION_ALLOWED = 1, 4
MADV_COLLAPSE, HUGE_PAGE = 25, 2 << 20
CAPABILITY_VERSION = 0x20080522
LARGEST_MESSAGE = 1 << 18
FILTER_INSTRUCTION_BYTES = 8

padding: list[bytes] = []
heaps: list[tuple[int, int]] = []


class Filter(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))


def call(function: str, *arguments: object) -> None:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if getattr(LIBC, function)(*words) < 0:
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


class Request:
    def __init__(self, connection: socket.socket) -> None:
        self.fields: dict[str, list[bytes]] = {letter: [] for letter in "abcdefimnpsu"}
        self.descriptors: list[int] = []
        while True:
            message, descriptors, _, _ = socket.recv_fds(connection, LARGEST_MESSAGE, 1)
            if not message:
                raise EOFError
            if message == b".":
                return
            self.descriptors += descriptors
            for field in message.split(b"\0")[:-1]:
                self.fields[chr(field[0])].append(field[1:])

    def number(self, letter: str) -> int:
        return int(self.fields[letter][0])

    def signals(self, letter: str) -> set[int]:
        return {number for number in signal.valid_signals() if self.number(letter) >> (number - 1) & 1}


def enter_namespaces(request: Request) -> None:
    for kind in request.fields["n"]:
        descriptor = request.descriptors.pop(0)
        if not os.path.samestat(os.fstat(descriptor), os.stat(b"/proc/self/ns/" + kind)):
            call("setns", descriptor, 0)
        os.close(descriptor)
    if os.geteuid() != 0:
        call("capset", (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    os.chdir(request.fields["d"][0])


def take_settings(request: Request, variables_at_start: dict[bytes, bytes]) -> None:
    """Variables that the imports have set stay as they are."""
    wanted = dict(entry.split(b"=", 1) for entry in request.fields["e"])
    for name in wanted.keys() | variables_at_start.keys():
        if wanted.get(name) != variables_at_start.get(name):
            set_variable(name, wanted.get(name))
    given = len(sys.argv) - 1
    sys.argv[1:] = map(os.fsdecode, request.fields["a"])
    if original := getattr(sys, "orig_argv", None):
        original[len(original) - given :] = sys.argv[1:]
    os.umask(request.number("u"))
    os.setpgid(0, 0)
    for number in request.signals("i"):
        signal.signal(number, signal.SIG_IGN)


def draw_afresh() -> None:
    """What a real start leaves to chance. Python seeds `random` by itself."""
    if (numpy := sys.modules.get("numpy.random")) is not None:
        numpy.seed()
    if (torch := sys.modules.get("torch")) is not None:
        torch.default_generator.seed()
    # Objects hash by their address.
    for size, count in enumerate(os.urandom(32)):
        padding.extend(bytes(2 + 16 * size) for _ in range(count % 16))


def copy_heaps() -> None:
    """Counting references and exiting write to nearly every page. Copying them in huge pages is cheaper."""
    for start, size in heaps:
        LIBC.madvise(ctypes.c_ulong(start), ctypes.c_ulong(size), MADV_COLLAPSE)


def find_heaps() -> None:
    """For the interpreter, once it has imported all."""
    with open("/proc/self/smaps") as file:
        lines = [line.split() for line in file]
    for words in lines:
        if "-" in words[0]:
            low, high = (int(address, 16) for address in words[0].split("-"))
            is_heap = words[1] == "rw-p" and words[5:] in ([], ["[heap]"])
        elif words[0] == "Anonymous:" and is_heap and int(words[1]) << 10 > (high - low) * 0.8:
            start, end = -(-low // HUGE_PAGE) * HUGE_PAGE, high // HUGE_PAGE * HUGE_PAGE
            heaps.extend([(start, end - start)] if start < end else [])


def become(connection: socket.socket, variables_at_start: dict[bytes, bytes]) -> None:
    kept = open_descriptors() - {0, 1, 2, connection.fileno()}
    request = Request(connection)
    enter_namespaces(request)
    numbers = [int(number) for number in request.fields["f"]]
    if kept.intersection(numbers) or len(numbers) != len(request.descriptors):
        raise OSError("the job's descriptors do not fit")
    take_settings(request, variables_at_start)
    draw_afresh()
    LIBC.prctl(PR_SET_PTRACER, ctypes.c_long(request.number("p")))  # For Yama, where it is there.
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    moved = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in request.descriptors]
    for descriptor in request.descriptors:
        os.close(descriptor)

    connection.send(b"%d" % os.getpid())
    if not connection.recv(1):
        raise EOFError
    connection.close()
    copy_heaps()
    for code in (bytes.fromhex(text.decode()) for text in request.fields["c"]):
        program = Filter(len(code) // FILTER_INSTRUCTION_BYTES, code)
        call("syscall", request.number("s"), SET_MODE_FILTER, SPECULATION_ALLOWED, ctypes.byref(program))
    # Only now, so that derail sees it if one of them is a file that it watches.
    for descriptor, number in zip(moved, numbers):  # noqa: B905
        os.dup2(descriptor, number)
        os.close(descriptor)
    signal.pthread_sigmask(signal.SIG_SETMASK, request.signals("b"))
