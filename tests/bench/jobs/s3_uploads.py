"""python s3_uploads.py large|small prints how long boto3 takes, and the peak memory of derail-s3."""

import sys
import time
from pathlib import Path

import boto3

s3 = boto3.client("s3")
s3.create_bucket(Bucket="runs")
with open("large", "wb") as file:
    file.truncate(1 << 30)
start = time.perf_counter()
if sys.argv[1] == "large":
    s3.upload_file("large", "runs", "demo/large")
else:
    for number in range(1000):
        s3.put_object(Bucket="runs", Key=f"demo/{number}", Body=bytes(1000))
print("seconds", time.perf_counter() - start)
for status in Path("/proc").glob("[0-9]*/status"):
    try:
        fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    except OSError:
        continue
    if fields["Name"].strip() == "derail-s3" and "VmHWM" in fields:
        print("kilobytes", fields["VmHWM"].split()[0])
