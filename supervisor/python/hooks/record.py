"""Notes what a process imports, in a file named after it. It imports nothing that Python has not already.

The file is a row of fields that end in NUL, each after a letter. supervisor/python/programs.cc reads it.
"""

import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
else:
    CodeType = type((lambda: None).__code__)

# These run the job's script, and are not part of it.
LAUNCHERS = {"accelerate", "deepspeed", "lightning", "paddle", "torch"}
SECONDS_BETWEEN_WRITES = 0.1
LONGEST_IMPORT = 0.05  # Any more time until the next one is taken to be the job's own work.
FILE_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir"}
PATHS = (str, bytes, os.PathLike)
# What the job imports once it has seen its checkpoints may depend on them, and so is left to it.
LATE = "!"
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
# The instruction that builds a set has another number in each version of Python.
BUILD_SET = set(compile("{a}", "", "eval").co_code[::2]) - set(compile("[a]", "", "eval").co_code[::2])


def read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def installed_from_source(folder: str) -> "set[str]":
    """The packages that pip has built from a folder or a repository, which are likely the user's."""
    names = set()
    for entry in os.listdir(folder):
        origin = read(f"{folder}/{entry}/direct_url.json") if entry.endswith(".dist-info") else b""
        if b'"dir_info"' not in origin and b'"vcs_info"' not in origin:
            continue
        if not read(f"{folder}/{entry}/INSTALLER").startswith(b"conda"):
            for line in read(f"{folder}/{entry}/RECORD").splitlines():
                names.add(os.fsdecode(line.split(b"/")[0].split(b".")[0]))
    return names


def is_own(file: str) -> bool:
    return "-packages/" not in file and not file.startswith((STANDARD_LIBRARY, "<frozen"))


def uses_hashes(code: CodeType) -> bool:
    """Whether it makes a set or takes a hash, as `a.keys() - b` does, so that it may go by the hash seed."""
    return (
        not BUILD_SET.isdisjoint(code.co_code[::2])
        or not {"set", "frozenset", "hash", "keys"}.isdisjoint(code.co_names)
        or any(
            isinstance(one, frozenset) or (isinstance(one, CodeType) and uses_hashes(one))
            for one in code.co_consts
        )
    )


def is_job_importing() -> bool:
    """Rather than a function of a library's."""
    frame, importer = sys._getframe(), ""
    while (caller := frame.f_back) is not None:
        if "importlib" in frame.f_code.co_filename:
            importer = caller.f_code.co_filename
        frame = caller
    return is_own(importer)


def is_library_being_imported() -> bool:
    """Whether the innermost top level that is running is an installed module's."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back is not None:
        frame = frame.f_back
    return "-packages/" in frame.f_code.co_filename and frame.f_globals.get("__name__") != "__main__"


class Recorder:
    """A finder that finds nothing."""

    def __init__(self, folder: str) -> None:
        self.pid = os.getpid()
        self.path = f"{folder}/{self.pid}.imports"
        self.environment = dict(os.environb)
        self.watched: dict[bytes, bytes] = os.environ._data  # type: ignore[attr-defined]
        self.asked = self.written = time.monotonic()
        self.importing = 0.0
        self.own: dict[str, set[str]] = {}  # By folder of packages.
        script = os.path.dirname(sys.argv[0])
        self.awaits_entry = sys.argv[0] == "-m" or script == os.path.dirname(sys.executable)
        self.entry = ""
        self.checkpoints = tuple(map(os.fsdecode, read(f"{folder}/changing").split(b"\0")[:-1]))
        self.has_seen_checkpoints = self.uses_hashes = False
        self.generated: set[str] = set()  # Modules that a library writes for itself, as PyTorch 2.6 does.
        self.pending: list[bytes | str] = [
            b"x" + os.readlink(b"/proc/self/exe"),
            b"d" + os.getcwdb(),
            *(b"a" + word for word in read("/proc/self/cmdline").split(b"\0")[:-1]),
            *(b"e" + entry for entry in read("/proc/self/environ").split(b"\0")[:-1]),
            b"n%d" % (len(sys.argv) - 1),
        ]

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        now = time.monotonic()
        self.importing += min(now - self.asked, LONGEST_IMPORT)
        self.asked = now
        if now > self.written + SECONDS_BETWEEN_WRITES:
            self.write()
        if self.watched != self.environment:
            before, self.environment = self.environment, dict(self.watched)
            self.pending += [b"s%s=%s" % pair for pair in self.environment.items() - before.items()]
            self.pending += [b"u" + key for key in before.keys() - self.environment.keys()]
        self.pending.append(LATE + name if self.has_seen_checkpoints and is_job_importing() else name)

    def on_event(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event == "exec" and not self.uses_hashes and isinstance(code := arguments[0], CodeType):
            # Libraries generate code, as for a dataclass, under names such as "<string>".
            if not code.co_filename.startswith("<") and is_own(code.co_filename) and uses_hashes(code):
                self.uses_hashes = True
                self.pending.append(b"h")
        if event == "open" and isinstance(name := arguments[0], str) and name.endswith(".py"):
            if "w" in str(arguments[1]) and is_library_being_imported():
                self.generated.add(name)
        if not self.has_seen_checkpoints and event in FILE_EVENTS and isinstance(arguments[0], PATHS):
            try:
                path = os.path.abspath(os.fsdecode(arguments[0]))
            except OSError:
                return
            self.has_seen_checkpoints = (path + "/").startswith(self.checkpoints)

    def is_installed(self, package: str, origin: str) -> bool:
        for marker in ("/site-packages/", "/dist-packages/"):
            if marker in origin:
                folder = origin[: origin.index(marker) + len(marker)]
                if folder not in self.own:
                    self.own[folder] = installed_from_source(folder)
                if self.awaits_entry:
                    self.awaits_entry, self.entry = False, "" if package in LAUNCHERS else package
                return package != self.entry and package not in self.own[folder]
        self.awaits_entry = self.awaits_entry and origin.startswith((STANDARD_LIBRARY, "built-in", "frozen"))
        return origin.startswith((STANDARD_LIBRARY, "built-in", "frozen"))

    def field_of(self, name: str) -> bytes:
        is_late, name = name.startswith(LATE), name.lstrip(LATE)
        try:
            # Asking a lazy module in the usual way would load it.
            origin = object.__getattribute__(sys.modules[name], "__dict__")["__spec__"].origin
        except (AttributeError, KeyError):
            return b""
        if not isinstance(origin, str) or origin in self.generated:
            return b""
        if not self.is_installed(name.partition(".")[0], origin):
            return b"o" + os.fsencode(name)
        return b"" if is_late else b"m" + os.fsencode(name)

    def write(self) -> None:
        pending, self.pending, self.written = self.pending, [], time.monotonic()
        if os.getpid() != self.pid or not pending:
            return
        try:
            fields = [entry if isinstance(entry, bytes) else self.field_of(entry) for entry in pending]
            fields.append(b"t%d" % (self.importing * 1000))
            with open(self.path, "ab") as file:
                file.write(b"".join(field + b"\0" for field in fields))
        except OSError:
            self.pid = 0


def run(folder: str) -> None:
    recorder = Recorder(folder)
    sys.meta_path.insert(0, recorder)
    sys.addaudithook(recorder.on_event)
    atexit.register(recorder.write)
