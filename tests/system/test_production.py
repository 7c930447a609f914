"""The ways in which clusters end jobs, each with a broken job and a correct one."""

import json
import shutil
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRESS = r"step (?P<step>\d+) loss (?P<loss>\S+)"
AT_THE_SECOND_SAVE = {"file": {"op": "rename", "path": "ckpt/*", "nth": 2, "by": "all"}}
PYTHONS = ["3.9", "3.10", "3.12", "3.13", "3.14", "3.15"]

MEETS = """
import array, os, derail
buffer = array.array("f", [1.0] * 4)
for step in range(1, 4):
    derail.point("update", buffer)
    derail.barrier()
    derail.step(step, own=derail.rank(), size=derail.world_size(), total=sum(buffer))
"""

UNEVEN = """
import json, os, pathlib
rank = os.environ["RANK"]
save, total = pathlib.Path(f"ckpt-{rank}.json"), 0.0
state = json.loads(save.read_text()) if save.exists() else {"step": 0, "weight": 0.5}
if rank == "1":
    open("go").read()
while state["step"] < 8:
    state = {"step": state["step"] + 1, "weight": state["weight"] * 1.1}
    total += state["weight"]
    print("step", state["step"], flush=True)
    if state["step"] % 2 == 0:
        pathlib.Path(f"{save}.tmp").write_text(json.dumps(state))
        os.replace(f"{save}.tmp", save)
with open(f"final-{rank}.json", "w") as final:
    open("done" if rank == "1" else "go", "w").close()
    if rank == "0":
        open("done").read()
    json.dump({"result": total if rank == "0" else state["weight"]}, final)
"""


class Result:
    def __init__(self, output):
        self.output = output
        self.scenario = json.loads(Path("out/report.json").read_text())["scenarios"][0]
        self.findings = self.scenario["findings"]
        self.kinds = {finding["kind"] for finding in self.findings}
        self.errors = {finding["kind"] for finding in self.findings if finding["severity"] == "error"}


@pytest.fixture(autouse=True)
def job(programs):
    shutil.copy(ROOT / "tests/victims/mortal.py", ".")


@pytest.fixture
def explore(call):
    def run(status, faults, arguments, *flags):
        command = ["python3", "mortal.py", *arguments.split()]
        flags = ["--out", "out", "--faults", faults, "--grace", "1s", *flags]
        return Result(call(status, "explore", *flags, "--", *command))

    return run


@pytest.fixture
def run(call):
    def run(status, command, *faults, **keys):
        scenario = {"roles": {"worker": {"command": command}}, "faults": faults, **keys}
        Path("case.yaml").write_text(json.dumps(scenario))
        return Result(call(status, "run", "--out", "out", "case.yaml"))

    return run


@pytest.fixture
def crash(run):
    def crash(status, arguments, *faults, python="python3", **keys):
        usual = {"checkpoints": "ckpt", "progress": PROGRESS, "restart": "group", "grace": "1s"}
        usual["expect"] = {"same_as_baseline": ["final.json"]}
        return run(status, [python, "mortal.py", *arguments.split()], *faults, **usual | keys)

    return crash


def line_with(text):
    lines = Path("mortal.py").read_text().splitlines()
    return f"mortal.py:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def two_ranks(command):
    return f"export WORLD_SIZE=2; RANK=0 {command} & first=$!; RANK=1 {command} && wait $first"


def test_each_rank_has_its_own_log_exit_and_lane(crash):
    result = crash(0, "two-ranks", {"do": "kill", "target": "rank-1", "when": {"step": 6}})
    exits = {one["rank"]: one for one in result.scenario["exits"][0]["ranks"]}
    assert (exits[1]["signal"], exits[0]["code"]) == ("SIGKILL", 1)
    assert exits[0]["exception"]["stack"]
    log = next(Path("out").glob("*/logs/worker-0.rank-1.attempt-0.log")).read_text()
    assert [line.split()[1] for line in log.splitlines()] == list("123456")
    assert "worker-0.rank-1" in next(Path("out").glob("*.html")).read_text()


def test_ranks_outlive_their_launcher_unless_a_scheduler_ends_them(crash):
    fault = {"do": "kill", "process": "launcher", "when": AT_THE_SECOND_SAVE}
    assert [rank["code"] for rank in crash(0, "two-ranks", fault).scenario["exits"][0]["ranks"]] == [0, 0]
    assert crash(1, "two-ranks serves trusts", fault, hang_timeout="2s").errors == {"hang"}
    crash(0, "two-ranks serves trusts", fault, deployment={"scheduler": "kubernetes"})


