"""Imports libraries ahead of a job, and names those that a fork would not get as a real start does."""

from __future__ import annotations

import fcntl
import importlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable

FILE_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "sqlite3.connect"}
# jemalloc starts this again in a fork.
HARMLESS_THREADS = {"jemalloc_bg_thd\n"}


def open_descriptors() -> set[int]:
    names = os.listdir("/proc/self/fd")
    return {int(name) for name in names if os.path.lexists(f"/proc/self/fd/{name}")}


def read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def has_threads() -> bool:
    others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
    return any(read(f"/proc/self/task/{thread}/comm") not in HARMLESS_THREADS for thread in others)


def keeps_threads() -> bool:
    """OpenBLAS ends its threads before a fork, and starts them again when it needs them."""
    if not has_threads():
        return False
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    deadline = time.monotonic() + 0.2
    while has_threads() and time.monotonic() < deadline:
        time.sleep(0.001)
    return has_threads()


def has_children() -> bool:
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def can_be_shared(descriptor: int) -> bool:
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    name = os.readlink(f"/proc/self/fd/{descriptor}")
    is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    return name in ("/dev/null", "/dev/urandom") or (is_file and is_read_only and ".so" in name)


def shares_memory() -> bool:
    lines = read("/proc/self/maps").splitlines()
    return any(" rw-s " in line and "__KMP_REGISTERED_LIB" not in line for line in lines)


class Inquiry:
    """Stands in for os.stat or its like, which raise no audit event. As a function it would bind."""

    def __init__(self, name: str, note: Callable[[object], None]) -> None:
        self.__name__, self.real, self.note = name, getattr(os, name), note
        for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            functions.update([self] if self.real in functions else [])

    def __call__(self, path: object, *arguments: object, **options: object) -> object:
        self.note(path)
        return self.real(path, *arguments, **options)


class Preloader:
    """While it imports, it is also a finder that finds nothing, an audit hook, and a watch on os.environ."""

    def __init__(
        self, places: list[str], changing: list[str], unwanted: set[str], varying: set[bytes]
    ) -> None:
        self.places = tuple(place + "/" for place in places)  # Where the job's files are.
        self.changing = tuple(changing)
        self.unwanted = unwanted  # The job's own modules, and packages that have been found unfit.
        self.varying = varying
        self.descriptors = open_descriptors()
        self.is_importing = False
        self.complaint = ""
        self.unfit: dict[str, str] = {}
        self.brought_in: list[list[str]] = []  # By each import, in their order.
        self.borrowed: dict[bytes, bytes | None] = {}  # What was there before the job's own settings.

    def complain(self, text: str) -> None:
        if self.is_importing and not self.complaint:
            self.complaint = text

    def is_unwanted(self, name: str) -> bool:
        return name in self.unwanted or name.partition(".")[0] in self.unwanted

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self.is_unwanted(name) and sys._getframe(2).f_code.co_name != "find_spec":
            self.complain(f"imports {name}")

    def on_event(self, event: str, arguments: tuple[object, ...]) -> None:
        if not self.is_importing or event not in FILE_EVENTS or not arguments:
            return
        name = arguments[0]
        if not isinstance(name, (str, bytes, os.PathLike)):
            return
        caller = sys._getframe(1).f_code.co_filename
        path = os.path.abspath(os.fsdecode(name))
        is_installed = "/site-packages" in path or path.startswith((sys.prefix + "/", sys.base_prefix + "/"))
        if (path + "/").startswith(self.places) and not is_installed and "importlib" not in caller:
            self.complain(f"looks at {os.path.relpath(path)}")

    def note_inquiry(self, name: object) -> None:
        if self.is_importing and isinstance(name, (str, bytes, os.PathLike)):
            path = os.path.abspath(os.fsdecode(name))
            # The folder that holds such a file may come and go with it.
            is_above = path + "/" not in self.places and any(
                each.startswith(path + "/") for each in self.changing
            )
            if (path + "/").startswith(self.changing) or (is_above and (path + "/").startswith(self.places)):
                self.complain(f"looks at {os.path.relpath(path)}")

    def note_lookup(self, name: str | bytes) -> None:
        # Going through all of them, as a copy does, is no interest in any one.
        is_singled_out = sys._getframe(2).f_code.co_name not in ("__iter__", "copy", "__init__")
        if is_singled_out and isinstance(name, (str, bytes)) and os.fsencode(name) in self.varying:
            self.complain(f"reads ${os.fsdecode(name)}")

    def borrow(self, settings: dict[bytes, bytes | None]) -> None:
        """Sets the variables that the job had set by this import."""
        for name, value in settings.items():
            if os.environb.get(name) != value:
                self.borrowed.setdefault(name, os.environb.get(name))
                set_variable(name, value)
        settings.clear()

    def leftover(self) -> str:
        if has_children():
            return "starts a process"
        if keeps_threads():
            return "starts a thread"
        for descriptor in open_descriptors() - self.descriptors:
            self.descriptors.add(descriptor)
            if not can_be_shared(descriptor):
                return f"keeps {os.readlink(f'/proc/self/fd/{descriptor}')} open"
        return "maps shared memory" if shares_memory() else ""

    def import_one(self, name: str) -> bool:
        """False if nothing can be told of any later one."""
        before = set(sys.modules)
        self.complaint, self.is_importing = "", True
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            self.complain(f"raises {type(error).__name__} when it is imported alone")
        self.is_importing = False
        self.brought_in.append([module for module in sys.modules.copy() if module not in before])
        leftover = self.leftover()
        if leftover or self.complaint:
            # A part of a package that merely fails is left to the job.
            is_alone = not leftover and self.complaint.startswith("raises")
            self.unfit.setdefault(name if is_alone else name.partition(".")[0], leftover or self.complaint)
        return not leftover

    def run(self, steps: Iterable[tuple[str, bytes]]) -> None:
        environment = type(os.environ)
        look_up = environment.__getitem__

        def watched(variables: os._Environ[str], name: str) -> str:
            self.note_lookup(name)
            return look_up(variables, name)

        environment.__getitem__ = watched  # type: ignore[method-assign]
        sys.meta_path.insert(0, self)
        sys.addaudithook(self.on_event)
        inquiries = [Inquiry(name, self.note_inquiry) for name in ("stat", "lstat", "access")]
        vars(os).update({each.__name__: each for each in inquiries})
        settings: dict[bytes, bytes | None] = {}
        for letter, text in steps:
            if letter in "su":
                key, _, value = text.partition(b"=")
                settings[key] = value if letter == "s" else None
            elif (
                letter == "m"
                and (name := os.fsdecode(text)) not in sys.modules
                and not self.is_unwanted(name)
            ):
                self.borrow(settings)
                if not self.import_one(name):
                    break
        sys.meta_path.remove(self)
        vars(os).update({each.__name__: each.real for each in inquiries})
        environment.__getitem__ = look_up  # type: ignore[method-assign]
        for key, before in self.borrowed.items():
            set_variable(key, before)


def set_variable(name: bytes, value: bytes | None) -> None:
    if value is None:
        os.environb.pop(name, None)
    else:
        os.environb[name] = value
