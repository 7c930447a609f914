"""Jobs about which the usual experiments could mislead."""

import socket
from pathlib import Path

import pytest

# As h5py does, it opens its export for reading too. The last exports come after the backup is gone.
CLEANS_UP = """
import json, os, pathlib
backup = pathlib.Path("backup.json")
step, weight = json.loads(backup.read_text()) if backup.exists() else (0, 0.5)
while step < 12:
    step, weight = step + 1, weight * 1.1
    print("step", step, flush=True)
    os.close(os.open("model.json", os.O_RDWR | os.O_CREAT))
    pathlib.Path("model.json").write_text(json.dumps([weight] * 100))
    if step < 10:
        pathlib.Path("new").write_text(json.dumps([step, weight]))
        os.replace("new", backup)
    if step == 10:
        backup.unlink()
"""


def test_a_job_that_removes_its_backup_as_it_ends_is_resumed_from_the_middle(call):
    Path("train.py").write_text(CLEANS_UP)
    learned = " ".join(call(0, "init", "--", "python3", "train.py").split())
    assert "a resume read backup.json" in learned
    assert "goes on across a resume" in learned


@pytest.mark.parametrize("listens", [False, True])
def test_a_port_that_refuses_the_job_is_no_server(explore, root, listens):
    """With a time-out, the connect returns before the job learns of a refusal."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen(1000)
        probe = f"probe = socket.socket(); probe.settimeout(60); probe.connect_ex({server.getsockname()})"
        job = (root / "tests/victims/keeper.py").read_text()
        Path("train.py").write_text(f"import socket\n{probe}\n{job}")
        result = explore(0, "-S train.py")
    assert ("the job connects to" in result.output) == listens


REWRITES_A_NOTE = """
import json, os, pathlib
def sync(*paths):
    for path in paths:
        os.fsync(os.open(path, os.O_RDONLY))
(store := pathlib.Path("ckpt")).mkdir(exist_ok=True)
sync(".")
saves = sorted(store.glob("?"))
step, weights = json.loads((saves[-1] / "state").read_text()) if saves else (0, [0.5, 0.6, 0.7, 0.8, 0.9])
while step < 6:
    step, weights = step + 1, [one * 1.1 for one in weights]
    print("step", step, flush=True)
    if step % 2 == 0:
        (draft := store / f"{step}.tmp").mkdir(exist_ok=True)
        (draft / "state").write_text(json.dumps([step, weights]))
        for stage in ("begun", "whole"):
            (draft / "note").write_text(json.dumps({"stage": stage}))
        sync(draft / "state", draft)
        draft.rename(store / str(step))
        sync(store)
"""


def test_a_note_that_each_save_rewrites_in_its_folder_is_no_product(explore):
    Path("job.py").write_text(REWRITES_A_NOTE)
    result = explore(0, "-S job.py", "--faults", "power-loss")
    assert {one["kind"] for one in result.findings} == {"records-differ"}