def test_overlaps_end_at_the_limit_on_restarts(crash):
    saved = {"op": "rename", "path": "ckpt/*", "at": "after"}
    fault = {"do": "overlap", "for": "1s", "pause": True, "times": 9, "when": {"file": saved}}
    result = crash(0, "token", fault, max_restarts=2, timeout="1m")
    assert len(result.scenario["exits"]) == 3


def test_the_ranks_of_two_launchers_meet_at_one_barrier(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    Path("meets.py").write_text(MEETS)
    rank = "WORLD_SIZE=4 LOCAL_RANK={0} RANK=$((2 * DERAIL_RANK + {0})) python3 meets.py"
    roles = {"worker": {"count": 2, "command": f"{rank.format(0)} & {rank.format(1)} && wait $!"}}
    values = [{"name": "own", "task": "rank-3", "equals": 3}, {"name": "size", "equals": 4}]
    run(0, "", roles=roles, expect={"values": values, "ranks_agree": ["total"]})


def test_ranks_are_told_apart_wherever_their_output_goes(run):
    Path("rank.sh").write_text('for step in 1 2 3; do echo "step $step loss $((step + RANK * $1))"; done')
    for redirection in "", " > log.$$":
        keys = {"progress": PROGRESS, "expect": {"ranks_agree": True}}
        run(0, two_ranks("sh rank.sh 0" + redirection), **keys)
        assert "1 on rank-0, 2 on rank-1" in run(1, two_ranks("sh rank.sh 1" + redirection), **keys).output
    for status, rank in (0, "rank-1"), (1, "rank-0"):
        values = [{"name": "loss", "task": rank, "equals": 4}]
        run(status, two_ranks("sh rank.sh 1"), progress=PROGRESS, expect={"values": values})


def test_values_are_those_of_the_end_whoever_reports_them(run):
    Path("rank.sh").write_text("for step in 1 2 3; do echo step $step loss $1; done")
    keys = {"progress": PROGRESS, "expect": {"values": [{"name": "loss", "below": 2}]}}
    run(0, two_ranks("sh rank.sh 5") + "; echo step 3 loss 1", **keys)
    run(1, two_ranks("sh rank.sh 1") + "; echo step 3 loss 5", **keys)
    first = two_ranks("sh rank.sh 5") + "; exec tail -f /dev/null"
    roles = {"worker": {"command": first, "resume_command": "WORLD_SIZE=2 RANK=0 sh rank.sh 1"}}
    fault = {"do": "kill", "when": {"output": "step 3", "nth": 2}}
    run(0, "", fault, roles=roles, restart="group", **keys)


def test_a_paused_attempt_goes_on_when_the_new_one_waits_for_its_lock(crash):
    crash(0, "locks", {"do": "overlap", "pause": True, "for": "1s", "when": AT_THE_SECOND_SAVE})


def test_a_job_that_trains_on_without_any_save_has_swallowed_the_error(crash):
    fault = {"do": "io-error", "for": "1h", "calls": ["rename"], "path": "ckpt/*", "when": {"after": 0}}
    assert crash(1, "swallows=rename", fault).errors == {"swallowed-error"}


def test_a_job_that_prunes_after_a_failed_save_has_swallowed_the_error(crash):
    fault = {"do": "io-error", "when": AT_THE_SECOND_SAVE}
    assert "ckpt/state-04.json, its last whole save" in crash(1, "prunes", fault).output


def test_one_ranks_exit_does_not_hide_that_another_swallows_errors(call):
    command = two_ranks("python3 mortal.py swallows=rename only=1")
    assert "swallowed-error" in call(1, "explore", "--faults", "io-error", "--", "sh", "-c", command)


def test_a_hang_counts_even_if_every_step_is_saved(crash):
    when = {"line": line_with('state["step"] += 1'), "nth": 6}
    assert crash(1, "in-handler often", {"do": "preempt", "signal": "USR1", "when": when}).errors == {"hang"}


def test_the_library_gives_ranks_their_numbers_barrier_and_buffers(run, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    Path("meets.py").write_text(MEETS)
    values = [{"name": "own", "task": "rank-1", "equals": 1}, {"name": "size", "equals": 2}]
    run(0, two_ranks("python3 meets.py"), expect={"values": values, "ranks_agree": ["total"]})
    for kind in "nan", "bit-flip":
        fault = {"do": kind, "target": "rank-1", "when": {"step": 1}}
        result = run(1, two_ranks("python3 meets.py"), fault, expect={"ranks_agree": ["total"]})
        assert "4 on rank-0" in result.output
    fault = {"do": "kill", "target": "rank-1", "when": {"step": 1}}
    launcher = "export WORLD_SIZE=2; RANK=1 python3 meets.py & RANK=0 python3 meets.py"
    assert (
        "cannot complete: rank-1 died of SIGKILL"
        in run(0, launcher, fault, expect={"outcome": "failed"}).output
    )


@pytest.mark.parametrize(
    ("faults", "arguments", "kind", "words"),
    [
        ("kill", "two-ranks blind", "hang", "the death of one process goes unnoticed"),
        ("kill", "two-ranks hides", "early-success", "exited with 0 after step"),
        ("kill", "two-ranks serves trusts", "hang", "launcher"),
        ("kill", "loader trusts", "hang", "a loader's worker"),
        ("kill", "once", "resume-failed", "final.json is there already"),
        ("preempt", "two-ranks graceful alone", "hang", "neither trained, saved nor ended"),
        ("preempt", "in-handler", "hang", "preempt with SIGUSR1 at mortal.py:"),
        *(
            ("io-error", f"swallows={op}", "swallowed-error", "")
            for op in ("open", "write", "fsync", "close")
        ),
        ("io-error", "swallows=rename", "swallowed-error", "rename of ckpt/state.json.tmp"),
        ("io-error", "background unheard", "swallowed-error", "a failed save goes unnoticed"),
        ("io-error", "prunes", "lost-progress", "started again from the beginning"),
        ("kill", "loader trusts background queues", "hang", "a loader's worker"),
        ("overlap", "prunes", "lost-progress", "the new one's last save"),
        ("raise", "rescues half", "diverged", "saved after the exception"),
        ("overlap", "", "lost-progress", "the old attempt replaced ckpt/state.json"),
    ],
)
def test_the_explorer_thinks_of_it_and_the_finding_replays(explore, call, faults, arguments, kind, words):
    result = explore(1, faults, arguments, "--hang-timeout", "2s")
    assert kind in result.errors
    assert words in result.output
    replay = next(one["replay"] for one in result.findings if one["kind"] == kind)
    assert f": {kind}:" in call(1, "run", str(Path("out", replay)))


@pytest.mark.parametrize(
    ("faults", "arguments"),
    [
        ("kill,preempt,raise,io-error", "two-ranks graceful"),
        ("kill", "two-ranks serves"),
        ("kill", "loader background queues"),
        ("kill,preempt", "loader"),
        ("io-error", "background"),
        ("raise", "rescues"),
        ("overlap", "locks"),
        ("overlap", "locks refuses"),
        ("overlap", "token"),
        ("overlap", "locks prunes"),
    ],
)
def test_a_correct_job_passes(explore, faults, arguments):
    result = explore(0, faults, arguments, "--ignore", "token")
    assert result.kinds <= {"litter"}, result.output
    assert all(result.scenario["exploration"]["faults"][one]["tried"] for one in faults.split(","))


def test_a_lock_that_is_held_only_amid_a_save_is_part_of_the_crash_state(explore):
    result = explore(1, "kill", f"staging=/dev/shm/staging-{uuid.uuid4().hex}")
    assert "resume-failed" in result.errors


def test_a_stale_lock_elsewhere_fails_the_job_and_no_other_run(explore, tmp_path_factory):
    lock = tmp_path_factory.mktemp("elsewhere") / "lock"
    assert "resume-failed" in explore(1, "kill", f"staging={lock}").errors
    assert not lock.exists()


def test_an_output_that_is_written_while_a_slower_rank_saves_is_no_record(call):
    """Rank 0 loses its sum at a resume, and its output is open while rank 1 does all its work."""
    Path("rank.py").write_text(UNEVEN)
    call(0, "init", "--", "sh", "-c", "rm -f go done; mkfifo go done; " + two_ranks("python3 rank.py"))
    assert "diverged" in call(1, "run", "derail.yaml")


def test_exit_code_zero_is_a_warning_and_the_emergency_save_is_timed(explore):
    result = explore(0, "preempt", "graceful zero")
    assert result.kinds == {"early-success"}
    for signal in "SIGTERM", "SIGUSR1":
        assert any(
            one.startswith(signal) and "saved and then stopped in" in one
            for one in result.scenario["confirmed"]
        )
        answers = result.scenario["exploration"]["signals"][signal]
        assert 0 < answers["saved_and_stopped"] <= answers["caught"]


def test_a_hang_after_a_signal_has_stacks_from_before_the_kill(crash):
    when = {"line": line_with('state["step"] += 1'), "nth": 6}
    result = crash(1, "in-handler", {"do": "preempt", "signal": "USR1", "when": when})
    assert "save_at_once" in [frame["function"] for frame in result.scenario["hangs"][0]["stack"]]


def test_waiting_for_the_kill_after_a_save_is_no_hang_and_neither_is_a_slow_save(crash):
    fault = {"do": "preempt", "when": AT_THE_SECOND_SAVE}
    result = crash(0, "idles", fault)
    assert (result.findings, result.scenario["hangs"], "the job had saved" in result.output) == ([], [], True)
    assert crash(1, "idles", fault, expect={"hang": {}}).errors == {"expectation"}
    fault = {"do": "preempt", "when": {"line": line_with('state["step"] += 1'), "nth": 6}}
    assert (
        "cut short by the kill at the end of its grace period of 1" in crash(0, "idles slowly", fault).output
    )


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (None, "RuntimeError: (injected"),
        ("MemoryError", "MemoryError"),
        ("queue.Full", "queue.Full"),
        ("cuda-out-of-memory", "RuntimeError: CUDA out of memory. Tried to allocate"),
    ],
)
def test_an_exception_comes_out_of_the_jobs_own_code(crash, error, message):
    result = crash(0, "", {"do": "raise", "error": error, "when": AT_THE_SECOND_SAVE})
    exception = result.scenario["exits"][0]["exception"]
    assert message in exception["message"]
    assert "mortal.py" in [Path(frame["file"]).name for frame in exception["stack"]]


