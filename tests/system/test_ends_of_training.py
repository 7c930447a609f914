"""What goes wrong only around the last step or the last save, and correct jobs that look as if it did."""

from pathlib import Path

import pytest

START = """
import json, os
def put(name, value):
    with open(name + ".tmp", "w") as file:
        json.dump(value, file)
    os.replace(name + ".tmp", name)
def train(text):
    state["step"] += 1
    state["weights"] = [weight * 1.1 + state["step"] for weight in state["weights"]]
    print(text or f"step {state['step']}", flush=True)
try:
    state = json.load(open("last.json"))
except (OSError, ValueError):
    state = {"step": 0, "weights": [0.5] * 4, "best": 9}
"""

LOOP = """
while state["step"] < END:
    train("")
    if state["step"] % 3 == 0:
        put("last.json", state)
"""


@pytest.fixture
def kinds(explore):
    """Of the findings about a job, but for litter."""

    def kinds(status, text, *flags):
        Path("train.py").write_text(START + text)
        found = explore(status, "train.py", *flags).findings
        return [one["kind"] for one in found if one["kind"] != "litter"]

    return kinds


@pytest.mark.parametrize("epochs", [2, 3])
def test_steps_may_start_again_with_each_of_very_few_epochs(kinds, epochs):
    job = f"""
while state["step"] < {6 * epochs}:
    train(f"epoch {{state['step'] // 6}} step {{state['step'] % 6 + 1}}")
    if state["step"] % {3 * (epochs - 1)} == 0:
        put("last.json", state)
"""
    assert kinds(0, job) == []


def test_a_last_save_that_alone_is_made_in_place_loses_progress(kinds):
    loop = LOOP.replace("END", "14")
    assert kinds(0, loop + 'put("last.json", state)') == []
    assert kinds(1, loop + 'with open("last.json", "w") as file: json.dump(state, file)') == ["lost-progress"]


def test_a_failed_last_save_may_be_swallowed_only_if_the_result_is_elsewhere(kinds):
    job = LOOP.replace("END", "14") + 'try: put("last.json", state)\nexcept OSError: pass\n'
    assert kinds(1, job, "--faults", "disk-full") == ["swallowed-error"]
    assert kinds(0, job + 'put("model.json", state["weights"])', "--faults", "disk-full") == []


def test_a_resume_that_trains_all_its_steps_on_top_has_diverged(kinds):
    assert "diverged" in kinds(1, 'end = state["step"] + 12' + LOOP.replace("END", "end"))


def test_a_pointer_to_another_save_is_a_record_that_differs(kinds):
    job = """
while state["step"] < 12:
    train("")
    if state["step"] % 3 == 0:
        score = [5, 3, 4, 4][state["step"] // 3 - 1]
        is_best, state["best"] = score < state["best"], min(score, state["best"])
        put("last.json", state)
        if is_best:
            put("best.json", {"path": f"saves/{state['step']}.json"})
"""
    assert kinds(0, job) == ["records-differ"]


@pytest.mark.parametrize(
    "how", ['put("vocabulary.json", WORDS)', 'open("vocabulary.json", "w").write("[1]")']
)
def test_a_small_file_that_an_export_loses_is_no_pass(kinds, how):
    """A job that finds its model takes itself for finished."""
    job = 'WORDS = {"a": 0, "b": 1}\nif os.path.exists("model.json"): exit()' + LOOP.replace("END", "12")
    model = 'put("model.json", state["weights"])\n'
    assert kinds(0, f"{job}{how}\n{model}") == []
    assert kinds(3, f"{job}{model}{how}\n") == ["not-checked"]
    assert kinds(0, f"{job}{model}{how}\n", "--ignore", "vocabulary.json") == []
    assert "diverged" in kinds(1, f"{job}{model}{how}\n", "--compare", "vocabulary.json")
