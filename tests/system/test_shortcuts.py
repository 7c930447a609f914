"""Merging, rejoining and remembering make an exploration shorter, and change nothing else."""

import ctypes
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

outcome_of = runpy.run_path(Path(__file__).parents[1] / "support/modes.py")["outcome_of"]
KEEPER = ["--checkpoints", "ckpt", "--compare", "final.json"]
POWER = ["--faults", "kill,power-loss"]
SLOW = pytest.mark.skipif(
    "DERAIL_EXHAUSTIVE" not in os.environ, reason="these take ten minutes; set DERAIL_EXHAUSTIVE"
)


@pytest.fixture(autouse=True)
def jobs(programs, root):
    for name in (
        "drafter",
        "habitual",
        "keeper",
        "latecomer",
        "milestone",
        "picker",
        "saver",
        "snapshotter",
        "trapper",
        "turner",
        "uploader",
    ):
        shutil.copy(root / f"tests/victims/{name}.py", ".")


def kills_of(result):
    return result.scenario["exploration"]["faults"]["kill"]


@pytest.mark.parametrize(
    ("status", "command", "flags"),
    [
        (0, "keeper.py", []),
        pytest.param(0, "keeper.py sweeps keeps-all", KEEPER, marks=SLOW),
        (1, "keeper.py lists-at-start", KEEPER),
        (1, "keeper.py forgets-best", KEEPER),
        pytest.param(1, "keeper.py trusts-leftovers", KEEPER, marks=SLOW),
        pytest.param(1, "keeper.py marks-first", KEEPER, marks=SLOW),
        (1, "keeper.py averages-last keeps-all", KEEPER),
        pytest.param(0, "drafter.py", KEEPER, marks=SLOW),
        (1, "drafter.py by-listing clears-at-once", KEEPER),
        pytest.param(1, "drafter.py by-lookup", KEEPER, marks=SLOW),
        (1, "drafter.py spares-a-name", KEEPER),
        pytest.param(0, "snapshotter.py", KEEPER, marks=SLOW),
        (1, "snapshotter.py trusts-snapshots", [*KEEPER, "-j1"]),
        (1, "snapshotter.py takes-oldest", [*KEEPER, "-j1"]),
        pytest.param(1, "drafter.py by-walk", KEEPER, marks=SLOW),
        pytest.param(1, "drafter.py by-dots", KEEPER, marks=SLOW),
        pytest.param(1, "drafter.py removes-what-it-lists", KEEPER, marks=SLOW),
        pytest.param(0, "milestone.py", KEEPER, marks=SLOW),
        (1, "milestone.py skips-if-begun", KEEPER),
        pytest.param(0, "picker.py", KEEPER, marks=SLOW),
        (1, "picker.py rewrites-best", [*KEEPER, "-j1"]),
        (1, "picker.py saves-twice", [*KEEPER, "-j1"]),
        (1, "picker.py refreshes-first numbered by-itself", KEEPER),
        (0, "picker.py copies-best numbered by-itself", KEEPER),
        (1, "picker.py copies-best in-place numbered by-itself", [*KEEPER, "-j1"]),
        (1, "picker.py prunes-old", [*KEEPER, "-j1"]),
        (1, "picker.py averages-top", ["-j1"]),
        (1, "picker.py rewrites-best numbered", [*KEEPER, "-j1", "--resume-with", "{newest:ckpt/*.json}"]),
        (1, "trapper.py link", [*KEEPER, "-j1"]),
        (1, "turner.py copies ckpt", [*KEEPER, "-j1"]),
        pytest.param(0, "saver.py", POWER, marks=SLOW),
        (0, "saver.py random-names", []),
        (1, "saver.py appends", []),
        pytest.param(0, "saver.py", ["-n", "2"], marks=SLOW),
        pytest.param(1, "saver.py naps-for-peer", ["-n", "2"], marks=SLOW),
        pytest.param(1, "saver.py never-syncs", POWER, marks=SLOW),
        (1, "saver.py overwrites", []),
        pytest.param(1, "saver.py removes-first", [], marks=SLOW),
        pytest.param(1, "saver.py splits", [], marks=SLOW),
        pytest.param(1, "saver.py newest-by-name", [], marks=SLOW),
        pytest.param(1, "saver.py rewrites-on-load", [], marks=SLOW),
        (1, "saver.py keeps-loaded-momentum", []),
        (0, "habitual.py sharded timestamps", []),
        (0, "habitual.py two-slots table", []),
        pytest.param(0, "habitual.py keeps-a-backup saves-on-resume", [], marks=SLOW),
        pytest.param(1, "habitual.py sharded tears", [], marks=SLOW),
        pytest.param(1, "habitual.py tears lenient", [], marks=SLOW),
        (1, "habitual.py numbered forgets-average", []),
        pytest.param(0, "uploader.py threads", ["--checkpoints", "s3://runs/demo"], marks=SLOW),
        (1, "uploader.py marker-first", ["--checkpoints", "s3://runs/demo"]),
    ],
)
def test_trying_every_point_to_its_end_gives_the_same_findings_and_map(explore, status, command, flags):
    short = explore(status, f"-S {command}", *flags)
    full = explore(status, f"-S {command}", *flags, "--exhaustive")
    assert outcome_of(short.scenario) == outcome_of(full.scenario), short.output + full.output
    assert kills_of(full)["identical"] == kills_of(full)["rejoined"] == 0


