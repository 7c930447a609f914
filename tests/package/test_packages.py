"""What `./dev package` has made, installed away from the checkout. tests/package/clean-root goes further."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(*command, cwd, **env):
    done = subprocess.run(
        command,
        cwd=cwd,
        env={"PATH": "/usr/bin:/bin", "TMPDIR": os.environ.get("TMPDIR", "/tmp"), **env},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def made(pattern):
    (package,) = (ROOT / "dist").glob(pattern)
    return package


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
def environment(tmp_path):
    prefix = tmp_path / "an environment"
    run(sys.executable, "-m", "venv", prefix, cwd=tmp_path)
    run(prefix / "bin/python", "-m", "pip", "install", "--no-index", made("*.whl"), cwd=tmp_path)
    return prefix


def test_the_wheel_runs_the_main_job_with_its_own_libraries(environment):
    assert re.fullmatch(r"derail-[\d.]+-py3-none-manylinux_\w+\.whl", made("*.whl").name)
    check_installation(environment, environment / "bin/python")
    files = [*environment.glob("bin/derail*"), *environment.rglob("libderail_worker.so")]
    used = {Path(path) for path in re.findall(r"=> (/.+) \(", run("ldd", *files, cwd=environment))}
    foreign = {path.name.split(".")[0] for path in used if not path.is_relative_to(environment)}
    assert len(used) > 20
    assert foreign <= {"libc", "libm", "libresolv", "libgcc_s", "libstdc++"}


def test_the_deb_runs_the_main_job(tmp_path):
    run("dpkg-deb", "--extract", made("*.deb"), tmp_path, cwd=tmp_path)
    prefix = tmp_path / "usr"
    check_installation(prefix, "/usr/bin/python3", PYTHONPATH=str(prefix / "lib/python3/dist-packages"))
    assert "libgrpc" in run("dpkg-deb", "--field", made("*.deb"), "Depends", cwd=tmp_path)
    assert (prefix / "include/derail/testing/testing.h").exists()
