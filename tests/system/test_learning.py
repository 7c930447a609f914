"""Jobs from whose last saves the usual experiment learns nothing."""

from pathlib import Path

CLEANS_UP = """
import json, os, pathlib
backup = pathlib.Path("backup.json")
def export():
    with open(os.open("model.json", os.O_RDWR | os.O_CREAT)) as file:
        file.read()
    pathlib.Path("new-model").write_text(json.dumps(weight))
    os.replace("new-model", "model.json")
step, weight = json.loads(backup.read_text()) if backup.exists() else (0, 0.5)
while step < 8:
    step, weight = step + 1, weight * 1.1
    print("step", step, flush=True)
    export()
    pathlib.Path("new").write_text(json.dumps([step, weight]))
    os.replace("new", backup)
    if step > 6:
        backup.unlink()
"""


def test_a_job_that_removes_its_backup_as_it_ends_is_resumed_from_the_middle(call):
    Path("train.py").write_text(CLEANS_UP)
    learned = " ".join(call(0, "init", "--", "python3", "train.py").split())
    assert "a resume read backup.json" in learned
    assert "goes on across a resume" in learned
