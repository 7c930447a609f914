"""Real S3 clients and real trainers on storage that is no local disk."""

import shutil
from pathlib import Path

import pytest

JOBS = Path(__file__).resolve().parent / "jobs"
LIGHTNING = JOBS.parents[2] / "examples/stock/lightning_trainer.py"
CLIENTS = ["Boto3", "S3fs", "Pyarrow", "DcpFsspec", "DcpConnector"]


@pytest.fixture
def crash(derail, use):
    def crash(client, *arguments):
        use("torch-extras")
        before_the_marker = {"file": {"path": "s3://runs/demo/step-08/[d.]*", "by": "all"}}
        result = derail.run(
            {
                "source": str(JOBS),
                "roles": {
                    "worker": {
                        "count": 2 if client.startswith("Dcp") else 1,
                        "command": ["python", "s3_job.py", client, *arguments],
                    }
                },
                "checkpoints": "s3://runs/demo",
                "progress": r"step (?P<step>\d+) norm (?P<norm>\S+)",
                "restart": "group",
                "max_restarts": 1,
                "faults": [{"do": "kill", "target": "all", "when": before_the_marker}],
                "expect": {"same_state": ["final.pt"], "resumed_at": 4},
            }
        )
        print(result.output)
        return result

    return crash


@pytest.mark.parametrize("client", CLIENTS)
def test_a_real_client_resumes_from_the_bucket(crash, client):
    crash(client).assert_passed()


def test_a_prefix_without_its_metadata_cannot_be_resumed_from(crash):
    assert "resume-failed" in crash("DcpFsspec", "unchecked").errors


def test_lightning_passes_with_its_folder_in_a_bucket(derail, use, tmp_path):
    use("torch-extras")
    shutil.copy(LIGHTNING, tmp_path)
    command = ["python", LIGHTNING.name, "--folder", "s3://runs/demo"]
    result = derail.explore(command, tmp_path, checkpoints="s3://runs/demo")
    print(result.output)
    result.assert_passed()
