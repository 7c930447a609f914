"""python either_place.py PLACE saves 1 MB four times, to a folder or to s3://runs/demo."""

import json
import sys
from pathlib import Path

import boto3

s3, file = boto3.client("s3"), Path(sys.argv[1], "state")
is_in_a_bucket = sys.argv[1].startswith("s3://")


def save(text):
    if is_in_a_bucket:
        return s3.put_object(Bucket="runs", Key="demo/state", Body=text)
    file.parent.mkdir(exist_ok=True)
    file.with_suffix(".tmp").write_text(text)
    return file.with_suffix(".tmp").replace(file)


def load():
    return (
        s3.get_object(Bucket="runs", Key="demo/state")["Body"].read() if is_in_a_bucket else file.read_text()
    )


try:
    step, weight = json.loads(load())
except (FileNotFoundError, s3.exceptions.NoSuchKey):
    step, weight = 0, 0.5
while step < 20:
    step, weight = step + 1, weight * 1.01
    print("step", step, "loss", weight)
    if step % 4 == 0 and step < 20:
        save(json.dumps([step, weight]).ljust(1_000_000))
Path("final.json").write_text(json.dumps(weight))