@pytest.mark.parametrize(
    "words",
    [
        "names elsewhere",
        "links ckpt",
        "hard-links ckpt",
        "stamps ckpt",
        "repairs elsewhere",
        "holds-open elsewhere",
        "marks elsewhere",
    ],
)
def test_a_trial_that_has_kept_other_weights_beside_its_saves_runs_to_its_end(explore, words):
    result = explore(1, f"-S turner.py {words}", *KEEPER, "-j1")
    assert {one["kind"] for one in result.findings if one["severity"] == "error"} == {"diverged"}


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_special_file_that_is_there_only_amid_a_save_is_part_of_the_crash_state(explore, kind):
    assert "resume-failed" in {one["kind"] for one in explore(1, f"-S trapper.py {kind}", *KEEPER).findings}


def test_a_marker_from_before_a_kill_is_found_out_by_a_second_kill(explore):
    assert "a kill late in the save" in explore(1, "-S trapper.py markers", *KEEPER, "-n2").output
    explore(0, "-S trapper.py unheeded-markers", *KEEPER, "-n2")


def test_an_old_save_that_was_touched_is_named_as_the_cause(explore):
    result = explore(1, "-S picker.py refreshes-first numbered by-itself", *KEEPER)
    assert "had just set the time of ckpt/4.json" in result.output


def test_a_read_only_draft_is_not_merged_with_one_that_can_be_overwritten(explore):
    """Root may write to any file, so the job refuses to by itself."""
    job = Path("picker.py")
    careful = """
    if draft.exists() and not draft.stat().st_mode & 0o200:
        raise PermissionError(draft)
    with draft.open("w") as file:
        print(json.dumps(value), file=file, flush=True)
        draft.chmod(0o444)
        os.fsync(file)
"""
    job.write_text(job.read_text().replace("\n    draft.write_text(json.dumps(value))\n", careful))
    assert [one["kind"] for one in explore(1, "-S picker.py", *KEEPER).findings] == ["resume-failed"]


def test_files_that_a_resume_overwrites_unseen_are_merged_and_those_that_it_lists_are_not(explore):
    unseen = kills_of(explore(0, "-S keeper.py keeps-all", *KEEPER))
    listed = explore(0, "-S keeper.py keeps-all looks", *KEEPER)
    assert unseen["tried"] < kills_of(listed)["tried"]
    assert kills_of(listed)["rejoined"] > 0
    assert "rejoined another" in listed.output
    assert f"the memory of {kills_of(listed)['rejoined']} was not seen" in listed.output


@pytest.mark.parametrize("words", ["", "as-paths"])
def test_a_variable_that_leftovers_have_changed_keeps_a_trial_running(explore, words):
    """It lies idle until the job's end, and the same crash in any other save does no harm."""
    result = explore(1, f"latecomer.py minds-some {words}", *KEEPER, "-j1")
    assert {one["kind"] for one in result.findings if one["severity"] == "error"} == {"diverged"}


def test_digests_that_are_used_up_before_the_first_save_do_not_count_as_seen(explore):
    job = Path("latecomer.py")
    beat = '    (STORE / "beat").write_text("")\n    if step % 20 == 0:'
    job.write_text(job.read_text().replace("    if step % 2 == 0:", beat).replace("12, 4", "120, 4"))
    kills = kills_of(explore(0, "latecomer.py", *KEEPER, "-j1"))
    assert kills["rejoined_in_memory"] < kills["rejoined"]


