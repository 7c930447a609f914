"""Saves to s3://runs/demo with plain HTTP, which starts faster than a real client. Arguments plant bugs."""

import contextlib
import http.client
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor

WORDS = set(sys.argv[1:])


class RefusedError(Exception):
    pass


def send(method, target, body=None, headers=None):
    for tries_left in reversed(range(3)):
        address = "127.0.0.1:9" if "own-endpoint" in WORDS else os.environ["AWS_ENDPOINT_URL"][7:]
        connection = http.client.HTTPConnection(address)
        try:
            connection.request(method, "/runs" + target, body, headers or {})
            reply = connection.getresponse()
            status, text = reply.status, reply.read().decode()
        except ConnectionError:
            status, text = 500, ""
        if status == 200 and "<Error>" in text and "trusts-200" not in WORDS:
            status = 500
        if status < 300:
            return text
        if status < 500 or not tries_left:
            raise RefusedError(status)


def keys():
    found, token = [], ""
    while True:
        page = send("GET", f"?list-type=2&prefix=demo/{token}")
        found += re.findall("<Key>demo/(.*?)</Key>", page)
        more = re.search("<NextContinuationToken>(.*?)<", page)
        if not more or "one-page" in WORDS:
            return found
        token = "&continuation-token=" + more[1].replace("+", "%2B")


def put(key, value):
    target, body = f"/demo/{key}", json.dumps(value)
    if "multipart" not in WORDS or key.endswith("done"):
        return send("PUT", target, body)
    upload = re.search("<UploadId>(.*?)<", send("POST", target + "?uploads"))[1]
    send("PUT", f"{target}?uploadId={upload}&partNumber=1", body)
    etag = re.search("<ETag>(.*?)</ETag>", send("GET", f"{target}?uploadId={upload}"))[1]
    parts = f"<Parts><Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part></Parts>"
    return send("POST", f"{target}?uploadId={upload}", parts)


def save():
    name = f"step-{step:02}"
    objects = [(f"{name}/a-weight", weight), (f"{name}/b-momentum", momentum), (f"{name}/done", step)]
    if "marker-first" in WORDS:
        objects.reverse()
    together = 3 if "all-at-once" in WORDS else 2 if "threads" in WORDS else 0
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda one: put(*one), objects[:together]))
    for key, value in objects[together:]:
        try:
            put(key, value)
        except RefusedError:
            if "swallows" not in WORDS:
                raise
    old = [key for key in keys() if key < name]
    if "batch" in WORDS and old:
        listed = "".join(f"<Object><Key>demo/{key}</Key></Object>" for key in old)
        send("POST", "?delete", f"<Delete>{listed}</Delete>")
    for key in [] if "batch" in WORDS else reversed(old):
        send("DELETE", f"/demo/{key}")


if "tags" in WORDS:
    try:
        send("GET", "?tagging")
    except RefusedError as error:
        print("tagging gives", error)
if "aborts" in WORDS:
    for key, upload in re.findall("<Key>(.*?)</Key><UploadId>(.*?)<", send("GET", "?uploads")):
        send("DELETE", f"/{key}?uploadId={upload}")
step, weight, momentum = 0, 0.0, 0.0
try:
    done = max((key for key in keys() if key.endswith("/done")), default=None)
except RefusedError:
    if "doubts-listings" not in WORDS:
        raise
    done = None
if done:
    folder = "/demo/" + done.removesuffix("done")
    with contextlib.suppress(*[RefusedError] * ("doubts-reads" in WORDS)):
        step, weight, momentum = (
            json.loads(send("GET", folder + key)) for key in ("done", "a-weight", "b-momentum")
        )
while step < 16:
    momentum = 0.9 * momentum + weight - 1
    weight -= 0.05 * momentum
    step += 1
    print(f"step {step} loss {weight!r}", flush=True)
    if step % 4 == 0 and step < 16:
        save()
if "result-in-bucket" in WORDS:
    send("PUT", "/result.json", json.dumps(weight))
else:
    with open("final.json", "w") as file:
        json.dump(weight, file)
