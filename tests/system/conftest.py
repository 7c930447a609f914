import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DERAIL_BUILD", ROOT / "build"))


@pytest.fixture(autouse=True)
def programs(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{BUILD}/bin:{BUILD}/tests/bin:/usr/bin:/bin")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def call():
    """Runs derail, checks its exit status, and returns what it has printed."""

    def run(status, *arguments):
        done = subprocess.run(
            ["derail", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


@pytest.fixture
def explore(call):
    """Explores a Python script, and returns what derail has printed and reported."""

    def explore(status, command, *flags):
        output = call(status, "explore", "--out", "out", *flags, "--", "python3", *command.split())
        scenario = json.loads(Path("out/report.json").read_text())["scenarios"][0]
        return SimpleNamespace(output=output, scenario=scenario, findings=scenario["findings"])

    return explore
