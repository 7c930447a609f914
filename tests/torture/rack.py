"""Runs derail under some abuse, and sees what it has left and what it has claimed."""

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import uuid
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(os.environ.get("DERAIL_BUILD", ROOT / "build"))
PATIENCE = 300  # Seconds. Only a run that is stuck takes that long.
PYTHON = "/usr/bin/python3"
PR_SET_CHILD_SUBREAPER = 36

# It has a daemon and a shared-memory segment, which it clears away if it is allowed to end.
JOB = r"""
mode=$1 segment=/dev/shm/$SEGMENTS-$$-$(cat /proc/sys/kernel/random/uuid)
set -e
trap 'kill $daemon; rm -f $segment' EXIT
setsid sleep 1000 & daemon=$!
echo weights > $segment
mkdir -p ckpt
step=0 sum=0
if [ -e ckpt/state ]; then read step sum < ckpt/state; fi
while [ $step -lt 6 ]; do
  step=$((step + 1)) sum=$((sum * 3 + step + 1))
  echo "step $step loss $sum"
  if [ $((step % 2)) = 0 ]; then
    [ $mode = right ] && kept=$sum || kept=0
    echo $step $kept > ckpt/state.tmp
    mv ckpt/state.tmp ckpt/state
  fi
done
echo $sum > final.txt
"""


def scenario(kind, is_right):
    if kind == "bucket":
        command = [PYTHON, "-S", "uploader.py", *([] if is_right else ["marker-first"])]
        return {"roles": {"worker": {"command": command}}, "checkpoints": "s3://runs/demo"}
    if kind == "unseeded":  # So derail has to look into the process.
        command = [PYTHON, "habitual.py", "unseeded", *([] if is_right else ["forgets"])]
        return {"roles": {"worker": {"command": command}}}
    if kind == "trainer":
        return {
            "roles": {
                "worker": {
                    "count": 2,
                    "command": ["derail-trainer", *([] if is_right else ["--bug", "forget-optimizer"])],
                }
            },
            "checkpoints": "ckpt",
            "restart": "group",
            "faults": [{"do": "segfault", "target": "worker-1", "when": {"step": 11}}],
            "expect": {"same_as_baseline": ["model.safetensors"]},
        }
    return {
        "roles": {"worker": {"command": ["sh", "job.sh", "right" if is_right else "forgetful"]}},
        "checkpoints": "ckpt",
        "progress": r"step (?P<step>\d+) loss (?P<loss>\S+)",
        "restart": "group",
        "faults": [{"do": "kill", "when": {"file": {"op": "rename", "nth": 2}}}],
        "expect": {"same_as_baseline": ["final.txt"]},
    }


def named(*pairs):
    """A name for each: the subcommand, the job, and whether that is right."""
    return {
        f"{command}-{kind}-{'right' if is_right else 'broken'}": (command, kind, is_right)
        for command, kind in pairs
        for is_right in (True, False)
    }


QUICK_WORK = named(("run", "trainer"), ("run", "script"), ("explore", "script"), ("chaos", "script"))
WORK = QUICK_WORK | named(("explore", "bucket"), ("explore", "unseeded"))


def children_of(pid):
    with contextlib.suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(word) for path in lists for word in path.read_text().split()]
    return []


def name_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return ""


def helpers_of(pid):
    """derail's own processes below this one, each with a handle that no other process can take over."""
    found = []
    for child in children_of(pid):
        with contextlib.suppress(OSError):
            handle = os.pidfd_open(child)
            if child in children_of(pid) and name_of(child) in (
                "derail",
                "derail-s3",
                "cleanup",
                "supervisor",
                "trial",
            ):
                found += [(name_of(child), handle), *helpers_of(child)]
            else:
                os.close(handle)
    return found


def survivors():
    """Every orphan comes to this process. Waits for them all, and kills and names those that stay."""
    stayed = []
    while children := children_of(os.getpid()):
        handle = os.pidfd_open(children[0])
        if not select.select([handle], [], [], 1 if stayed else 60)[0]:
            stayed.append(name_of(children[0]))
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        os.waitpid(children[0], 0)
        os.close(handle)
    return stayed


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class Rack:
    def __init__(self, top):
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.source, self.temporary, self.reports = top / "source", top / "tmp", top / "reports"
        self.segments = f"derail-torture-{uuid.uuid4().hex}"
        for folder in (self.source / "ckpt", self.temporary, self.reports):
            folder.mkdir(parents=True)
        (self.source / "job.sh").write_text(JOB)
        for name in ("habitual.py", "uploader.py"):
            shutil.copy(ROOT / "tests/victims" / name, self.source)
        for name in ("ckpt/state", "final.txt", "model.safetensors"):
            (self.source / name).write_text("the user's own\n")
        for name, (_, kind, is_right) in WORK.items():
            (self.source / f"{name}.json").write_text(json.dumps(scenario(kind, is_right)))
        self.before = contents(self.source)
        self.environment = {**os.environ, "TMPDIR": str(self.temporary), "SEGMENTS": self.segments}
        self.statuses = Counter()

    def start(self, work, out="0", wrapper=(), stdout=subprocess.PIPE):
        command = WORK[work][0]
        flags = ["--runs=4", "--faults=kill", "--seed=2"] if command == "chaos" else []
        return subprocess.Popen(
            [*wrapper, PROGRAMS / "bin/derail", command, *flags, "--out", self.reports / out, f"{work}.json"],
            cwd=self.source,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def judge(self, work, process, signals=()):
        """Whatever was done to derail, a broken job must not pass, and a right one must not fail."""
        output = process.communicate(timeout=PATIENCE)[0]
        self.statuses[process.returncode] += 1
        wrong = 1 if WORK[work][2] else 0
        assert process.returncode in {0, 1, 2, 3, *signals} - {wrong}, output
        return process.returncode, output

    def inspect(self, *runs):
        """Once all runs have ended. Each is the name of its work and of its report's folder."""
        assert survivors() == []
        segments = list(Path("/dev/shm").glob(f"{self.segments}*"))
        for segment in segments:
            segment.unlink()
        assert segments == []
        assert list(self.temporary.iterdir()) == []
        assert contents(self.source) == self.before
        for work, out in runs:
            again = subprocess.run(
                [PROGRAMS / "bin/derail", "report", self.reports / out], text=True, capture_output=True
            )
            assert again.returncode in (0 if WORK[work][2] else 1, 2, 3), again.stdout + again.stderr
            if any(file.stat().st_size > 100 for file in (self.reports / out).rglob("history.jsonl")):
                assert (self.reports / out / "report.html").exists(), again.stdout + again.stderr
            shutil.rmtree(self.reports / out, ignore_errors=True)

    def run(self, work, **options):
        result = self.judge(work, self.start(work, **options))
        self.inspect((work, "0"))
        return result
