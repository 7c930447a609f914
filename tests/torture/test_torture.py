"""Does to derail what it does to others. `./dev test` runs a sample, and `./dev torture` all of it."""

import contextlib
import os
import random
import select
import signal
import subprocess
import time
from collections import Counter

import pytest
from rack import PROGRAMS, QUICK_WORK, ROOT, WORK, Rack, helpers_of

IS_FULL = os.environ.get("DERAIL_TORTURE") == "full"
SEED = int(os.environ.get("DERAIL_TORTURE_SEED", "1"))


@pytest.fixture
def rack(tmp_path, request):
    made = Rack(tmp_path)
    yield made
    print(f"\n{request.node.name}: {made.statuses.total()} runs, by exit status {dict(made.statuses)}")


def verdict_of(work):
    return 0 if WORK[work][2] else 1


def sample(cases, count):
    cases = list(cases)
    return cases if IS_FULL else random.Random(SEED).sample(cases, count)


def send_random_signal(process, chance):
    """Returns whom it has hit."""
    way = chance.choice(["derail", "derail", "group", "helper", "helper", "SIGTERM", "SIGINT", "SIGHUP"])
    helpers = helpers_of(process.pid) if way == "helper" else []
    with contextlib.suppress(ProcessLookupError):
        if helpers:
            way, handle = chance.choice(helpers)
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        elif way == "group":
            os.killpg(process.pid, signal.SIGKILL)
        else:
            way = "derail" if way == "helper" else way
            os.kill(process.pid, getattr(signal, way, signal.SIGKILL))
    for _, handle in helpers:
        os.close(handle)
    return way


def test_killed_at_random_moments(rack):
    lengths = {}
    for work in WORK:
        start = time.monotonic()
        status, output = rack.judge(work, rack.start(work))
        lengths[work] = time.monotonic() - start
        assert status == verdict_of(work), output
        rack.inspect((work, "0"))
    rack.statuses.clear()
    chance = random.Random(SEED)
    explorations = [work for work in WORK if work.startswith("explore")]
    kills_of_explorations, hits_wanted = 0, 1000 if IS_FULL else 12
    hits = Counter()
    while kills_of_explorations < hits_wanted:
        work = chance.choice(list(WORK))
        process = rack.start(work)
        end = os.pidfd_open(process.pid)
        has_ended = select.select([end], [], [], chance.uniform(0, lengths[work]))[0]
        os.close(end)
        way = "nobody" if has_ended else send_random_signal(process, chance)
        hits[way] += not has_ended
        kills_of_explorations += not has_ended and work in explorations
        try:
            rack.judge(work, process, signals=[-getattr(signal, way, signal.SIGKILL)])
            rack.inspect((work, "0"))
        except AssertionError as error:
            raise AssertionError(f"{work}, after killing {way}") from error
    print(f"\nkilled: {dict(+hits)}")


@pytest.mark.parametrize("place", ["temporary", "reports"])
def test_on_a_disk_that_fills_up(rack, place):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode != 0:
        pytest.skip("a small disk needs a mount namespace, which this system forbids")
    # What is left on that disk is copied out before the disk goes.
    script = """mount -t tmpfs -o "$1" small "$0" && shift && "$@"
        status=$?; cp -a "$0/." "$0.left"; exit $status"""
    disks = [f"size={size}k" for size in (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192)]
    disks += [f"nr_inodes={count}" for count in range(2, 60, 4)]
    for work, disk in sample(((work, disk) for work in QUICK_WORK for disk in disks), 10):
        wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, getattr(rack, place), disk]
        rack.judge(work, rack.start(work, wrapper=wrapper))
        os.replace(f"{getattr(rack, place)}.left", getattr(rack, place))
        rack.inspect((work, "0"))
    assert rack.statuses[3] > 0


def test_with_too_few_descriptors(rack):
    for work, limit in sample(((work, limit) for work in QUICK_WORK for limit in range(4, 36)), 12):
        rack.run(work, wrapper=["prlimit", f"--nofile={limit}:{limit}"])
    assert rack.statuses[3] > 0


def test_without_standard_output(rack):
    ways = [">&- 2>&- <&-", ">/dev/full 2>&1", "a broken pipe"]
    for work, way in sample(((work, way) for work in QUICK_WORK for way in ways), 4):
        reader, writer = os.pipe()
        os.close(reader)
        script = 'exec "$@" ' + way * (way != "a broken pipe")
        status, _ = rack.run(work, wrapper=["sh", "-c", script, "sh"], stdout=writer)
        os.close(writer)
        assert status == verdict_of(work), (work, way)


def test_without_ptrace_and_namespaces(rack):
    names = ["ptrace", "namespaces", "landlock"]
    choices = [[name for bit, name in enumerate(names) if mask >> bit & 1] for mask in range(1, 8)]
    for work, denied in sample(((work, denied) for work in QUICK_WORK for denied in choices), 8):
        status, output = rack.run(work, wrapper=[PROGRAMS / "tests/bin/forbid", *denied, "--"])
        if denied == ["landlock"]:
            assert status == verdict_of(work), output


def test_eight_copies_at_once(rack):
    for _ in range(10 if IS_FULL else 1):
        processes = {work: rack.start(work, out=work) for work in QUICK_WORK}
        assert len(processes) == 8
        for work, process in processes.items():
            status, output = rack.judge(work, process)
            assert status == verdict_of(work), output
        rack.inspect(*((work, work) for work in QUICK_WORK))


@pytest.mark.skipif(not IS_FULL, reason="it takes half an hour; `./dev torture` runs it")
def test_correct_jobs_100_times_under_load(rack):
    """All of them at once, so they are each other's load."""
    correct = [work for work in WORK if verdict_of(work) == 0]
    for _ in range(100):
        for work, process in {work: rack.start(work, out=work) for work in correct}.items():
            status, output = rack.judge(work, process)
            assert status == 0, output
        rack.inspect(*((work, work) for work in correct))


@pytest.mark.skipif(not IS_FULL, reason="it takes most of an hour; `./dev torture` runs it")
def test_the_library_100_times_under_load(tmp_path):
    """Its runs are each other's load, with a busy loop beside them."""
    copies = 2 * len(os.sched_getaffinity(0))
    script = '"$0" run --quiet --out "$2/$3" "$1" >"$2/$3.log" && rm -r "$2/$3" "$2/$3.log"'
    command = ["sh", "-c", script, PROGRAMS / "bin/derail", ROOT / "scenarios/library", tmp_path]
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as load:
        try:
            done = subprocess.run(
                ["xargs", "-n1", f"-P{copies}", *command], input=b" ".join(b"%d" % n for n in range(100))
            )
        finally:
            load.kill()
    assert done.returncode == 0, [str(path) for path in tmp_path.glob("*.log")]
