"""Habits of well-known trainers, in small jobs. Each bug is one finding, with words that fit it."""

import json
import sys
from pathlib import Path

import pytest

REFUSES_TO_BE_DONE = """
import json, pathlib
save = pathlib.Path("save.json")
step, weight = json.loads(save.read_text()) if save.exists() else (0, 0.5)
assert step < 4, "no training would occur"
while step < 4:
    step, weight = step + 1, weight * 1.1
    print("step", step, flush=True)
    save.write_text(json.dumps([step, weight]))
"""

REMOVES_ITS_BACKUP = """
import os, pathlib, numpy as np
pointer = pathlib.Path("backup/latest")
pointer.parent.mkdir(exist_ok=True)
step = int(pointer.read_text()) if pointer.exists() else 0
weights, metrics = np.load(f"backup/{step}.npy") if step else np.linspace(1, 2, 30), {}
while step < 4:
    step, weights = step + 1, weights * 1.1
    metrics["loss"] = weights.mean()
    print("step", step, flush=True)
    np.save(f"backup/{step}.npy", weights)
    pathlib.Path("backup/new").write_text(str(step))
    os.replace("backup/new", pointer)
    pathlib.Path(f"backup/{step - 1}.npy").unlink(missing_ok=True)
for path in ORDER([pointer, pathlib.Path("backup/4.npy")]):
    path.unlink()
np.savez("model.npz", weights=weights, **metrics)
"""

FORGETS_AND_TEARS = """
import json, pathlib, time
saves = sorted(pathlib.Path().glob("save-*.json"))
state = json.loads(saves[-1].read_text()) if saves else {"step": 0, "weights": [0.5] * 4}
speed = 0
while state["step"] < 4:
    speed += 0.1
    state = {"step": state["step"] + 1, "weights": [w + speed for w in state["weights"]], "a:b:": time.time()}
    print("step", state["step"], flush=True)
    pathlib.Path(f"save-{state['step']}.json").write_text(json.dumps(state))
"""

# The index is kept by a thread, which is a save behind.
INDEX_LAGS = """
import json, os, pathlib, threading
index = pathlib.Path("index.json")
def note(step):
    def write():
        pathlib.Path("new").write_text(str(step))
        os.replace("new", index)
    (thread := threading.Thread(target=write)).start()
    thread.join()
first = max(0, int(index.read_text()) - BEHIND) if index.exists() else 0
weights = json.loads(pathlib.Path(f"save-{first}.json").read_text()) if first else [0.5] * 4
for step in range(first + 1, 6):
    weights = [w * 1.1 for w in weights]
    print("step", step, flush=True)
    pathlib.Path(f"save-{step}.json").write_text(json.dumps(weights))
    if step > first + 1:
        note(step - 1)
if first < 5:
    note(5)
"""


def errors_of(result):
    return {one["diagnosis"]: one for one in result.findings if one["severity"] == "error"}


def test_a_job_that_fails_only_on_its_last_save_has_its_torn_saves_reported_too(explore):
    Path("train.py").write_text(REFUSES_TO_BE_DONE)
    assert errors_of(explore(1, "train.py")).keys() == {
        "a job that has done its last step goes wrong when it is started again",
        "a save can tear",
    }


def test_an_export_that_lacks_only_its_running_metrics_is_no_failure(call):
    Path("train.py").write_text(REMOVES_ITS_BACKUP.replace("ORDER", "list"))
    assert "records-differ: model.npz: loss" in call(0, "explore", "--", sys.executable, "train.py")


def test_counts_and_vectors_of_one_number_are_such_metrics_too(call):
    job = REMOVES_ITS_BACKUP.replace("ORDER", "list")
    Path("train.py").write_text(
        job.replace(
            'metrics["loss"] =', 'metrics["count"], metrics["hits"], metrics["loss"] = 8, np.ones(1),'
        )
    )
    assert "records-differ" in call(0, "explore", "--", sys.executable, "train.py")


def test_a_number_that_the_export_lacks_after_more_steps_is_a_failure(call):
    job = REMOVES_ITS_BACKUP.replace("ORDER", "list")
    Path("train.py").write_text(job.replace('metrics["loss"] =', 'if step == 2: metrics["scale"] ='))
    assert "scale" in call(1, "explore", "--", sys.executable, "train.py")


