"""What `./dev package` has made, installed away from the checkout. tests/package/clean-root goes further."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".deps/package/bin"
OLD_GLIBC = ROOT / "build/manylinux/tools/x86_64-conda-linux-gnu/sysroot/lib64"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def run(*command, cwd, status=0, as_user=NOBODY, **env):
    done = subprocess.run(
        command,
        cwd=cwd,
        env={"PATH": "/usr/bin:/bin", "TMPDIR": os.environ.get("TMPDIR", "/tmp"), **env},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **as_user,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture
def home():
    """An ordinary user's, with a job that tears its saves."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        shutil.copytree(ROOT / "examples/plain", Path(name, "job"))
        shutil.copy(ROOT / "build/tests/bin/forbid", name)
        yield Path(name)


@pytest.fixture
def wheel(home):
    wheels = list((ROOT / "dist").glob("*.whl"))
    if not wheels:
        pytest.skip("`./dev package deb` makes no wheel")
    return Path(shutil.copy(*wheels, home))


def check_installation(prefix, python, **env):
    derail = prefix / "bin/derail"
    library = Path(run(derail, "library", cwd=prefix).strip())
    assert library.is_relative_to(prefix)
    assert {path.name for path in library.iterdir()} == {
        path.name for path in (ROOT / "scenarios/library").iterdir()
    }
    # Between them these need the trainer's symbols, its plug-in, and gRPC.
    names = ["worker-segfault", "custom-operator-crash", "parameter-server-saves"]
    output = run(derail, "run", "--out", "report", *(library / f"{name}.yaml" for name in names), cwd=prefix)
    assert "0 failed, 0 inconclusive" in output
    assert "train_step" in (prefix / "report/report.html").read_text()
    assert "yes  programs" in run(derail, "doctor", cwd=prefix)
    run(derail, "ctl", "list", cwd=prefix)
    job = "import derail; derail.step(1); derail.barrier(); print('rank', derail.rank())"
    assert "rank 1" in run(derail, "launch", "-n", "2", "--", python, "-c", job, cwd=prefix, **env)


@pytest.fixture
def environment(home, wheel):
    prefix = home / "an environment"
    run("python3", "-m", "venv", prefix, cwd=home)
    run(prefix / "bin/python", "-m", "pip", "install", "--no-index", wheel, cwd=home)
    return prefix


def test_the_wheel_runs_the_main_job_with_its_own_libraries(environment, wheel):
    version = run(environment / "bin/derail", "--version", cwd=environment).split()[1]
    assert wheel.name == f"derail-{version}-py3-none-manylinux_2_28_x86_64.whl"
    check_installation(environment, environment / "bin/python")
    files = [*environment.glob("bin/derail*"), *environment.rglob("libderail_worker.so")]
    used = {Path(path) for path in re.findall(r"=> (/.+) \(", run("ldd", *files, cwd=environment))}
    foreign = {path.name.split(".")[0] for path in used if not path.is_relative_to(environment)}
    assert len(used) > 20
    assert foreign <= {"libc", "libdl", "libgcc_s", "libm", "libpthread", "libresolv", "librt", "libutil"}


def test_auditwheel_agrees_with_the_tag(home, wheel):
    words = " ".join(run(TOOLS / "auditwheel", "show", wheel, cwd=home, as_user={}).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_x86_64"', words)[1]) <= 28


def test_the_wheel_runs_on_glibc_2_28(home, environment):
    libraries = environment / "lib/derail"
    for file in OLD_GLIBC.glob("*.so*"):
        if file.is_file() and not (libraries / file.name).exists():
            shutil.copy(file, libraries, follow_symlinks=False)
    shutil.copy(OLD_GLIBC.parents[2] / "lib/libgcc_s.so.1", libraries)  # Debian's needs Debian's glibc.
    for program in environment.glob("bin/derail*"):
        loader = libraries / "ld-linux-x86-64.so.2"
        run(TOOLS / "patchelf", "--set-interpreter", loader, program, cwd=home, as_user={})
    check_installation(environment, environment / "bin/python")
    assert "libc-2.28.so" in (environment / "report/report.json").read_text()


@pytest.mark.parametrize("denied", ["namespaces", "container"])
def test_the_wheel_gives_verdicts_in_a_strict_container(home, environment, denied):
    derail = [home / "forbid", denied, "--", environment / "bin/derail"]
    assert re.search(r"no +mount namespaces", run(*derail, "doctor", cwd=home), re.IGNORECASE)
    scenario = environment / "share/derail/scenarios/worker-segfault.yaml"
    assert "PASS" in run(*derail, "run", "--out", "run", scenario, cwd=home)
    explored = run(*derail, "explore", "--", "python3", "train.py", cwd=home / "job", status=1, TMPDIR=home)
    assert "a save can tear" in explored


def test_the_action_fails_a_broken_job_and_writes_its_summary(home):
    """Its own steps, with the variables that a runner sets."""
    (wheel,) = [*(ROOT / "dist").glob("*.whl")] or (ROOT / "build/wheel").glob("*.whl")
    inputs = {"${{ inputs.wheel }}": wheel, "${{ inputs.args }}": "explore # it\n-- \\\npython3 'train.py'"}
    runner = {"GITHUB_ACTION_PATH": ROOT, "RUNNER_TEMP": home}
    runner |= {"GITHUB_OUTPUT": home / "outputs", "GITHUB_STEP_SUMMARY": home / "summary.md"}
    for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]:
        if "GITHUB_ACTION_PATH" in step.get("run", ""):
            given = {name: inputs[value] for name, value in step.get("env", {}).items()}
            status = int(step.get("id") == "run")
            run("bash", "-ec", step["run"], cwd=home / "job", status=status, as_user={}, **runner, **given)
    outputs = dict(line.split("=", 1) for line in (home / "outputs").read_text().splitlines())
    assert re.fullmatch(r"[0-9a-f]{64}", outputs["digest"])
    assert outputs["verdict"] == json.loads(Path(outputs["report"], "report.json").read_text())["verdict"]
    assert "a save can tear" in (home / "summary.md").read_text()


def test_the_deb_runs_the_main_job(home):
    deb = shutil.copy(*(ROOT / "dist").glob("*.deb"), home)
    run("dpkg-deb", "--extract", deb, home / "root", cwd=home)
    prefix = home / "root/usr"
    check_installation(prefix, "/usr/bin/python3", PYTHONPATH=str(prefix / "lib/python3/dist-packages"))
    assert "libgrpc" in run("dpkg-deb", "--field", deb, "Depends", cwd=home)
    assert (prefix / "include/derail/testing/testing.h").exists()
