"""The installed package: worker calls, the fixture, and scenario files as tests."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import derail as package
import pytest

pytest_plugins = ["pytester"]

JOB = """
import array, derail, pathlib
path = pathlib.Path(f"ckpt/{derail.rank()}")
path.parent.mkdir(exist_ok=True)
first = int(path.read_text()) if path.exists() else 0
if first:
    derail.resumed(first)
for step in range(first + 1, 8):
    values = array.array("f", [step])
    derail.point("values", values)
    derail.barrier()
    derail.step(step, value=values[0])
    if step % 3 == 0:
        path.write_text(str(step))
        derail.saved(step)
"""


def scenario(code, count=2, **keys):
    return {"roles": {"worker": {"count": count, "command": [sys.executable, "-c", code]}}, **keys}


def test_only_what_is_meant_is_exported():
    modules = {"huggingface", "keras", "lightning", "pytest_plugin"}
    found = {module.name for module in pkgutil.iter_modules(package.__path__)} - {"libderail_worker"}
    assert {name for name in found if not name.startswith("_")} == modules
    assert {name for name in vars(package) if name[0].isalpha()} - modules == set(package.__all__)
    assert package.PeerLost.__module__ == "derail"


def test_calls_are_harmless_outside_derail(tmp_path):
    subprocess.run([sys.executable, "-c", JOB + "assert derail.world_size() == 1"], cwd=tmp_path, check=True)
    assert (tmp_path / "ckpt/0").read_text() == "6"


def test_no_library_is_taken_from_the_current_directory(tmp_path):
    (tmp_path / "libstdc++.so.6").write_text("no library")
    launch = [Path(sys.executable).with_name("derail"), "launch", "--", sys.executable, "-c", JOB]
    subprocess.run(launch, cwd=tmp_path, check=True)
    assert (tmp_path / "ckpt/0").read_text() == "6"


def test_a_fault_fires_inside_the_call(derail):
    fault = {"do": "segfault", "target": "worker-1", "when": {"step": 5}}
    expect = {"resumed_at": 3, "same_as_baseline": True}
    result = derail.run(scenario(JOB, faults=[fault], restart="group", checkpoints="ckpt", expect=expect))
    result.assert_passed()
    death = result.exit_of("worker-1")
    assert death["crashes"][0]["last_step"] == 5
    assert "step" in [frame["function"] for frame in death["stack"] if frame["language"] == "python"]


def test_a_buffer_can_be_spoilt(derail):
    fault = {"do": "nan", "target": "worker-0", "when": {"point": "values", "nth": 2}}
    result = derail.run(scenario(JOB, faults=[fault], expect={"ranks_agree": True}))
    result.assert_found("ranks-disagree")
    assert "at step 2" in result.findings[0].message
    with pytest.raises(AssertionError, match="the verdict is 'fail'"):
        result.assert_passed()


@pytest.mark.parametrize(
    ("call", "peer", "error"),
    [
        ("barrier()", "exit()", "PeerLost"),
        ("barrier(0.05)", "__import__('time').sleep(60)", "BarrierTimeout"),
    ],
)
def test_errors_have_their_types(derail, call, peer, error):
    code = f"import derail\nif derail.rank(): {peer}\ntry: derail.{call}\n"
    code += f"except derail.{error} as e: print('got', e); exit(3)"
    expect = {"outcome": "failed", "exit_codes": {"worker-0": 3}, "output": ["got.*worker-1"]}
    derail.run(scenario(code, grace=0, expect=expect)).assert_passed()


def test_exploring_hands_back_a_replay(derail):
    result = derail.explore([sys.executable, "-c", JOB], checkpoints="ckpt", faults=["kill"])
    result.assert_found("resume-failed")
    derail.run(result.findings[0].replay).assert_found("resume-failed")


def test_bad_input_raises(derail):
    with pytest.raises(package.Error, match="restrat"):
        derail.run(scenario("", restrat="group"))


def test_scenario_files_are_collected(pytester):
    text = "matrix: {code: [0, 1, 2]}\nskip: [{code: 2, because: no need}]\n"
    text += "roles: {w: {command: exit $matrix.code}}"
    pytester.makefile(".yaml", test_codes=text, settings="not: a scenario")
    result = pytester.runpytest_subprocess("-rs")
    result.assert_outcomes(passed=1, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*bad-exit*", "*no need*"])
