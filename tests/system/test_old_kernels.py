"""Verdicts without the system calls that came after Linux 4.18, which RHEL 8 has."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

import pytest


def explore(status, *arguments):
    command = ["forbid", "new-calls", "--", "derail", "explore", "--out", "out", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == status, done.stdout
    return json.loads(Path("out/report.json").read_text())["scenarios"][0]


def test_a_torn_save_is_found(root):
    shutil.copy(root / "examples/plain/train.py", ".")
    assert explore(1, "--", "python3", "train.py")["findings"][0]["diagnosis"] == "a save can tear"


@pytest.mark.parametrize(("words", "status"), [([], 0), (["marker-first"], 1)])
def test_a_bucket_is_served(root, words, status):
    shutil.copy(root / "tests/victims/uploader.py", ".")
    explore(status, "--checkpoints", "s3://runs/demo", "--", "python3", "uploader.py", *words)


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_server_outside_the_job_is_named_and_its_own_is_not(root, host):
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as server:
        port = server.getsockname()[1]
        Path("train.py").write_text(
            "import socket\n"
            f"socket.create_connection(({host!r}, {port})).close()\n"
            f"own = socket.socket(socket.getaddrinfo({host!r}, 0)[0][0])\n"
            f"own.bind(({host!r}, 0)), own.listen()\n"
            "socket.create_connection(own.getsockname()[:2])\n"
            + (root / "examples/plain/train.py").read_text()
        )
        said = " ".join(one["message"] for one in explore(1, "--", "python3", "train.py")["findings"])
    assert f"the job connects to {host} port {port}. " in said
