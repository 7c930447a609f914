"""Runs clang-tidy on every source of a finished build, skipping those that passed with the same content."""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"  # The first that skips system headers, which halves its time.
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "derail-tidy"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """What the compiler read for each source, as Ninja recorded it."""
    found = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").strip().split("\n\n"):
        files = [build / line.strip() for line in record.splitlines()[1:]]
        if files:
            found[files[0].resolve()] = files
    return found


def sources_in(unit: Path, build: Path) -> list[Path]:
    """A unity build compiles a file of its own that includes several of ours."""
    is_unity = unit.parent.name == "Unity"
    names = re.findall(r'^#include "(.+)"$', unit.read_text(), re.MULTILINE) if is_unity else [unit]
    return [path for path in (Path(name).resolve() for name in names) if not path.is_relative_to(build)]


def flags_of(command: str) -> list[str]:
    """Without the input, the output and GCC's precompiled header, which Clang cannot read."""
    flags = []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-c", "-o", "-include"):
            next(words)
        elif word != "-Werror":
            flags.append(word)
    return flags


def check(build: Path, source: Path, flags: list[str], facts: list[str]) -> bool:
    settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    facts = facts + [digest_of(path) for path in settings if path.exists()]
    stamp = CACHE / hashlib.sha256("\n".join(facts).encode()).hexdigest()
    if stamp.exists():
        return True
    # Clang blames std::stable_sort for what it calls within libstdc++ 12. GCC has checked our own calls.
    command = [TIDY, "--quiet", str(source), "--", *flags, "-Wno-deprecated-declarations"]
    done = subprocess.run(command, cwd=build, text=True, capture_output=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # A sixth faster.
    version = output_of(TIDY, "--version").split("Host CPU")[0]
    inputs = inputs_by_source(build)
    jobs = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit, flags = Path(entry["file"]).resolve(), flags_of(entry["command"])
        for source in sources_in(unit, build):
            # The other sources of its unit have no bearing on it.
            read = [
                path
                for path in inputs[unit]
                if path.suffix not in (".cc", ".cxx") or path.resolve() == source
            ]
            jobs[source] = (flags, [version, " ".join(flags).replace(str(ROOT), ""), *map(digest_of, read)])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda source: check(build, source, *jobs[source]), jobs))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