def test_a_number_in_that_export_that_comes_out_wrong_is_one(call):
    job = REMOVES_ITS_BACKUP.replace("ORDER", "list")
    Path("train.py").write_text(job.replace("**metrics)", "best=metrics.get('loss', np.inf))"))
    assert "diverged" in call(1, "explore", "--", sys.executable, "train.py")


def test_a_clean_up_that_can_be_cut_short_is_called_so(call):
    Path("train.py").write_text(REMOVES_ITS_BACKUP.replace("ORDER", "reversed"))
    assert "the removal of the last save can be cut short" in call(
        1, "explore", "--", sys.executable, "train.py"
    )


def test_a_torn_save_ends_with_that_save_although_whole_ones_fail_too(explore):
    Path("train.py").write_text(FORGETS_AND_TEARS)
    result = explore(1, "train.py")
    assert "before the write of save-1.json" in errors_of(result)["a save can tear"]["fix"]
    assert [fact["text"] for fact in result.scenario["learned"] if fact["topic"] == "ignored"] == ["a:b:"]


def test_an_installed_trainer_is_named_where_it_saves(explore, monkeypatch, tmp_path_factory):
    packages = tmp_path_factory.mktemp("outside") / "lib/python3/site-packages"
    (packages / "trainer").mkdir(parents=True)
    (packages / "trainer/main.py").write_text(REFUSES_TO_BE_DONE)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    assert errors_of(explore(1, "-m trainer.main"))["a save can tear"]["source"] == "<module> at main.py:9"


def test_a_save_is_complete_only_once_the_index_that_lags_has_it(explore):
    Path("train.py").write_text(INDEX_LAGS.replace("BEHIND", "0"))
    explore(0, "train.py")
    Path("train.py").write_text(INDEX_LAGS.replace("BEHIND", "1"))
    assert "a complete save is not used" in errors_of(explore(1, "train.py"))


def test_that_index_may_be_flushed_by_the_main_thread_at_the_end(explore):
    flush = 'pathlib.Path("new").write_text("5"); os.replace("new", index)'
    Path("train.py").write_text(INDEX_LAGS.replace("BEHIND", "0").replace("note(5)", flush))
    explore(0, "train.py")


def test_the_report_of_a_failure_keeps_the_signals_that_the_job_handles(explore):
    Path("train.py").write_text("import signal\nsignal.signal(signal.SIGUSR1, print)" + REFUSES_TO_BE_DONE)
    assert ("signals", "SIGUSR1") in [
        (one["topic"], one["text"]) for one in explore(1, "train.py").scenario["learned"]
    ]


def test_marks_that_are_not_indented_are_not_the_exception(call):
    place = '  File "a.py", line 1, in <module>'
    Path("text").write_text(f"Traceback (most recent call last):\n{place}\n    f()\n^^^\nValueError: bad\n")
    assert 'exception "ValueError: bad"' in call(1, "launch", "--", "sh", "-c", "cat text; exit 1")


def test_a_power_loss_is_not_blamed_on_a_log(explore):
    job = INDEX_LAGS.replace("BEHIND", "0")
    Path("train.py").write_text('print("started", file=open("a.log", "a"), flush=True)' + job)
    fix = errors_of(explore(1, "train.py", "--faults", "power-loss"))["a save does not survive a power loss"][
        "fix"
    ]
    assert "index.json" in fix
    assert "a.log" not in fix


@pytest.mark.parametrize("always", [False, True])
def test_a_file_outside_is_named_unless_only_the_first_run_writes_it(explore, tmp_path_factory, always):
    outside = tmp_path_factory.mktemp("outside") / "settings"
    start = f"import os\nif {always} or not os.path.exists('{outside}'): open('{outside}', 'a').write('x')"
    Path("train.py").write_text(start + REFUSES_TO_BE_DONE)
    assert (f"also writes {outside}" in explore(1, "train.py").output) == always


