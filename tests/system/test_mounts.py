"""Node-local disks, NFS and bucket mounts, each with a job that counts on too much and one that does not."""

import json
import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def job(programs, root):
    shutil.copy(root / "tests/victims/sharer.py", ".")


@pytest.fixture
def run(call):
    def run(status, words, storage, count=2, **keys):
        scenario = {
            "roles": {"worker": {"count": count, "command": f"python3 sharer.py {words}"}},
            "checkpoints": "ckpt",
            "storage": storage,
            "expect": {"same_as_baseline": "final.json"},
        }
        Path("case.yaml").write_text(json.dumps(scenario | keys))
        return " ".join(call(status, "run", "case.yaml").split())

    return run


@pytest.mark.parametrize(
    ("words", "kind", "count", "text"),
    [
        ("misses sends", "nfs", 2, "remembers for a while that a name was absent, and worker-1's lookup"),
        ("listings sends", "nfs", 2, "remembers a folder's listing"),
        ("attributes sends", "nfs", 2, "remembers a file's attributes"),
        ("open-files sends", "nfs", 2, "only once the file is closed"),
        ("open-files sends syncs", "gcsfuse", 2, "only once the file is closed"),
        ("misses sends", "gcsfuse", 2, "that a name was absent"),
        ("one-log sends", "gcsfuse", 2, "the second to close it fails"),
        ("folders", "gcsfuse", 1, "a folder cannot be renamed"),
        ("plain", "mountpoint-s3", 1, "nothing can be renamed"),
        ("markers seeks", "mountpoint-s3", 1, "from start to end"),
        ("misses sends", "node-local", 2, "only what was written on it"),
    ],
)
def test_a_failure_names_the_property_that_the_job_relied_on(run, words, kind, count, text):
    run(0, words, "local", count)
    assert text in run(1, words, {"kind": kind, "cache": "1h"}, count)


@pytest.mark.parametrize(
    ("words", "storage", "count"),
    [
        ("misses sends waits", {"kind": "nfs", "cache": "100ms"}, 2),
        ("listings sends waits", {"kind": "nfs", "cache": "100ms"}, 2),
        ("attributes sends waits", {"kind": "gcsfuse", "cache": "100ms"}, 2),
        ("open-files sends syncs", "nfs", 2),
        ("misses sends", {"kind": "nfs", "ranks_per_node": 2}, 2),
        ("one-log sends", "nfs", 2),
        ("misses sends makes-folders", {"kind": "nfs", "cache": "1h"}, 2),
        ("folders", {"kind": "gcsfuse", "rename_folders": True}, 1),
    ],
)
def test_a_job_that_asks_no_more_than_the_storage_gives_passes(run, words, storage, count):
    run(0, words, storage, count)


def test_mountpoints_flags_allow_overwriting_and_deleting(call):
    command = "mkdir ckpt; echo 1 >ckpt/a; echo 2 >ckpt/a && echo replaced; rm ckpt/a && echo removed; true"
    for flags, words in [
        ({}, []),
        ({"allow_overwrite": True}, ["replaced"]),
        ({"allow_delete": True}, ["removed"]),
    ]:
        storage = {"kind": "mountpoint-s3"} | flags
        scenario = {"roles": {"worker": {"command": command}}, "checkpoints": "ckpt", "storage": storage}
        Path("case.yaml").write_text(json.dumps(scenario))
        output = call(0, "run", "case.yaml")
        assert [word for word in ("replaced", "removed") if word in output] == words


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        ("plain", ["--storage", "nfs", "--faults", "all"]),
        ("plain", ["--storage", "gcsfuse", "--faults", "kill,power-loss"]),
        ("in-place", ["--storage", "gcsfuse", "--faults", "power-loss"]),
        ("markers", ["--storage", "mountpoint-s3", "--faults", "kill,power-loss"]),
    ],
)
def test_a_close_stores_a_file_on_a_mount(explore, words, flags):
    explore(0, f"sharer.py {words}", *flags)
    explore(1, f"sharer.py {words}", "--faults", "power-loss")


@pytest.mark.parametrize(
    ("words", "storage", "faults", "text"),
    [
        ("markers marks-early", "gcsfuse", "power-loss", "power loss"),
        ("plain tidies-up", "nfs", "io-error", "succeeds and seems to fail"),
        ("plain via-tmp", "nfs", "kill", "a save can tear"),
        ("plain", "mountpoint-s3", "kill", "works on a local disk, and not on mountpoint-s3 storage"),
    ],
)
def test_the_explorer_finds_what_only_a_mount_shows(explore, call, words, storage, faults, text):
    result = explore(1, f"sharer.py {words}", "--storage", storage, "--faults", faults)
    finding = result.findings[0]
    assert text in finding["message"], result.output
    assert finding["kind"] in call(1, "run", f"out/{finding['replay']}")


IN_PIECES = """
import glob, json, os
os.makedirs("ckpt", exist_ok=True)
saves = sorted(glob.glob("ckpt/*"))
step, weight = json.load(open(saves[-1])) if saves else (0, 0.5)
while step < 8:
    step, weight = step + 1, weight * 1.1
    print("step", step, flush=True)
    if step % 2 == 0:
        with open(f"ckpt/{step}", "wb", buffering=0) as file:
            file.write(b"[%d," % step)
            file.write(b"%r]" % weight)
open("final.json", "w").write(repr(weight))
"""


