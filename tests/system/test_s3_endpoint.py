"""The S3 endpoint through boto3, beside MinIO."""

import json
import os
import sys
from pathlib import Path

import pytest

PRELUDE = """
import boto3, io, os, pytest
from botocore.exceptions import ClientError
s3 = boto3.client("s3")
"""


@pytest.fixture
def serve(call):
    def serve(*command):
        scenario = {"roles": {"client": {"command": [sys.executable, *map(str, command)]}}}
        Path("case.yaml").write_text(json.dumps(scenario | {"checkpoints": "s3://runs"}))
        return call(0, "run", "case.yaml")

    return serve


def answers_in(output):
    return [json.loads(line.split("answer ", 1)[1]) for line in output.splitlines() if "answer [" in line]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_it_answers_as_minio_does(serve, call, root, seed):
    minio = root / ".deps/minio/bin/minio"
    if not minio.exists():
        assert "CI" not in os.environ
        pytest.skip("./dev test has not installed MinIO, which takes micromamba")
    client = [str(root / "tests/victims/s3_client.py"), str(seed), "150"]
    beside = [sys.executable, root / "tests/support/minio.py", minio, sys.executable, *client]
    theirs = answers_in(call(0, "launch", "--network", "private", "--", *beside))
    ours = answers_in(serve(*client))
    assert len(ours) > 200
    for own, other in zip(ours, theirs, strict=True):
        assert own == other


def test_keys_are_data(serve):
    outside = Path.cwd() / "escaped"
    script = f"""
keys = ["a", "a/b", "a/", "a//b", "/a", "..", "../../../../../../../..{outside}", "./x", "%2E", "a%f"]
keys += ["b/c", "b"]
keys += ["k" * 1024, "/" * 1024, "%" * 1024, "é" * 500, "line\\nbreak", "%info/x", "k" * 240 + "/k"]
def stored():
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket="runs", PaginationConfig={{"PageSize": 3}})
    return [entry["Key"] for page in pages for entry in page.get("Contents", [])]
for key in keys:
    s3.put_object(Bucket="runs", Key=key, Body=key.encode())
while keys:
    assert stored() == sorted(keys, key=str.encode), stored()
    for key in keys:
        assert s3.get_object(Bucket="runs", Key=key)["Body"].read() == key.encode()
    s3.delete_object(Bucket="runs", Key=keys.pop(0))
assert stored() == []
with pytest.raises(ClientError, match="KeyTooLong"):
    s3.put_object(Bucket="runs", Key="k" * 1025)
"""
    serve("-c", PRELUDE + script)
    assert not outside.exists()


def test_checksums_are_verified(serve):
    # Each CRC's check value, which is that of these nine digits.
    script = """
import base64
for name, value in {"CRC32": "cbf43926", "CRC32C": "e3069283", "CRC64NVME": "ae8b14860a799888"}.items():
    checksum = {"Checksum" + name: base64.b64encode(bytes.fromhex(value)).decode()}
    s3.put_object(Bucket="runs", Key="k", Body=b"123456789", **checksum)
    assert s3.head_object(Bucket="runs", Key="k", ChecksumMode="ENABLED").items() >= checksum.items()
    with pytest.raises(ClientError, match="BadDigest"):
        once.put_object(Bucket="runs", Key="k", Body=b"123456780", **checksum)
"""
    once = 'once = boto3.client("s3", config=boto3.session.Config(retries={"total_max_attempts": 1}))\n'
    serve("-c", PRELUDE + once + script)


def test_large_objects_go_up_are_copied_and_come_down_in_parts(serve):
    script = """
data, back = os.urandom(20 << 20), io.BytesIO()
s3.upload_fileobj(io.BytesIO(data), "runs", "first")
s3.copy({"Bucket": "runs", "Key": "first"}, "runs", "second")
s3.download_fileobj("runs", "second", back)
assert back.getvalue() == data == s3.get_object(Bucket="runs", Key="first")["Body"].read()
assert s3.head_object(Bucket="runs", Key="second")["ETag"].endswith('-3"')
"""
    serve("-c", PRELUDE + script)