POINTS_AT_ITS_SAVE = """
import json, os, pathlib
step, weights = json.loads(pathlib.Path("latest").read_text()) if os.path.exists("latest") else (0, [0.5] * 4)
while step < 4:
    step, weights = step + 1, [w * 1.1 for w in weights]
    print("step", step, flush=True)
    with open(f"save-{step}.json", MODE) as file:
        json.dump([step, weights], file)
    if step == UNLINKS_AT:
        os.unlink("latest")
    pathlib.Path("new").unlink(missing_ok=True)
    os.symlink(f"save-{step}.json", "new")
    os.replace("new", "latest")
"""


@pytest.mark.parametrize(("step", "status"), [("4", 1), ("None", 0)])
def test_the_save_after_the_last_step_may_not_cost_the_one_before(explore, step, status):
    Path("train.py").write_text(POINTS_AT_ITS_SAVE.replace("MODE", "'w'").replace("UNLINKS_AT", step))
    assert (
        list(errors_of(explore(status, "train.py")))
        == ["there is a moment without the last checkpoint"] * status
    )


def test_a_file_that_the_resume_only_trips_over_is_not_said_to_be_taken_for_whole(explore):
    Path("train.py").write_text(POINTS_AT_ITS_SAVE.replace("MODE", "'x'").replace("UNLINKS_AT", "None"))
    assert "it does not read that file" in errors_of(explore(1, "train.py"))["a save can tear"]["fix"]


def test_numbered_saves_are_no_second_run_folder(call):
    job = POINTS_AT_ITS_SAVE.replace("MODE", "'w'").replace("UNLINKS_AT", "None")
    note = '    os.makedirs(f"{step}", exist_ok=True); open(f"{step}/notes.csv", "a").write("a,1\\n")\n'
    Path("train.py").write_text(job.replace("    with open", note + "    with open"))
    role = {"command": ["python3", "train.py"]}
    keys = {
        "faults": {"do": "kill", "when": {"file": {"op": "rename", "nth": 4}}},
        "checkpoints": ["save-*", "new", "latest"],
    }
    expect = {
        "same_as_baseline": ["save-4.json"],
        "records": ["3/notes.csv", "4/notes.csv", "2/notes.csv", "1/notes.csv"],
    }
    Path("case.yaml").write_text(
        json.dumps({"roles": {"w": role}, "restart": "group", "expect": expect, **keys})
    )
    output = call(0, "run", "case.yaml")
    assert "records-differ: 4/notes.csv" in output
    assert "second run folder" not in output


# It prints nothing, and never reads a save. As Lightning does, it leaves an old one alone.
STARTS_OVER_UNDER_NEW_NAMES = """
import json, os
os.makedirs("saves", exist_ok=True)
weights, version = [0.5] * 4, "-v1" if os.listdir("saves") else ""
for step in range(1, 5):
    weights = [w * 1.1 for w in weights]
    with open("new", "w") as file:
        json.dump([step, weights], file)
    os.replace("new", NAME)
"""


@pytest.mark.parametrize(
    ("name", "flags"),
    [('f"saves/last{version}.json"', []), ('f"saves/{step}{version}.json"', ["--compare", "model.json"])],
)
def test_a_job_that_starts_over_under_new_names_has_not_used_its_save(explore, name, flags):
    export = 'json.dump(weights, open("model.json", "w"))'
    Path("train.py").write_text(STARTS_OVER_UNDER_NEW_NAMES.replace("NAME", name) + export)
    findings = explore(1, "train.py", *flags).findings
    assert [one["diagnosis"] for one in findings if one["severity"] == "error"] == [
        "a complete save is not used"
    ]


REPAIRS_ITS_POINTER = """
import json, pathlib
pointer, saves = pathlib.Path("latest"), sorted(pathlib.Path().glob("save-*.json"))
if pointer.exists() and not pathlib.Path(pointer.read_text()).is_file():
    pointer.write_text(str(saves[-1]))
step, weights = json.load(open(pointer.read_text())) if pointer.exists() else (0, [0.5] * 40)
while step < 4:
    step, weights = step + 1, [w * 1.1 for w in weights]
    print("step", step, flush=True)
    pathlib.Path(f"save-{step}.json").write_text(json.dumps([step, weights]))
    pointer.write_text(f"save-{step}.json")
"""


def test_a_pointer_that_a_resume_repairs_is_no_part_of_its_next_save(explore):
    Path("train.py").write_text(REPAIRS_ITS_POINTER)
    explore(0, "train.py")
