"""The S3 endpoint beside MinIO, and a trial in a bucket beside one on the local disk."""

import json
import shutil
import tempfile
from pathlib import Path
from statistics import median

from measure import (
    DERAIL,
    JOBS,
    PEERS,
    PRIVATE,
    ROOT,
    compare,
    figure_in,
    in_turns,
    judge,
    reported,
    run,
    spread,
)

MINIO = [*PRIVATE, PEERS / "python", ROOT / "tests/support/minio.py", ROOT / ".deps/minio/bin/minio"]


def s3_endpoint():
    peaks = []

    def served(command):
        with tempfile.TemporaryDirectory() as folder:
            scenario = {"roles": {"client": {"command": command}}, "checkpoints": "s3://runs/demo"}
            Path(folder, "job.json").write_text(json.dumps(scenario))
            output = run(DERAIL, "run", "job.json", folder=folder)
        peaks.append(figure_in(output, "kilobytes"))
        return figure_in(output)

    for size, work in [("large", "an upload of 1 GiB"), ("small", "1,000 objects of 1 kB")]:
        command = [str(PEERS / "python"), str(JOBS / "s3_uploads.py"), size]
        contestants = {
            "derail": lambda command=command: served(command),
            "MinIO": lambda command=command: reported(*MINIO, *command),
        }
        compare(f"{work} through boto3", in_turns(3, contestants), "MinIO", at_least=1)
    judge("the endpoint's peak memory in MB", max(peaks) * 1024 / 1e6, at_most=100)


def bucket_trial():
    """Both runs import boto3 and make a client, so only the storage differs."""

    def seconds(place):
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(JOBS / "either_place.py", folder)
            flags = ["--out", "out", "--warm", "never", "-j", "1", "--checkpoints", place]
            run(DERAIL, "explore", *flags, "--", PEERS / "python", "either_place.py", place, folder=folder)
            report = json.loads(Path(folder, "out/report.json").read_text())
        return report["scenarios"][0]["exploration"]["median_trial_seconds"]

    times = in_turns(3, {"bucket": lambda: seconds("s3://runs/demo"), "disk": lambda: seconds("ckpt")})
    print(f"a trial in a bucket: {spread(times['bucket'])}, and on the local disk: {spread(times['disk'])}")
    judge("ratio", median(times["bucket"]) / median(times["disk"]), at_most=1.5)


ALL = (s3_endpoint, bucket_trial)
