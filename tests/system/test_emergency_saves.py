"""Saves that a job makes, or fails to make, after a signal, an exception or a write error."""

from pathlib import Path

import pytest

START = """
import json, os, random, shutil, signal, sys, time
os.makedirs("ckpt", exist_ok=True)
def put(name, value, move=os.replace):
    with open(name + ".tmp", "w") as file:
        json.dump(value, file)
        file.flush()
        os.fsync(file)
    move(name + ".tmp", name)
def load(*names):
    return max((json.load(open(name)) for name in names if os.path.exists(name)),
               key=lambda one: one["step"], default=None)
def train(state):
    speed = 0.9 * state.get("speed", 0) + state["weights"][0] / 7
    weights = [one - speed / 9 for one in state["weights"]]
    return {"step": state["step"] + 1, "speed": speed, "weights": weights}
state = load("emergency") or load("ckpt/last", "spare/last") or {"step": 0, "weights": [0.5] * 6}
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
"""

SETTINGS = """
put("settings.json", {"dropout": 0.1, "betas": [0.9, 0.99], "layers": [64] * 4, "seed": 10**6}
    | {f"token{n}": n for n in range(30)})
"""
MODEL = 'put("model.json", state["weights"])\n'


def loop(save, last=9, prints="True", end="", every=3):
    return f"""
while state["step"] < {last}:
    state = train(state)
    if {prints}: print("step", state["step"], flush=True)
    if state["step"] % {every} == 0:
        {save}
    {end}
"""


SWALLOWS = """try: put("ckpt/last", state)
        except OSError:
            if state["step"] < 9: raise"""


@pytest.fixture
def judge(explore):
    """Returns the findings about a job, but for litter."""

    def judge(status, text, faults, *flags):
        Path("train.py").write_text(START + text)
        found = explore(status, "train.py", "--faults", faults, *flags).findings
        return [one for one in found if one["kind"] != "litter"]

    return judge


@pytest.mark.parametrize("flags", [[], ["--progress", r"step (?P<step>\d+) rate (?P<rate>\S+)"]])
def test_settings_do_not_stand_in_for_a_last_save_that_cannot_be_compared(judge, flags):
    job = """
try:
    while state["step"] < 12:
        state["updates"] = state.get("updates", 0) + 1
        state |= train(state)
        if state["step"] % 2 == 0: print("step", state["step"], "rate 0.1", flush=True)
        if state["step"] % 4 == 0: put("ckpt/last", state)
except Exception:
    put("ckpt/last", state)
    raise
"""
    assert "no other training state" in judge(3, job + SETTINGS, "raise", *flags)[0]["message"]


@pytest.mark.parametrize(
    ("job", "fault"),
    [
        (loop(SWALLOWS), "io-error"),
        (loop(SWALLOWS, prints="False", end='print("step", state["step"], flush=True)'), "disk-full"),
        (loop(SWALLOWS, prints="False"), "io-error"),
    ],
    ids=["printed before the save", "printed after the save", "no steps"],
)
def test_a_last_save_that_is_the_only_result_must_not_fail_unnoticed(judge, call, job, fault):
    finding = judge(1, job, fault)[0]
    assert "which is its only result" in finding["message"]
    assert "swallowed-error" in call(1, "run", f"out/{finding['replay']}")


RETRIES = """try: put("ckpt/last", state)
        except OSError: put("ckpt/last", state)"""


@pytest.mark.parametrize(("prints", "flags"), [("False", []), ("True", ["--compare", "ckpt/last"])])
def test_a_last_save_that_is_made_again_is_not_lacking(judge, prints, flags):
    assert judge(0, loop(RETRIES, prints=prints), "io-error", *flags) == []


@pytest.mark.parametrize("prints", ["True", "False"])
@pytest.mark.parametrize(("status", "save"), [(1, SWALLOWS), (0, RETRIES)], ids=["swallows", "retries"])
def test_a_job_on_a_timer_owes_its_last_save_too(judge, tmp_path_factory, status, save, prints):
    """Only the second clean run saves more often, so every trial and replay finds the last save."""
    starts = tmp_path_factory.mktemp("outside") / "starts"
    timer = f"""
if state["step"] == 0:
    with open({str(starts)!r}, "a") as file: file.write(".")
every = 1 if os.path.getsize({str(starts)!r}) == 2 else 3
"""
    found = judge(status, timer + loop(save, prints=prints, every="every"), "io-error")
    errors = [one["message"] for one in found if one["severity"] == "error"]
    assert ["which is its only result" in message for message in errors] == [True] * status