def test_a_job_that_the_hook_for_variables_breaks_is_explored_without_it(explore):
    """The hook has imported the standard module of that name."""
    Path("dis.py").write_text("RATE = 1.1")
    job = Path("latecomer.py")
    job.write_text("import dis\n" + job.read_text().replace("1.1", "dis.RATE"))
    kills = kills_of(explore(0, "latecomer.py", *KEEPER, "--warm=never"))
    assert kills["untried"] == kills["rejoined_in_memory"] == 0


@pytest.mark.parametrize("warm", ["never", "always"])
def test_variables_that_differ_in_every_run_do_not_stop_rejoining(explore, warm):
    result = explore(0, "latecomer.py", *KEEPER, "-j1", "--warm", warm)
    assert kills_of(result)["rejoined_in_memory"] == kills_of(result)["rejoined"] > 0
    assert "two saves and Python variables" in result.output


@pytest.mark.parametrize("habit", ["stamps", "maps", "stages-outside"])
def test_saves_whose_bytes_are_hard_to_follow_do_not_count_as_equal(explore, habit):
    result = explore(1, f"-S milestone.py skips-if-begun {habit}", *KEEPER)
    assert {one["kind"] for one in result.findings if one["severity"] == "error"} == {"diverged"}


TICKS = """
import os, pathlib, runpy
runpy.run_path("habitual.py")
ticks = pathlib.Path(os.environ["TICKS"])
with ticks.open("a") as file:
    file.write(".")
pathlib.Path("work/day").write_text(f"day {ticks.stat().st_size >= 8}")
"""


