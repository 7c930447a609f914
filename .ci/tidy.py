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


def as_one_file(sources: list[Path], build: Path) -> Path:
    """So their headers are parsed once. The analyzer looks into included sources only under this name."""
    if len(sources) == 1:
        return sources[0]
    text = "".join(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n' for source in sources)
    file = build / "tidy" / f"UnifiedSource-{hashlib.sha256(text.encode()).hexdigest()[:16]}.cc"
    file.parent.mkdir(exist_ok=True)
    file.write_text(text)
    return file


def check(build: Path, sources: list[Path], flags: list[str], facts: list[str]) -> bool:
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    if sources[0].is_relative_to(ROOT / "tests"):
        options.append("--checks=-clang-analyzer-*")  # Each assertion would double the paths to follow.
    facts = [*facts, digest_of(ROOT / ".clang-tidy"), digest_of(Path(__file__))]
    stamp = CACHE / hashlib.sha256("\n".join(facts).encode()).hexdigest()
    if stamp.exists():
        return True
    # Clang blames std::stable_sort for what it calls within libstdc++ 12. GCC has checked our own calls.
    command = [TIDY, *options, str(as_one_file(sources, build)), "--", *flags, "-Wno-deprecated-declarations"]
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
        if sources := sources_in(unit, build):
            facts = [version, " ".join(flags).replace(str(ROOT), ""), *map(digest_of, inputs[unit])]
            jobs[tuple(sources)] = (sources, flags, facts)
    print(f"clang-tidy: checking {len(jobs)} translation units", flush=True)  # .ci/run waits for this line.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda job: check(build, *job), jobs.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
