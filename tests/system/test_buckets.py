"""Jobs that save to S3, each with a planted bug or without."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

BUCKET = ["--checkpoints", "s3://runs/demo"]
AT_THE_SECOND_MARKER = {"file": {"op": "write", "path": "s3://runs/demo/*/done", "nth": 2}}

COPIER = """
import json, os, pathlib, urllib.request
copy, draft = pathlib.Path("copy"), pathlib.Path("draft")
step, weight = json.loads(copy.read_text()) if copy.exists() else (0, 0.5)
while step < 12:
    step, weight = step + 1, weight * 1.1
    print("step", step, flush=True)
    if step % 3 == 0:
        draft.write_text(json.dumps([step, weight]))
        draft.replace(copy)
        url = f"{os.environ['AWS_ENDPOINT_URL']}/runs/demo/save-{step}"
        urllib.request.urlopen(urllib.request.Request(url, b"wrong", method="PUT"))
"""

FORKER = """
import http.client, os
connection = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL"][7:])
def parent(): connection.request("GET", "/runs?list-type=2"); connection.getresponse().read()
def child(): connection.request("GET", "/runs?list-type=2"); connection.getresponse().read()
parent()
os.wait() if os.fork() else (child(), os._exit(0))
parent()
"""


@pytest.fixture(autouse=True)
def job(programs, root):
    shutil.copy(root / "tests/victims/uploader.py", ".")


def write_scenario(command, **keys):
    usual = {"roles": {"worker": {"command": command}}, "checkpoints": "s3://runs/demo"}
    Path("case.yaml").write_text(json.dumps(usual | keys))
    return "case.yaml"


@pytest.mark.parametrize("words", ["", "threads", "multipart aborts"])
def test_a_correct_job_passes_every_fault_with_no_warning(explore, words):
    assert explore(0, f"uploader.py {words}", *BUCKET, "--faults", "all").findings == []


@pytest.mark.parametrize(
    ("words", "faults", "kind", "text"),
    [
        (
            "marker-first",
            "kill",
            "resume-failed",
            r"PutObject of s3://runs/demo/step-\d+/done.* uploader.py:\d+",
        ),
        (
            "all-at-once",
            "kill",
            "resume-failed",
            r"PutObject of .*/done.*(in reverse|held back).* uploader.py:\d+",
        ),
        ("swallows", "io-error", "swallowed-error", "access-denied"),
        ("multipart trusts-200", "io-error", "swallowed-error", "error-in-200"),
        ("one-page", "io-error", "lost-progress", "only the first page"),
        ("doubts-listings", "io-error", "lost-progress", "taken for a missing checkpoint"),
        ("doubts-reads", "io-error", "lost-progress", "taken for a missing checkpoint"),
    ],
)
def test_a_planted_bug_is_found_and_replays(explore, call, words, faults, kind, text):
    result = explore(1, f"uploader.py {words}", *BUCKET, "--faults", faults)
    finding = next(one for one in result.findings if one["kind"] == kind)
    assert re.search(text, finding["message"]), result.output
    assert kind in call(1, "run", f"out/{finding['replay']}")


def test_each_set_of_three_requests_in_flight_is_a_crash_point(explore):
    runs = explore(1, "uploader.py all-at-once", *BUCKET).scenario["exploration"]["runs"]
    orders = [[Path(call["path"]).name for call in run["saves"][0]["calls"]] for run in runs]
    landed = {frozenset(order[:count]) for order in orders for count in (1, 2, 3)}
    assert len(landed) == 7


def test_no_kill_splits_a_batch_of_deletes(call):
    job = Path("uploader.py")
    job.write_text(job.read_text().replace("done = max(", "done = min("))
    second_key = {"file": {"op": "remove", "nth": 2}}
    keys = {"restart": "group", "faults": {"do": "kill", "when": second_key}}
    assert "resumed from step 8" in call(
        0, "run", write_scenario("python3 uploader.py batch", progress=r"step (?P<step>\d+)", **keys)
    )


def test_each_request_is_journalled_with_its_rank_and_line(call):
    keys = {"restart": "group", "faults": {"do": "kill", "when": AT_THE_SECOND_MARKER}}
    call(0, "run", "--out", "out", write_scenario("python3 uploader.py threads multipart", **keys))
    events = [json.loads(line) for line in Path("out/case/history.jsonl").read_text().splitlines()]
    requests = [event for event in events if event.get("request")]
    assert {"ListObjectsV2", "PutObject", "UploadPart", "GetObject", "DeleteObject"} <= {
        event["request"] for event in requests
    }
    lines = Path("uploader.py").read_text().splitlines()
    for event in requests:
        assert event["caller"] == "worker-0"
        assert "connection." in lines[int(event["source"].removeprefix("send at uploader.py:")) - 1]


def test_a_request_on_an_inherited_connection_is_the_forks(call):
    Path("forker.py").write_text(FORKER)
    call(0, "run", "--out", "out", write_scenario("python3 forker.py"))
    events = [json.loads(line) for line in Path("out/case/history.jsonl").read_text().splitlines()]
    callers = [event["source"].split()[0] for event in events if event.get("request")]
    assert callers == ["parent", "child", "parent"]


def test_a_resume_may_take_an_older_save_when_the_newest_cannot_be_read(call):
    job = Path("uploader.py")
    fallback = """