def test_trials_that_are_repeated_for_a_new_baseline_do_not_wait_for_each_other(
    explore, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("TICKS", str(tmp_path_factory.mktemp("outside") / "ticks"))
    Path("ticks.py").write_text(TICKS)
    result = explore(0, "-S ticks.py sharded", "-j2")
    assert result.output.count("ticks: learned") == 2
    assert kills_of(result)["untried"] == 0


def test_a_shard_does_not_speak_for_the_whole_job(explore):
    assert "only shard 1 of 4" in explore(0, "-S keeper.py", *KEEPER, "--shard=1/4").output


USES_A_RING = """
import ctypes, mmap
syscall, parameters = ctypes.CDLL(None).syscall, (ctypes.c_uint32 * 30)(0, 0, {flags})
ring = syscall(425, 1, parameters)  # io_uring_setup
slots = mmap.mmap(ring, 64, offset=0x10000000)
slots[0] = {opcode}
syscall(426, ring, 1, 0, 0, None, 0)  # io_uring_enter
"""


def test_io_uring_stops_merging_only_if_it_could_reach_a_file(explore):
    if ctypes.CDLL(None).syscall(425, 1, (ctypes.c_uint32 * 30)()) < 0:
        pytest.skip("this system has no io_uring")

    def trials_with(opcode, flags=0):
        job = USES_A_RING.format(opcode=opcode, flags=flags) + Path("drafter.py").read_text()
        Path("ring.py").write_text(job)
        return kills_of(explore(0, "-S ring.py", *KEEPER))["tried"]

    statx, epoll_ctl, has_a_kernel_thread = 21, 29, 2
    assert trials_with(epoll_ctl) * 2 < min(trials_with(statx), trials_with(epoll_ctl, has_a_kernel_thread))


@pytest.mark.parametrize("words", ["", "clears-with-rm"])
def test_what_is_in_a_folder_that_the_resume_removes_unread_does_not_count(explore, words):
    kills = kills_of(explore(0, f"-S drafter.py {words}", *KEEPER))
    assert kills["untried"] == 0
    assert kills["tried"] < kills["points"] / 3


def test_passes_that_rejoined_are_withdrawn_once_their_kind_fails(explore):
    """What a kill leaves of the fourth save shows only at the job's end, and of the fifth at once."""
    result = explore(1, "-S keeper.py minds-late-leftovers keeps-all looks", *KEEPER, "-j1")
    marks = {
        save["after_step"]: [call["kill"] for call in save["calls"]]
        for save in result.scenario["exploration"]["runs"][0]["saves"]
    }
    assert "unsafe" not in marks[6]
    assert "unsafe" in marks[10]
    assert marks[8] == marks[10]


def test_a_known_hang_is_not_waited_out_again_and_a_slow_start_is_none(explore):
    result = explore(1, "-S drafter.py waits", *KEEPER)
    assert {one["kind"] for one in result.findings if one["severity"] == "error"} == {"resume-failed"}
    calls = [call for save in result.scenario["exploration"]["runs"][0]["saves"] for call in save["calls"]]
    assert {call["kill"] for call in calls if call["path"].endswith("middle/state")} == {"unsafe"}
    assert {call["kill"] for call in calls if call["path"].endswith("late/state")} == {"safe"}


def test_every_write_is_judged_although_few_are_tried(explore):
    kills = kills_of(explore(0, "-S keeper.py in-pieces", *KEEPER))
    assert kills["untried"] == 0
    assert kills["tried"] < kills["points"] / 4


def test_a_few_points_that_the_sample_leaves_out_are_tried_after_all(explore):
    """The job reads its log, so no two lengths of that are the same crash state."""
    job = Path("keeper.py")
    logs = 'with open("log", "a+") as log:\n    log.seek(0), log.read()\n'
    logs += "    for line in range(6):\n        print(line, file=log, flush=True)\n"
    job.write_text(job.read_text().replace("best = state.get(", logs + "best = state.get("))
    assert kills_of(explore(0, "-S keeper.py", *KEEPER))["untried"] == 0


@pytest.mark.parametrize(("mode", "is_judged"), [("a", True), ("a+", False)])
def test_many_lines_of_a_log_are_judged_only_if_the_job_cannot_read_them(explore, mode, is_judged):
    job = Path("keeper.py")
    logs = f'with open("log", "{mode}") as log:\n'
    logs += "    for line in range(200):\n        print(line, file=log, flush=True)\n"
    job.write_text(job.read_text().replace("best = state.get(", logs + "best = state.get("))
    assert (kills_of(explore(0, "-S keeper.py", *KEEPER))["untried"] == 0) == is_judged


def test_points_that_need_no_run_are_judged_when_the_budget_is_spent(explore):
    """The resume from a torn first part of the fourth save never ends, so later points are left waiting."""
    job = Path("keeper.py")
    blocks = 'if state["step"] == 6 and Path("ckpt/008/part-0").exists():\n    os.read(os.pipe()[0], 1)\n'
    job.write_text(job.read_text().replace("best = state.get(", blocks + "best = state.get("))
    limits = ["-j1", "--budget=20s", "--start-timeout=10m", "--hang-timeout=10m"]
    result = explore(0, "-S keeper.py in-pieces", *KEEPER, *limits)
    saves = result.scenario["exploration"]["runs"][0]["saves"]
    second = next(save for save in saves if save["after_step"] == 4)
    assert {call["kill"] for call in second["calls"]} == {"safe"}
    assert kills_of(result)["untried"] > 0


@pytest.mark.parametrize(("folder", "is_warned_of"), [("lib/python3/site-packages", False), ("own", True)])
def test_the_drafts_of_a_library_are_no_litter_even_if_the_budget_is_spent(
    explore, monkeypatch, folder, is_warned_of
):
    Path(folder).mkdir(parents=True)
    Path(folder, "atomic.py").write_text("""
import os, tempfile
def write(path, text):
    draft, name = tempfile.mkstemp(dir="ckpt")
    os.write(draft, text.encode())
    os.replace(name, path)
""")
    monkeypatch.setenv("PYTHONPATH", folder)
    Path("train.py").write_text("""
import atomic, json, os, pathlib
os.makedirs("ckpt", exist_ok=True)
last = pathlib.Path("ckpt/last.json")
state = json.loads(last.read_text()) if last.exists() else {"step": 0, "w": 0.5}
if state["step"] == 10:
    os.read(os.pipe()[0], 1)
while state["step"] < 10:
    state = {"step": state["step"] + 1, "w": state["w"] * 1.1}
    print("step", state["step"], flush=True)
    if state["step"] % 2 == 0:
        atomic.write(last, json.dumps(state))
pathlib.Path("final.json").write_text(json.dumps(state))
""")
    limits = ["-j1", "--budget=15s", "--start-timeout=10m", "--hang-timeout=10m"]
    result = explore(3, "train.py", *KEEPER, *limits)
    assert kills_of(result)["untried"] > 0
    assert ("litter" in {one["kind"] for one in result.findings}) == is_warned_of


def test_a_failing_window_is_tried_at_its_edges(explore):
    kills = kills_of(explore(1, "-S keeper.py in-pieces marks-first", *KEEPER))
    assert kills["inferred"] > 0
    assert kills["unsafe"] > kills["inferred"]


def test_large_saves_that_repeat_are_kept_once(explore, tmp_path_factory, monkeypatch):
    """At its end each run notes the bytes in derail's store, where a file with several names counts once."""
    sizes, scratch = tmp_path_factory.mktemp("outside") / "sizes", tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    Path("large.py").write_text(f"""
import os, pathlib
save = pathlib.Path("ckpt/last")
save.parent.mkdir(exist_ok=True)
for step in range(save.read_bytes()[0] + 1 if save.exists() else 1, 4):
    print("step", step, flush=True)
    with open("ckpt/new", "wb", buffering=0) as file:
        for part in range(4):
            file.write(bytes([step, part]) * (1 << 20))
    os.replace("ckpt/new", save)
print("step 4")
os.system("du -smc {scratch}/derail-*/kept | tail -1 >> {sizes}")
""")
    explore(0, "-S large.py", "-j1")
    # Three saves of 8 MiB, of which the first and the last are also compared with, and a torn write or two.
    assert 24 <= max(int(line.split()[0]) for line in sizes.read_text().splitlines()) < 32


def install(module, text):
    """With its bytecode, as pip does. Python then never opens the source."""
    module.write_text(text)
    if module.stem == "loader":
        os.utime(module, (2**31 - 1, 2**31 - 1))  # As from a file server whose clock is ahead.
    subprocess.run(["python3", "-m", "py_compile", module], check=True)


def interrupt(tmp_path_factory, monkeypatch):
    """Stops an exploration at the first resume from the third save. Returns the folder of its libraries."""
    outside = tmp_path_factory.mktemp("outside")
    for name in ("library.py", "loader.py"):
        install(outside / name, "")
    os.mkfifo(gate := outside / "gate")
    monkeypatch.setenv("PYTHONPATH", str(outside))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    wait = f"""
import library
if state["step"]:
    import loader
if state["step"] == 6 and Path({str(gate)!r}).exists():
    open({str(gate)!r}, "w").close()
    os.read(os.pipe()[0], 1)
"""
    job = Path("keeper.py")
    job.write_text(
        job.read_text().replace(
            'if HAS("forgets-best"):\n    state', wait + 'if HAS("forgets-best"):\n    state'
        )
    )
    command = ["derail", "explore", "--out", "out", *KEEPER, "-j1", "--", "python3", "-S", "keeper.py"]
    with subprocess.Popen(command, stdout=sys.stderr) as derail:
        gate.read_text()
        derail.send_signal(signal.SIGKILL)
    gate.unlink()
    return outside


def test_an_exploration_goes_on_where_it_was_killed(explore, tmp_path_factory, monkeypatch):
    interrupt(tmp_path_factory, monkeypatch)
    resumed = explore(0, "-S keeper.py", *KEEPER)
    afresh = explore(0, "-S keeper.py", *KEEPER)
    assert kills_of(resumed)["remembered"] > 0 == kills_of(afresh)["remembered"]
    assert "remembered from the last run" in resumed.output
    assert outcome_of(resumed.scenario) == outcome_of(afresh.scenario)


def test_nothing_is_remembered_after_a_change_to_data_in_shared_memory(
    explore, tmp_path_factory, monkeypatch
):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as data:
        install(Path(data.name), "")
        job = Path("keeper.py")
        job.write_text(f"open({data.name!r}).close()\n{job.read_text()}")
        interrupt(tmp_path_factory, monkeypatch)
        install(Path(data.name), "more")
        assert kills_of(explore(0, "-S keeper.py", *KEEPER))["remembered"] == 0


@pytest.mark.parametrize("change", ["job", "library", "loader", "variable"])
def test_nothing_is_remembered_after_a_change(explore, tmp_path_factory, monkeypatch, change):
    libraries = interrupt(tmp_path_factory, monkeypatch)
    if change == "variable":
        monkeypatch.setenv("LEARNING_RATE", "1")
    elif change == "job":
        with Path("keeper.py").open("a") as file:
            file.write("\n")
    else:
        install(libraries / f"{change}.py", "\n")
    assert kills_of(explore(0, "-S keeper.py", *KEEPER))["remembered"] == 0
