"""Lost state, steps without a log, and jobs that do not repeat, on jobs with no framework."""

import json
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOURCE = (ROOT / "tests/victims/forgetting.py").read_text().splitlines()
PYTHONS = ["3.9", "3.10", "3.12", "3.13", "3.14", "3.15"]

# Only the watcher asks this generator for its state.
INTERRUPTED = """
import random, signal
def stop(*_): raise TimeoutError
class Signalling(random.Random):
    def getstate(self): signal.raise_signal(signal.SIGTERM)
signal.signal(signal.SIGTERM, stop)
generator = Signalling()
try:
    for step in range(3):
        open("ckpt", "w").close()
except TimeoutError:
    with open("stopped", "w") as file: file.write("by its handler")
"""

SAVES_FIRST = """
import json, os
start, weight = json.load(open("ckpt")) if os.path.exists("ckpt") else (0, 0.5)
for step in range(start, 12):
    if step % 3 == 0:
        with open("ckpt", "w") as file: json.dump([step, weight], file)
    weight = 0.9 * weight + 1
"""

OFFERS = """
import json, os, derail
def make():
    speed = [0.0]
    derail.state("velocity", speed)
    return speed.pop, speed.append
take, give = make()
start, weights = json.load(open("ckpt")) if os.path.exists("ckpt") else (0, [0.5] * 4)
for step in range(start + 1, 11):
    give(speed := 0.9 * take() + 1 - weights[0])
    weights = [weight + 0.1 * speed for weight in weights]
    if step % 3 == 0:
        with open("next", "w") as file: json.dump([step, weights], file)
        os.replace("next", "ckpt")
with open("final.json", "w") as file: json.dump(weights, file)
"""

# Putting back its count of the epochs shown makes it fail.
LIBRARY = """
import json, os, random
class Batches:
    def __init__(self): self._passes = 0
    def __iter__(self):
        self._passes += 1
        return iter(random.Random(self._passes).sample(range(9), 3))
def fit(weights):
    start, weights[:] = json.load(open("ckpt")) if os.path.exists("ckpt") else (0, weights)
    batches, shown = Batches(), {"epochs": 0}
    for epoch in range(start, 5):
        assert shown["epochs"] == epoch - start
        shown["epochs"] += 1
        for batch in batches: weights[:] = [0.9 * weight + batch for weight in weights]
        print("step", epoch + 1, flush=True)
        with open("next", "w") as file: json.dump([epoch + 1, weights], file)
        os.replace("next", "ckpt")
"""


class Result:
    def __init__(self, output):
        self.output = output
        self.scenario = json.loads(Path("out/report.json").read_text())["scenarios"][0]
        self.findings = self.scenario["findings"]
        self.lost = {part["name"]: part for one in self.findings for part in one.get("lost_state", [])}
        self.learned = {fact["topic"]: fact for fact in self.scenario.get("learned", [])}

    def proved(self):
        return {name: part["why"] for name, part in self.lost.items() if part["proved"]}


@pytest.fixture(autouse=True)
def job(programs):
    shutil.copy(ROOT / "tests/victims/forgetting.py", ".")


@pytest.fixture
def explore(call):
    def run(status, arguments, *flags, command=("python3", "forgetting.py")):
        return Result(call(status, "explore", "--out", "out", *flags, "--", *command, *arguments.split()))

    return run


@pytest.fixture
def run(call):
    def run(status, arguments, step, python="python3", **expect):
        scenario = {
            "roles": {"worker": {"command": [python, "forgetting.py", *arguments.split()]}},
            "checkpoints": "ckpt",
            "restart": "group",
            "faults": [{"do": "kill", "when": {"step": one}} for one in step],
            "expect": {"same_as_baseline": ["final.json"], **expect},
        }
        Path("case.yaml").write_text(json.dumps(scenario))
        return Result(call(status, "run", "--out", "out", "case.yaml"))

    return run


def line_of(part):
    return SOURCE[part["source"]["line"] - 1].strip()


@pytest.mark.parametrize(
    ("arguments", "lost"),
    [
        ("rng", {"rng": "not-restored"}),
        ("rng unsaved", {"rng": "not-saved"}),
        ("draws", {"rng": "changed-after-restore"}),
        ("momentum", {"momentum.speed": "not-restored"}),
        ("momentum each-step", {"momentum.speed": "not-restored"}),
        ("best unsaved", {"best": "not-saved"}),
        ("global best momentum skips", dict.fromkeys(["random", "best", "momentum.speed"], "not-restored")),
        ("rng hostile silent", {"rng": "not-restored"}),
        ("unseeded momentum", {"momentum.speed": "not-restored"}),
        ("noisy rng", {"rng": "not-restored"}),
    ],
)
def test_what_is_lost_is_named_and_nothing_else(explore, arguments, lost):
    result = explore(1, arguments)
    assert (result.proved(), len(result.lost)) == (lost, len(lost)), result.output
    assert f"diverged: the resume loses {len(lost)} thing" in result.output
    assert result.findings[0]["state"]["trials"] <= 10


