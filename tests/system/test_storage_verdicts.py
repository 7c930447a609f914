"""What a sync, a name or an object covers on each kind of storage, in jobs with one habit each."""

import json
from pathlib import Path

import pytest

BUCKET = ["--checkpoints", "s3://runs/demo"]

START = """
import ctypes, glob, json, os, socket, sys, time
RANK = int(os.environ.get("RANK", 0))
if os.environ.get("WORLD_SIZE") == "2":
    address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
    peer = socket.create_server(address).accept()[0] if RANK == 0 else None
    while peer is None:
        try: peer = socket.create_connection(address)
        except OSError: time.sleep(0.002)
def least(value=0):
    peer.sendall(b"%8d" % value)
    return min(value, int(peer.recv(8, socket.MSG_WAITALL)))
def sync(path):
    os.fsync(os.open(path, os.O_RDONLY))
def write(name, value):
    with open(name, "w") as file: json.dump(value, file)
def steps(last):
    global step, weight
    while step < last:
        step, weight = step + 1, weight * 1.1 + RANK
        print("step", step, flush=True)
        if step % 2 == 0: yield
step, weight = 0, 0.5
"""

CLIENT = """
import http.client, re
def send(method, key, body=None, headers={}):
    connection = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL"][7:])
    connection.request(method, "/runs/" + key, body, headers)
    reply = connection.getresponse()
    if reply.status not in (200, 204, 404): raise OSError(reply.status)
    return reply if reply.status != 404 else None
def put(key, value, **metadata):
    send("PUT", "demo/" + key, json.dumps(value), {f"x-amz-meta-{k}": str(v) for k, v in metadata.items()})
def get(key):
    return (reply := send("GET", "demo/" + key)) and json.load(reply)
def keys():
    return re.findall("<Key>demo/(.*?)<", send("GET", "?list-type=2").read().decode())
"""


@pytest.fixture
def judge(explore):
    def judge(status, text, *flags):
        Path("train.py").write_text(START + CLIENT * ("s3:" in " ".join(flags)) + text)
        return [one for one in explore(status, "-S train.py", *flags).findings if one["kind"] != "litter"]

    return judge


@pytest.fixture
def run(call):
    def run(status, text, count=2, **keys):
        Path("train.py").write_text(START + text + '\nwrite(f"final-{RANK}", weight)\n')
        scenario = {
            "roles": {"worker": {"count": count, "command": "python3 -S train.py"}},
            "checkpoints": "ckpt",
            "restart": "group",
            "progress": r"step (?P<step>\d+)",
            "expect": {"same_as_baseline": [f"final-{rank}" for rank in range(count)]},
        }
        Path("case.yaml").write_text(json.dumps(scenario | keys))
        return " ".join(call(status, "run", "case.yaml").split())

    return run


IN_ITS_FOLDER = """
if os.path.exists("last"): step, weight = json.load(open("last"))
for _ in steps(6):
    write("last.tmp", [step, weight])
    BEFORE
    os.replace("last.tmp", "last")
    AFTER
write("final", weight)
"""


@pytest.mark.parametrize(("status", "after"), [(0, 'sync(".")'), (1, "pass")])
def test_a_save_in_the_jobs_own_folder_ends_with_the_sync_of_that(judge, status, after):
    job = IN_ITS_FOLDER.replace("BEFORE", 'sync("last.tmp")').replace("AFTER", after)
    assert [one["kind"] for one in judge(status, job, "--faults", "power-loss")] == ["lost-progress"] * status


def test_a_closed_file_that_is_moved_onto_nfs_is_stored(run):
    job = IN_ITS_FOLDER.replace("BEFORE", "").replace("AFTER", "")
    fault = {
        "do": "power-loss",
        "lose": "data",
        "when": {"file": {"op": "create", "path": "last.tmp", "nth": 3}},
    }
    assert "resumed from step 4" in run(0, job, 1, storage="nfs", checkpoints="last", faults=fault)


def test_a_file_beside_a_bucket_mount_is_on_a_local_disk(run):
    job = """
os.makedirs("ckpt", exist_ok=True)
for _ in [] if os.path.exists("result") else steps(6): write("ckpt/last", step)
if not os.path.exists("result"): write("draft", weight), os.replace("draft", "result")
weight = json.load(open("result"))
"""
    fault = {
        "do": "power-loss",
        "lose": "data",
        "when": {"file": {"op": "rename", "path": "result", "at": "after"}},
    }
    assert "JSONDecodeError" in run(1, job, 1, storage="gcsfuse", faults=fault)


SHARDS = """
os.makedirs("ckpt", exist_ok=True)
step = least(max((int(name[-1]) for name in glob.glob(f"PREFIX-{RANK}-?")), default=0))
if step: weight = json.load(open(f"PREFIX-{RANK}-{step}"))
for _ in steps(6):
    name = f"PREFIX-{RANK}-{step}"
    write(name + ".tmp", weight), least()
    SYNC
    least(), os.replace(name + ".tmp", name), sync(os.path.dirname(name) or "."), least()
"""


