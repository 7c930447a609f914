"""Jobs from whose last saves the usual experiment learns nothing."""

from pathlib import Path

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
