"""Real S3 clients and real trainers on storage that is no local disk."""

import json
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
def test_a_real_client_resumes_from_the_bucket_and_each_request_has_its_line(crash, client):
    result = crash(client)
    result.assert_passed()
    (history,) = result.folder.glob("*/history.jsonl")
    events = [json.loads(line) for line in history.read_text().splitlines()]
    sources = {event["source"].partition(":")[0] for event in events if event.get("request")}
    assert {source.partition(" at ")[2] for source in sources} == {"s3_job.py"}
    assert sources & {"save at s3_job.py", "write at s3_job.py"}


def test_a_distributed_checkpoint_hangs_on_node_local_disks(derail, use):
    use("torch")
    source = JOBS.parents[2] / "examples/pytorch"
    result = derail.explore(
        ["python", "dcp.py"], source, tasks=2, storage="node-local", network="private", start_timeout="25s"
    )
    print(result.output)
    result.assert_found("resume-failed")
    assert result.report["scenarios"][0]["exploration"]["faults"]["kill"]["untried"] == 0


def test_a_prefix_without_its_metadata_cannot_be_resumed_from(crash):
    assert "resume-failed" in crash("DcpFsspec", "unchecked").errors


@pytest.fixture
def lightning(derail, use):
    def lightning(fault, folder="s3://runs/demo", resume_with=(), **keys):
        use("torch-extras")
        worker = {"command": ["python", LIGHTNING.name, "--folder", folder], "resume_with": resume_with}
        scenario = {
            "source": str(LIGHTNING.parent),
            "roles": {"worker": worker},
            "network": "private",
            "checkpoints": folder,
            "restart": "group",
            "faults": fault,
        }
        result = derail.run(scenario | keys)
        print(result.output)
        return result

    return lightning


def test_lightning_resumes_from_a_bucket_if_it_is_given_the_url(lightning):
    last = "s3://runs/demo/last.ckpt"
    kill = {"do": "kill", "when": {"file": {"op": "write", "path": last, "nth": 2, "at": "after"}}}
    lightning(
        kill, resume_with=["--resume", last], expect={"same_state": last, "resumed_at": 8}
    ).assert_passed()


def test_lightning_swallows_a_denied_upload(lightning):
    denial = {"do": "s3-error", "error": "access-denied", "for": "1h", "when": {"after": 0}}
    lightning(denial).assert_found("swallowed-error")


def test_lightning_cannot_save_to_mountpoint_without_its_flags(lightning):
    result = lightning(
        [],
        "checkpoints",
        storage="mountpoint-s3",
        restart="none",
        expect={"same_state": "checkpoints/last.ckpt"},
    )
    assert result.verdict == "fail"
    assert "On mountpoint-s3 storage" in result.findings[0].message