def before_the_third_save(lose):
    return {"do": "power-loss", "lose": lose, "when": {"file": {"op": "create", "path": "*-0-6.tmp"}}}


def test_a_sync_of_the_shared_folder_covers_a_nodes_own_names_in_it(run):
    job = SHARDS.replace("PREFIX", "save").replace("SYNC", 'sync(name + ".tmp")')
    output = run(0, job, storage="node-local", checkpoints="save-*", faults=before_the_third_save("names"))
    assert "resumed from step 4" in output


@pytest.mark.parametrize(("status", "ranks"), [(0, 2), (1, 1)])
def test_syncfs_reaches_only_the_callers_node(run, status, ranks):
    call = f'if RANK < {ranks}: ctypes.CDLL(None).syncfs(os.open("ckpt", os.O_RDONLY))'
    job = SHARDS.replace("PREFIX", "ckpt/save").replace("SYNC", call)
    output = run(status, job, storage="node-local", faults=before_the_third_save("data"))
    assert ("JSONDecodeError" in output) == bool(status)


def test_shards_with_one_name_on_all_nodes_are_not_compared_with_each_other(run):
    job = """
os.makedirs("ckpt", exist_ok=True)
for _ in steps(2):
    own_disk = least(int(os.environ["LOCAL_RANK"]) * -1) == 0
    for turn in (0, 1):
        if RANK == turn ^ own_disk: write("ckpt/shard", weight), os.utime("ckpt/shard", (turn + 2e9,) * 2)
        least()
"""
    output = run(3, job, storage="node-local", expect={"same_as_baseline": "ckpt/shard"})
    assert "the nodes have different files under that name" in output


@pytest.mark.parametrize(("status", "kind"), [(0, "nfs"), (1, "gcsfuse")])
def test_only_on_nfs_does_a_nodes_own_write_refresh_the_folder(run, status, kind):
    job = """
os.makedirs("ckpt", exist_ok=True)
assert not os.path.exists("ckpt/index")
least()
if RANK == 0: write("ckpt/index", 1)
least(), write(f"ckpt/shard-{RANK}", 1), least()
assert os.path.exists("ckpt/index"), "it is missing"
"""
    assert ("it is missing" in run(status, job, storage={"kind": kind, "cache": "1h"})) == bool(status)


@pytest.mark.parametrize(
    ("keep", "use"),
    [
        ('put("best", dict(weight=weight))', ""),
        (
            'put("best", 0, weight=weight)',
            'write("final", dict(weight=float(send("HEAD", "demo/best").headers["x-amz-meta-weight"])))',
        ),
    ],
    ids=["as the result", "by its metadata"],
)
def test_a_stale_object_that_is_never_fetched_keeps_a_trial_from_rejoining(judge, keep, use):
    job = f"""
if last := get("last"): step, weight = last["step"], last["weight"]
for _ in steps(16):
    put("last", dict(step=step, weight=weight))
    if step <= 8: {keep}
{use}
"""
    assert "diverged" in [one["kind"] for one in judge(1, job, *BUCKET, "-j1")]


def test_objects_in_flight_are_told_apart_by_their_folders(judge):
    job = """
from concurrent.futures import ThreadPoolExecutor
names = lambda step: [f"{step}/{part}/state" for part in "abc"]
step = max([one for one in range(9) if {*names(one)[::2]} <= {*keys()}], default=0)
if step: weight = get(names(step)[1]) or 0.0
for _ in steps(6):
    with ThreadPoolExecutor(3) as pool: list(pool.map(put, names(step), [weight] * 3))
write("final", weight)
"""
    assert "with b/state held back" in json.dumps(judge(1, job, *BUCKET))


def test_the_upload_of_the_result_gets_an_error_too(judge):
    job = """
step, weight = get("ckpt/last") or (step, weight)
for _ in steps(7): put("ckpt/last", [step, weight])
try: put("model", weight)
except OSError: pass
"""
    finding = judge(1, job, "--checkpoints", "s3://runs/demo/ckpt", "--faults", "io-error")[0]
    assert (finding["kind"], "model is missing" in finding["message"]) == ("swallowed-error", True)


def test_a_resume_that_fetches_only_a_pointer_has_not_shown_that_the_uploads_will_do(judge):
    job = """
if name := get("latest"): step, weight = json.load(open(name)) if os.path.exists(name) else get(name)
for _ in steps(6):
    write(name := f"save-{step}", [step, weight]), put(name, [step, weight]), put("latest", name)
write("final", weight)
"""
    assert "not the object of the same size" in judge(3, job, *BUCKET)[0]["message"]


def test_a_marker_may_have_the_key_of_its_saves_prefix(judge):
    job = """
if not os.path.exists("settings"): write("draft", {"rate": 1.1}), os.replace("draft", "settings")
put("all/settings", json.load(open("settings")))
if markers := [key for key in keys() if "/" not in key]: step, weight = get(max(markers) + "/state")
for _ in steps(7): put(f"save-{step}/state", [step, weight]), put(f"save-{step}", 1)
write("final", weight)
"""
    assert judge(0, job, *BUCKET) == []