@pytest.mark.parametrize("storage", ["gcsfuse", "mountpoint-s3"])
@pytest.mark.parametrize(
    ("when", "step"),
    [
        ({"file": {"op": "write", "path": "ckpt/4", "at": "after"}}, 2),
        ({"file": {"op": "write", "path": "ckpt/4", "nth": 2}}, 2),
        ({"file": {"op": "write", "path": "ckpt/4", "nth": 2, "at": "after"}}, 2),
        ({"file": {"op": "create", "path": "ckpt/6"}}, 4),
    ],
)
def test_a_power_loss_takes_an_object_that_is_still_open(run, storage, when, step):
    Path("sharer.py").write_text(IN_PIECES)
    keys = {
        "restart": "group",
        "progress": r"step (?P<step>\d+)",
        "faults": {"do": "power-loss", "when": when},
    }
    assert f"resumed from step {step}" in run(0, "", storage, 1, **keys)


def test_saves_that_take_turns_on_their_files_are_whole_only_with_all_of_them(explore):
    explore(0, "sharer.py turns")


def test_a_move_from_the_jobs_own_folder_gets_a_warning(explore):
    job = Path("sharer.py")
    job.write_text(job.read_text().replace('path.with_suffix(".tmp")', 'Path("draft")'))
    (finding,) = explore(0, "sharer.py plain", "--storage", "nfs", "--checkpoints", "ckpt").findings
    assert "moves draft into its checkpoints" in finding["message"]


def test_a_folder_that_is_renamed_file_by_file_can_tear(call):
    storage = {"kind": "gcsfuse", "rename_folders": True}
    scenario = {"roles": {"worker": {"command": "python3 sharer.py folders"}}}
    for status, keys in [(0, {}), (1, {"storage": storage})]:
        Path("case.yaml").write_text(json.dumps(scenario | keys))
        output = call(status, "explore", "case.yaml")
    assert "a save can tear" in output


def test_ranks_that_read_each_others_files_need_a_shared_folder(explore):
    local = " ".join(explore(0, "sharer.py plain", "-n", "2").output.split())
    assert "worker-1 reads ckpt/06.json, which only worker-0 writes" in local
    result = explore(1, "sharer.py plain", "-n", "2", "--storage", "node-local")
    assert "a node has only what was written on it" in result.findings[0]["message"]
    assert "each rank saw only its own node's files" in " ".join(result.output.split())


@pytest.mark.parametrize(
    ("words", "resumes", "starts_over"),
    [
        ("plain sends", ["node 1 replaced"], ["each other's nodes", "node 0 replaced"]),
        ("own-files agrees", [], ["each other's nodes", "node 0 replaced", "node 1 replaced"]),
        ("each-node agrees", ["each other's nodes"], ["node 0 replaced", "node 1 replaced"]),
    ],
)
def test_the_cost_of_other_nodes_is_reported(explore, words, resumes, starts_over):
    result = explore(0, f"sharer.py {words}", "-n", "2", "--storage", "node-local")
    warnings = [one["message"] for one in result.findings if "starts over" in one["message"]]
    assert len(warnings) == len(starts_over)
    assert all(any(case in warning for warning in warnings) for case in starts_over)
    notes = [note for note in result.scenario["confirmed"] if "resumes from a save" in note]
    assert [case in note for case, note in zip(resumes, notes, strict=True)] == [True] * len(resumes)


def test_each_node_lists_its_own_files_beside_the_shared_ones(call):
    command = (
        "echo $RANK >save-$RANK; ln -s $PWD/save-$RANK save-link; echo sees $RANK $(ls) $(cat save-link)"
    )
    scenario = {"roles": {"worker": {"count": 2, "command": command}}, "checkpoints": "save-*"}
    Path("case.yaml").write_text(json.dumps(scenario | {"storage": "node-local"}))
    output = call(0, "run", "case.yaml")
    for rank in (0, 1):
        assert f"sees {rank} case.yaml save-{rank} save-link sharer.py {rank}" in output


def test_a_node_is_led_to_its_disk_through_links_and_out_of_it_again(call, tmp_path_factory):
    outside = tmp_path_factory.mktemp("disk")
    (outside / "real/ckpt").mkdir(parents=True, mode=0o750)
    (outside / "link").symlink_to("real")
    (outside / "real/input").write_text("shared")
    folder, before = outside / "link/ckpt", (outside / "real/ckpt").stat()
    script = f"cd {folder}; echo $RANK finds $(ls) $(cat ../input); touch from-$RANK; "
    script += "[ $RANK = 0 ] && cat $OLDPWD/meeting || echo ready >$OLDPWD/meeting"
    scenario = {
        "roles": {
            "worker": {"count": 2, "command": script + "; [ $DERAIL_ATTEMPT = 1 ] || exec tail -f /dev/null"}
        },
        "checkpoints": str(folder),
        "setup": [{"command": "mkfifo meeting"}],
        "timeout": "1m",
        "storage": "node-local",
        "restart": "group",
        "faults": [
            {"do": "kill", "target": "worker-0", "when": {"output": "ready"}},
            {"do": "swap-nodes", "when": {"point": "restart"}},
        ],
    }
    Path("case.yaml").write_text(json.dumps(scenario))
    output = call(0, "run", "case.yaml")
    for line in ("0 finds shared", "1 finds shared", "0 finds from-1 shared", "1 finds from-0 shared"):
        assert line in output
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
