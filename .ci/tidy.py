"""Runs clang-tidy on every source of a finished build, skipping those that passed with the same content."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def check(build: Path, source: Path, facts: list[str]) -> bool:
    settings = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    facts = facts + [digest_of(path) for path in settings if path.exists()]
    stamp = CACHE / hashlib.sha256("\n".join(facts).encode()).hexdigest()
    if stamp.exists():
        return True
    # Most of the time goes into the templates of system headers. Those that are used still get parsed.
    command: list[str | Path] = [
        "clang-tidy",
        "--quiet",
        "--extra-arg=-fdelayed-template-parsing",
        "-p",
        build,
    ]
    done = subprocess.run([*command, source], text=True, capture_output=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    CACHE.mkdir(parents=True, exist_ok=True)
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"  # A sixth faster.
    version = output_of("clang-tidy", "--version").split("Host CPU")[0]
    inputs = inputs_by_source(build)
    jobs = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(build):
            continue
        command = entry["command"].replace(str(ROOT), "").replace(" -Werror", "")
        jobs[source] = [version, command, *map(digest_of, inputs[source])]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda source: check(build, source, jobs[source]), jobs))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