@pytest.mark.parametrize("version", PYTHONS[1:])
def test_each_python_raises(crash, version):
    python = ROOT / ".deps/python" / version / "bin/python3"
    if not python.exists():
        pytest.skip(f"./dev test has not installed Python {version}")
    amid_an_update = {"line": line_with('state["weights"][index] ='), "nth": 23}
    faults = {"do": "raise", "when": amid_an_update}, {"do": "raise", "when": AT_THE_SECOND_SAVE}
    crash(0, "rescues", *faults, python=str(python))
    assert crash(1, "rescues half", faults[0], python=str(python)).errors == {"diverged"}


def test_an_exception_that_cannot_be_raised_is_no_pass(crash, run, call):
    fault = {"do": "raise", "when": AT_THE_SECOND_SAVE}
    assert "No module named" in crash(3, "", fault | {"error": "nowhere.Error"}).output
    result = crash(3, "", fault, roles={"worker": {"command": "python3 -I mortal.py"}})
    assert "could enter" in result.output
    assert "no raise took place" in call(
        3, "explore", "--faults", "raise", "--", "python3", "-I", "mortal.py"
    )
    assert "raise does not apply" in call(1, "explore", "--faults", "all", "--", "python3", "-I", "mortal.py")


def test_skipping_a_batch_after_an_exception_is_neither_pass_nor_fail(explore):
    assert "If it means to skip that batch" in explore(3, "raise", "skips").output