if done and done.startswith("step-08"):
    try:
        send("GET", "/demo/" + done)
    except RefusedError:
        done = "step-04/done"
"""
    text = job.read_text().replace("if key < name]", "if False]")
    job.write_text(text.replace("if done:\n", fallback + "if done:\n"))
    kill = {"do": "kill", "when": {"file": {"op": "write", "path": "s3://runs/demo/step-12/*"}}}
    refusal = {"do": "s3-error", "error": "slow-down", "path": "*/step-08/*", "for": "1h"}
    keys = {
        "restart": "group",
        "progress": r"step (?P<step>\d+)",
        "expect": {"same_as_baseline": "final.json"},
    }
    reads = refusal | {"calls": ["read"], "when": {"after": 0, "attempt": 1}}
    assert "resumed from step 4" in call(
        0, "run", write_scenario("python3 uploader.py", faults=[kill, reads], **keys)
    )
    job.write_text(text.replace("if done:\n", 'if done:\n    done = "step-04/done"\n'))
    assert "lost-progress" in call(1, "run", write_scenario("python3 uploader.py", faults=[kill], **keys))


def test_a_local_copy_that_hides_the_bucket_is_inconclusive(explore):
    Path("copier.py").write_text(COPIER)
    assert (
        "a resume read nothing from the bucket"
        in explore(3, "copier.py", *BUCKET, "--compare", "copy").findings[0]["message"]
    )


def test_a_job_that_never_resumes_is_not_suspected_of_a_local_copy(explore):
    job = Path("uploader.py")
    job.write_text(job.read_text().replace("if done:\n", "if False:\n"))
    assert [one["kind"] for one in explore(1, "uploader.py", *BUCKET).findings] == ["lost-progress"]


@pytest.mark.parametrize(("order", "status"), [("12 9", 0), ("9", 1), ("9 12 15", 1)])
def test_saves_that_are_written_side_by_side_may_end_in_any_order(call, order, status):
    command = "for step in $ORDER; do echo $step >save-$step; touch -d @$((time += 1)) save-$step; done"
    keys = {"env": {"ORDER": order}, "baseline": {"env": {"ORDER": "9 12"}}, "checkpoints": "save-*"}
    call(status, "run", write_scenario(command, expect={"same_as_baseline": "{newest:save-*}"}, **keys))


def test_an_abandoned_upload_is_litter(explore):
    (finding,) = explore(0, "uploader.py multipart", *BUCKET).findings
    assert finding["kind"] == "litter"
    assert "multipart upload of s3://runs/demo/step-" in finding["message"]


@pytest.mark.parametrize(
    ("words", "flags", "text"),
    [
        ("", [], "--checkpoints s3://runs/PREFIX"),
        ("", ["--checkpoints", "s3://other"], "s3://runs, a bucket that derail does not serve"),
        ("own-endpoint", BUCKET, "its client ignores AWS_ENDPOINT_URL"),
        ("tags", BUCKET, "`GET ?tagging`"),
    ],
)
def test_what_derail_cannot_serve_is_inconclusive(explore, words, flags, text):
    assert text in " ".join(one["message"] for one in explore(3, f"uploader.py {words}", *flags).findings)


def test_an_output_in_the_bucket_is_compared(call):
    keys = {
        "restart": "group",
        "faults": {"do": "kill", "when": AT_THE_SECOND_MARKER},
        "expect": {"same_as_baseline": "s3://runs/result.json"},
    }
    assert "resumed" in call(0, "run", write_scenario("python3 uploader.py result-in-bucket", **keys))
    job = Path("uploader.py")
    job.write_text(job.read_text().replace("while step < 16:", "momentum = 0\nwhile step < 16:"))
    assert "s3://runs/result.json" in call(1, "run", "case.yaml")


def test_setup_fills_the_bucket_and_a_resume_gets_the_newest_object(call):
    request = "r.Request(sys.argv[1], b'x', method='PUT')"
    put = f'python3 -c "import sys, urllib.request as r; r.urlopen({request})"'
    get = 'python3 -c "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())"'
    worker = {
        "command": f"{get} $AWS_ENDPOINT_URL/runs/input && python3 uploader.py",
        "resume_with": "{newest:s3://runs/demo/*/done}",
    }
    Path("uploader.py").write_text(Path("uploader.py").read_text() + "print(sys.argv)\n")
    keys = {"restart": "group", "faults": {"do": "kill", "when": AT_THE_SECOND_MARKER}}
    setup = [{"name": "fill", "command": f"{put} $AWS_ENDPOINT_URL/runs/input"}]
    output = call(0, "run", write_scenario("", roles={"worker": worker}, setup=setup, **keys))
    assert "b'x'" in output
    assert "'s3://runs/demo/step-04/done']" in output


def test_the_job_has_neither_the_users_keys_nor_their_network(call, monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE", "FSSPEC_S3_KEY"):
        monkeypatch.setenv(name, "dummy-of-the-user")
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe = f"import socket; print('connect', socket.socket().connect_ex({server.getsockname()}))"
        command = f'env; python3 -c "{probe}"; python3 uploader.py'
        output = call(0, "run", write_scenario(command))
        assert "connect 111" in output
        assert "dummy-of-the-user" not in output
        assert "connect 0" in call(0, "run", write_scenario(command, network="host"))


def test_a_process_outside_the_job_is_not_served():
    command = "echo port ${AWS_ENDPOINT_URL##*:}; exec tail -f /dev/null"
    with subprocess.Popen(
        ["derail", "run", write_scenario(command, network="host")], stdout=subprocess.PIPE
    ) as run:
        port = next(int(line.split()[-1]) for line in run.stdout if b" port " in line)
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET /runs?list-type=2 HTTP/1.1\r\nHost: x\r\n\r\n")
            reply = client.recv(100)
        run.terminate()
    assert reply == b""


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"checkpoints": "gs://runs/demo"}, "it serves s3:// only"),
        ({"checkpoints": "s3://"}, "names no bucket"),
        ({"checkpoints": "s3://runs/../.."}, "has a '..' in its prefix"),
        ({"network": "separate"}, "does not go with network faults"),
        ({"storage": "lustre"}, "node-local"),
        ({"faults": {"do": "swap-nodes", "when": {"step": 1}}}, "point: restart"),
    ],
)
def test_bad_input_is_refused(call, keys, text):
    output = call(2, "run", write_scenario("true", **keys))
    assert "case.yaml:1" in output
    assert text in output


def test_chaos_draws_failing_requests(call):
    flags = ["--runs", "10", "--seed", "1", "--faults", "s3-error,kill"]
    assert "s3-error" in call(0, "chaos", *flags, write_scenario("python3 uploader.py"))


# It polls for its upload, which gives up and tries again for as long as it takes.
IMPATIENT = """
import os, threading, time, urllib.request
def upload():
    url = os.environ["AWS_ENDPOINT_URL"] + "/runs/demo/save"
    while True:
        try: return urllib.request.urlopen(urllib.request.Request(url, b"weights", method="PUT"), timeout=0.5)
        except OSError: pass
(thread := threading.Thread(target=upload)).start()
while thread.is_alive(): time.sleep(0.01)
"""


def test_a_hold_ends_although_the_client_keeps_sending_its_request_again(call):
    hold = {"do": "hold", "when": {"after": 0}, "patience": "2s"}
    call(0, "run", write_scenario(["python3", "-c", IMPATIENT], faults=hold, timeout="60s"))