DATABASE = """
import sqlite3
database = sqlite3.connect("ckpt/db", isolation_level=None)
database.execute("create table if not exists saves (id primary key, state)")
for (text,) in database.execute("select state from saves"): state = json.loads(text)
"""
COMMITS = """try: database.execute("replace into saves values (0, ?)", [json.dumps(state)])
        except sqlite3.Error:
            if state["step"] < 9: raise"""


@pytest.mark.parametrize(
    ("job", "flags"),
    [(DATABASE + loop(COMMITS), []), (loop(SWALLOWS), ["--compare", "ckpt/last"])],
    ids=["a database", "compared in full"],
)
def test_a_restart_does_not_hide_a_failed_save_that_is_the_product(judge, job, flags):
    assert judge(1, job, "io-error", *flags)[0]["kind"] in ("swallowed-error", "diverged")


def test_settings_do_not_make_up_for_a_last_save_that_has_failed(judge):
    assert (
        "does not seem to hold the weights" in judge(3, loop(SWALLOWS) + SETTINGS, "io-error")[0]["message"]
    )


def test_an_output_with_the_name_of_the_checkpoint_is_no_save(judge):
    save = 'try: put("ckpt/last", state)\n        except OSError: pass'
    job = loop(save) + 'os.makedirs("result", exist_ok=True), put("result/last", state["weights"])'
    assert judge(1, job, "io-error")[0]["kind"] == "swallowed-error"


def test_the_output_of_a_job_without_steps_gets_a_write_error_too(judge):
    job = loop('put("ckpt/last", state)', prints="False") + f"try: {MODEL}except OSError: pass\n"
    assert "model.json" in judge(1, job, "io-error")[0]["message"]


def test_a_job_that_removes_its_saves_at_the_end_may_survive_a_failed_one(judge):
    save = SWALLOWS.replace("< 9", "< 6")
    assert judge(0, loop(save, last=10) + MODEL + 'shutil.rmtree("ckpt")', "kill,io-error") == []


def test_a_move_that_copies_when_it_cannot_rename_makes_a_whole_save(judge):
    assert judge(0, loop('put("ckpt/last", state, shutil.move)'), "io-error") == []


def test_a_save_to_a_second_folder_is_not_taken_for_a_lost_one(judge):
    save = """try: put("ckpt/last", state)
        except OSError: os.makedirs("spare", exist_ok=True), put("spare/last", state)"""
    assert "the job wrote spare/last" in judge(3, loop(save) + MODEL, "io-error")[0]["message"]


@pytest.mark.parametrize(("status", "saved"), [(0, "whole"), (1, "before")])
def test_an_emergency_save_may_hold_the_state_of_the_last_regular_one(judge, status, saved):
    job = "whole = before = state" + loop(
        'before, whole = whole, state; put("ckpt/last", state)',
        last=40,
        every=10,
        end=f"""time.sleep(0.003)
    if signals: put("ckpt/last", {saved}), put("ckpt/last", {saved}), sys.exit(143)""",
    )
    assert [one["kind"] for one in judge(status, job + MODEL, "preempt")] == ["lost-progress"] * status


@pytest.mark.parametrize(("status", "lost"), [(0, "nothing"), (1, "speed")])
def test_an_unseeded_job_that_resumes_from_an_emergency_file_is_compared(judge, status, lost):
    job = """
if state["step"] == 0: state["weights"] = [random.random() for _ in range(6)]
""" + loop(
        'put("ckpt/last", state)',
        last=12,
        end=f'if signals: state.pop("{lost}", 0), put("emergency", state), sys.exit(143)',
    )
    errors = [one for one in judge(status, job + MODEL, "preempt") if one["severity"] == "error"]
    assert [one["kind"] for one in errors] == ["diverged"] * status