def test_an_earlier_run_with_other_settings(run):
    """The recipe in the manual."""
    Path("job.sh").write_text('[ -e ckpt ] || echo "$1" > ckpt; cp ckpt final')
    keys = {
        "setup": [{"command": '[ -n "$FRESH" ] || sh job.sh 0.5'}],
        "baseline": {"env": {"FRESH": "1"}},
        "expect": {"same_as_baseline": ["final"]},
    }
    assert run(1, "sh job.sh 0.1", **keys).errors == {"diverged"}
    run(0, "rm -f ckpt; sh job.sh 0.1", **keys)


@pytest.mark.parametrize(
    ("faults", "arguments", "kind"),
    [
        ("raise", "rescues half", "diverged"),
        ("kill", "two-ranks hides", "early-success"),
        ("overlap", "", "lost-progress"),
        ("io-error", "swallows=write", "swallowed-error"),
        ("kill,preempt,raise,io-error", "two-ranks graceful", None),
    ],
)
def test_chaos_draws_them_too(call, faults, arguments, kind):
    Path("case.yaml").write_text(f"roles: {{worker: {{command: python3 mortal.py {arguments}}}}}")
    flags = ["--out", "out", "--runs", "20", "--seed", "1", "--faults", faults]
    result = Result(call(1 if kind else 0, "chaos", *flags, "case.yaml"))
    assert kind in result.errors or (kind, result.errors) == (None, set())
