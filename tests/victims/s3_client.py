"""python s3_client.py SEED COUNT sends random requests through boto3, and prints the gist of each answer."""

import json
import random
import sys

import boto3
from botocore.exceptions import ClientError

draw = random.Random(int(sys.argv[1]))
s3 = boto3.client("s3")
# MinIO hides the keys below one that is an object too, so no key here is a prefix of another.
KEYS = [f"{folder}{name}" for folder in ("", "a/", "a/b/", "a-b/", "c d/") for name in ("x", "y+z", "ü%20&<")]
KEPT = {"Body", "ETag", "ContentLength", "ContentRange", "ContentType", "Metadata", "Key", "Size", "Prefix"}
KEPT |= {"Contents", "CommonPrefixes", "Deleted", "Errors", "CopyObjectResult", "Parts", "PartNumber"}
KEPT |= {"KeyCount", "IsTruncated"}
etags = ['"0123456789abcdef0123456789abcdef"']


def essence(value):
    if isinstance(value, list):
        return [essence(item) for item in value]
    if not isinstance(value, dict):
        return value.read().hex()[:4000] if hasattr(value, "read") else value
    return {key: item if key == "Metadata" else essence(item) for key, item in value.items() if key in KEPT}


def ask(operation, also=(), **arguments):
    try:
        answer = getattr(s3, operation)(Bucket="runs", **arguments)
        shown = essence(answer) | {key: answer.get(key) for key in also}
        shown["status"] = answer["ResponseMetadata"]["HTTPStatusCode"]
    except ClientError as error:
        answer, shown = (
            {},
            [error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"]["Code"]],
        )
    etags.extend([answer["ETag"]] if "ETag" in answer else [])
    asked = {key: value for key, value in arguments.items() if key not in ("Body", "UploadId")}
    print("answer", json.dumps([operation, asked, shown], sort_keys=True))
    return answer


def one_of(*choices):
    return draw.choice([{}, *choices])


def put(key):
    algorithm = draw.choice(["CRC32", "SHA1", "SHA256"])
    extra = one_of({"IfNoneMatch": "*"}, {"Metadata": {"step": "7"}, "ContentType": "text/plain"})
    body = draw.randbytes(draw.choice([0, 1, 100, 70000]))
    ask("put_object", ["Checksum" + algorithm], Key=key, Body=body, ChecksumAlgorithm=algorithm, **extra)


def put_if_unchanged(key):
    if current := ask("head_object", Key=key):
        ask("put_object", Key=key, Body=b"new", IfMatch=draw.choice([current["ETag"], etags[0]]))


def get(key):
    ranges = [{"Range": f"bytes={text}"} for text in ("0-0", "10-19", "50-", "-5", "90-100000", "80000-")]
    etag = draw.choice(etags[-3:])
    if ask("head_object", Key=key).get("ContentLength") != 0:
        ask("get_object", Key=key, **one_of(*ranges, {"IfMatch": etag}, {"IfNoneMatch": etag}))


def copy(key):
    source = draw.choice([other for other in KEYS if other != key])
    extra = one_of({"MetadataDirective": "REPLACE", "Metadata": {"a": "b"}}, {"CopySourceIfMatch": etags[-1]})
    if "-" not in ask("head_object", Key=source).get("ETag", ""):
        ask("copy_object", Key=key, CopySource={"Bucket": "runs", "Key": source}, **extra)


def delete(key):
    ask("delete_object", Key=key)


def delete_several(_):
    ask("delete_objects", Delete={"Objects": [{"Key": key} for key in draw.sample(KEYS, 2)]})


def listing(key):
    arguments = {"Prefix": key[: draw.randrange(4)], "MaxKeys": draw.choice([1, 3, 1000])}
    arguments |= one_of({"Delimiter": "/"})
    if draw.random() < 0.3:
        ask("list_objects", **arguments | {"MaxKeys": 1000})
    # A server is free to choose where a page ends, and MinIO may add an empty one.
    pages = essence(list(s3.get_paginator("list_objects_v2").paginate(Bucket="runs", **arguments)))
    entries = {
        name: sum((page.get(name, []) for page in pages), []) for name in ("Contents", "CommonPrefixes")
    }
    assert all(page["KeyCount"] <= arguments["MaxKeys"] for page in pages)
    print("answer", json.dumps(["list_objects_v2", arguments, entries], sort_keys=True))


def upload(key):
    target = {"Key": key, "UploadId": ask("create_multipart_upload", Key=key)["UploadId"]}
    parts = []
    for number, size in enumerate(draw.choice([[10], [5 << 20, 10], [10, 10]]), 1):
        etag = ask("upload_part", PartNumber=number, Body=draw.randbytes(size), **target)["ETag"]
        parts.append({"PartNumber": number, "ETag": etag})
    ask("list_parts", **target)
    chosen = draw.choice([parts, parts, parts[::-1], [{"PartNumber": 1, "ETag": etags[0]}]])
    if not ask("complete_multipart_upload", MultipartUpload={"Parts": chosen}, **target):
        ask("abort_multipart_upload", **target)
    ask("list_parts", **target)


s3.create_bucket(Bucket="runs")
actions = [put, put, put, put_if_unchanged, get, get, copy, delete, delete_several, listing, upload]
for _ in range(int(sys.argv[2])):
    draw.choice(actions)(draw.choice(KEYS))