def test_a_mean_loss_beside_the_weights_is_a_record_and_a_best_score_is_not(explore):
    result = explore(0, "summary best unsaved", "--ignore", "best")
    assert [one["kind"] for one in result.findings] == ["records-differ"]
    explore(0, "summary")
    assert explore(1, "summary best unsaved").proved() == {"best": "not-saved"}


def test_a_python_job_can_offer_what_the_watcher_cannot_reach(explore, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    Path("job.py").write_text(OFFERS)
    assert set(explore(1, "", command=("python3", "job.py")).proved()) == {"velocity"}


def test_the_lines_that_make_use_and_change_a_part(explore):
    lost = explore(1, "global draws best").lost
    assert {part["source"]["file"] for part in lost.values()} == {"forgetting.py"}
    assert line_of(lost["best"]).startswith("weights, momentum, best, start =")
    assert line_of(lost["rng"]) == "rng.random()"
    assert "random.random()" in line_of(lost["random"])


def test_an_iterator_is_put_back_by_advancing_it(explore):
    result = explore(1, "stream")
    assert [(name, part["kind"], part["proved"]) for name, part in result.lost.items()] == [
        ("stream", "data", True)
    ]


def test_state_out_of_sight_blames_no_timer(explore):
    result = explore(1, "opaque")
    assert result.lost == {}
    assert "the first save after the resume (ckpt/state.json) differs in" in result.output


def test_an_object_that_raises_is_named(explore):
    assert "hostile[1] (RuntimeError)" in explore(1, "best hostile").output


def test_the_jobs_signal_handler_can_raise_while_its_state_is_read(call):
    Path("job.py").write_text(INTERRUPTED)
    scenario = {
        "roles": {"worker": {"command": ["python3", "job.py"]}},
        "checkpoints": "ckpt",
        "expect": {"same_as_baseline": ["stopped"], "exact_state": True},
    }
    Path("case.yaml").write_text(json.dumps(scenario))
    assert "stopped equals" in call(0, "run", "case.yaml")


def test_a_python_that_cannot_be_entered_keeps_its_verdict(explore):
    result = explore(1, "momentum", command=("python3", "-I", "forgetting.py"))
    assert (result.findings[0]["kind"], result.lost) == ("diverged", {})
    assert "the state was not seen" in result.output
    assert "-I" in explore(3, "noisy", command=("python3", "-I", "forgetting.py")).output


@pytest.mark.parametrize("version", PYTHONS)
def test_each_python(run, version):
    python = ROOT / ".deps/python" / version / "bin/python3"
    if not python.exists():
        pytest.skip(f"./dev test has not installed Python {version}")
    result = run(1, "global best", [6], python=str(python))
    assert result.proved() == {"random": "not-restored", "best": "not-restored"}, result.output


def test_steps_are_exact_without_a_log_and_go_on_after_a_resume(run):
    result = run(0, "silent skips", [6, 11], resumed_at=[4, 8])
    assert "resumed from step 4 after reaching step 6" in result.output
    assert "resumed from step 8 after reaching step 11" in result.output
    assert run(1, "silent", [6], resumed_at=8).findings[0]["kind"] == "lost-progress"


def test_a_job_without_a_seed_is_judged(explore, run):
    result = explore(0, "unseeded")
    assert (result.findings, "entropy" in result.learned) == ([], True)
    run(0, "unseeded", [6])
    assert "has no seed" in run(3, "unseeded", [2]).output


def test_a_resume_gets_other_entropy_and_its_finding_replays(explore, call):
    result = explore(1, "split")
    assert "data" in result.proved(), result.output
    assert "diverged" in call(1, "run", str(Path("out", result.findings[0]["replay"])))


def test_a_noisy_job_passes_and_says_what_would_be_missed(explore, run):
    result = explore(0, "noisy graceful", "--faults", "kill,preempt")
    assert "would be missed" in result.learned["noise"]["text"]
    assert "has the exact state" in run(0, "noisy", [6]).output


def test_a_noisy_resume_is_matched_to_its_save_when_the_run_before_it_had_one_step_left(explore):
    explore(0, "noisy each-step")


def test_a_generator_that_is_seeded_in_each_step_is_not_lost(run):
    run(0, "chaotic reseeds global", [6], ignore=["losses", "seconds"])


def test_a_loop_that_saves_before_its_work_resumes_at_that_step(call):
    Path("job.py").write_text(SAVES_FIRST)
    for status, expect in (0, {"resumed_at": 6}), (1, {"max_lost_steps": 0}):
        scenario = {
            "roles": {"worker": {"command": ["python3", "job.py"]}},
            "checkpoints": "ckpt",
            "restart": "group",
            "faults": [{"do": "kill", "when": {"step": 7}}],
            "expect": expect,
        }
        Path("case.yaml").write_text(json.dumps(scenario))
        assert "resumed from step 6 after reaching step 7" in call(status, "run", "case.yaml")


def test_a_time_in_the_result_is_not_taken_for_noise(run):
    result = run(3, "timed", [6])
    assert (result.findings[0]["kind"], "noise" in result.learned) == ("not-repeatable", False)


def test_noise_that_hides_the_effect_does_not_hide_the_loss(explore, call):
    result = explore(1, "chaotic rng")
    assert [(name, part["proved"]) for name, part in result.lost.items()] == [("rng", False)]
    call(1, "run", str(Path("out", result.findings[0]["replay"])))
    assert "momentum.speed" in explore(3, "chaotic momentum").output


def test_a_tolerance_beyond_what_training_moves_does_not_make_a_save_the_product(call):
    command = ["python3", "forgetting.py", "correct"]
    Path("case.yaml").write_text(
        json.dumps(
            {"roles": {"worker": {"command": command}}, "expect": {"same_as_baseline": True, "tolerance": 5}}
        )
    )
    assert (
        "ckpt/state.json" in Result(call(0, "explore", "--out", "out", "case.yaml")).learned["state"]["text"]
    )


@pytest.mark.parametrize(
    ("saved", "tolerance"),
    [
        ('json.dumps({"step": step, "weights": weights})', "1e-3"),
        ("json.dumps([step, weights])", "1e-3"),
        ("json.dumps([step, *weights])", "1e-3"),
        ("json.dumps([step, 0.01])", "0"),
        ("json.dumps([step, step // 3])", "0"),
        ('json.dumps([step, step // 3, {"w": weights}])', "1e-3"),
        ('f"model_{step:07}.pth"', "0"),
        ('f"step {step} at a rate of 0.01"', "0"),
    ],
)
def test_numbers_that_move_by_no_more_than_the_tolerance_are_no_evidence(call, saved, tolerance):
    """The job restores its step and not its weights."""
    Path("job.py").write_text(f"""
import json, os, re
start = int(re.search("[0-9]+", open("ckpt").read())[0]) if os.path.exists("ckpt") else 0
weights = [0.5] * 8
for step in range(start + 1, 10):
    weights = [weight + 1e-5 for weight in weights]
    print("step", step, flush=True)
    if step % 3 == 0:
        with open("next", "w") as file: file.write({saved})
        os.replace("next", "ckpt")
""")
    assert "would go unnoticed" in call(3, "explore", "--tolerance", tolerance, "--", "python3", "job.py")


def test_what_a_librarys_loop_iterates_over_is_put_back_before_its_bookkeeping(
    explore, monkeypatch, tmp_path_factory
):
    packages = tmp_path_factory.mktemp("outside") / "site-packages"
    packages.mkdir()
    (packages / "trainer.py").write_text(LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(packages))
    Path("job.py").write_text("import trainer\ntrainer.fit([0.5, 1.5, 2.5, 3.5])")
    assert list(explore(1, "", command=["python3", "job.py"]).proved()) == ["batches._passes"]


def test_another_language_from_outside_and_through_the_library(explore):
    outside = explore(1, "", command=["offerer"])
    assert outside.lost == {}
    assert "differs in weights, momentum, and not in step" in outside.output
    offered = explore(1, "offers", command=["offerer"])
    assert (offered.proved(), len(offered.lost)) == ({"momentum": "unknown"}, 1)
    explore(0, "unseeded correct", command=["offerer"])
    explore(1, "unseeded", command=["offerer"])


def test_chaos_names_it_too(call):
    Path("case.yaml").write_text("roles: {worker: {command: [python3, forgetting.py, rng]}}")
    output = call(1, "chaos", "--out", "out", "--runs", "12", "--seed", "1", "--faults", "kill", "case.yaml")
    assert Result(output).proved() == {"rng": "not-restored"}


def test_the_report_keeps_it(explore, call):
    before = explore(1, "rng").findings
    assert "saved, but never restored" in call(1, "report", "out")
    assert Result("").findings == before
    assert "lost: rng" in Path("out/report.junit.xml").read_text()
