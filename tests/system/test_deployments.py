"""`derail init` on batch scripts and manifests, and the verdicts under their policies."""

import json
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

TRAPS = """#!/bin/bash
#SBATCH --job-name=demo --time=01:00:00   # A comment.
#SBATCH --signal=B:USR1@2
module load cuda
trap 'kill -USR1 $!; wait; {}' USR1
python3 mortal.py graceful &
wait $!
"""

STEPS = """#!/bin/bash
#SBATCH -N 2
#SBATCH --ntasks-per-node 2
#SBATCH --array=3-7
#SBATCH --export=ALL,COLOUR=red
srun -u --cpu-bind none sh -c 'exec > task.$SLURM_PROCID
  echo $SLURM_PROCID $SLURM_NODEID $SLURM_LOCALID $SLURM_NTASKS'
cat task.* | tr '\\n' ,
echo $COLOUR $SLURM_ARRAY_TASK_ID $(scontrol show hostnames $SLURM_JOB_NODELIST)
#SBATCH --signal=USR2
python3 mortal.py
"""

JOB = """apiVersion: v1
kind: Service
metadata: {{name: peers}}
---
apiVersion: batch/v1
kind: Job
metadata: {{name: train}}
spec:
  backoffLimit: {limit}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 2
      containers:
        - name: main
          image: trainer:1
          command: {command}
          env:
            - {{name: SECRET, valueFrom: {{secretKeyRef: {{name: keys, key: one}}}}}}
"""

# Each pod prints what it was given, and the first trains.
POD = {
    "name": "pytorch",
    "command": ["sh", "/app/pod.sh"],
    "args": ["$(FOLDER)/a", "$(INDEX)", "$$(FOLDER)", "tcp://HOST:1", "train-1.yaml", "train-master-0.log"],
    "env": [
        {"name": "FOLDER", "value": "/mnt/saves"},
        {
            "name": "INDEX",
            "valueFrom": {
                "fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            },
        },
    ],
    "volumeMounts": [{"name": "saves", "mountPath": "/mnt/saves"}],
}
TEMPLATE = {"spec": {"subdomain": "peers", "containers": [POD]}}
INDEXED = {"parallelism": 2, "completions": 2, "completionMode": "Indexed", "template": TEMPLATE}
SPECS = {
    "Job": ("train-0.peers.default.svc.cluster.local", INDEXED, "1 tcp://127.0.0.1:1 ///"),
    "JobSet": (
        "train-ranks-0-0.train",
        {"replicatedJobs": [{"name": "ranks", "template": {"spec": INDEXED}}]},
        "1 tcp://127.0.0.1:1 ///",
    ),
    "PyTorchJob": (
        "train-master-0",
        {
            "nprocPerNode": "3",
            "pytorchReplicaSpecs": {"Master": {"template": TEMPLATE}, "Worker": {"template": TEMPLATE}},
        },
        "0 tcp://127.0.0.1:1 1/2/1/3",
    ),
    "TrainJob": (
        "train-node-0-0.train",
        {"runtimeRef": {"name": "torch-distributed"}, "trainer": POD | {"numNodes": 2, "numProcPerNode": 3}},
        "1 tcp://127.0.0.1:1 /2/1/3",
    ),
}


@pytest.fixture(autouse=True)
def job(programs):
    shutil.copy(ROOT / "tests/victims/mortal.py", ".")


@pytest.fixture
def init(call):
    def init(name, text, status=0):
        Path(name).write_text(text)
        Path("derail.yaml").unlink(missing_ok=True)
        return call(status, "init", name)

    return init


def test_exit_code_zero_without_a_requeue_fails_under_slurm(init, call):
    output = init("job.sbatch", TRAPS.format("exit 0"))
    assert "SIGUSR1 to the batch shell alone, 2" in output
    assert "module (line 4), --time (line 2)" in output
    for command in "run", "explore":
        assert "without `scontrol requeue`" in call(1, command, "derail.yaml")
    init("job.sbatch", TRAPS.format("scontrol requeue $SLURM_JOB_ID; exit 0"))
    assert "asks to be requeued" in call(0, "run", "derail.yaml")
    call(0, "explore", "derail.yaml")
    init(
        "job.sbatch",
        TRAPS.format("scontrol requeue $SLURM_JOB_ID; exit 0").replace("--time", "--no-requeue -t"),
    )
    assert "presently disabled" in call(1, "run", "derail.yaml")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("$0", 0),
        ("copy.sbatch", 0),
        ("--dependency=afternotok:$SLURM_JOB_ID $0", 1),
        ("missing/job.sbatch", 1),
        ("eval/job.sbatch", 3),
        ("$0 --evaluate", 3),
    ],
)
def test_only_the_same_script_is_sure_to_go_on(init, call, arguments, status):
    Path("eval").mkdir()
    Path("eval/job.sbatch").write_text("#!/bin/sh\n")
    Path("copy.sbatch").symlink_to("job.sbatch")
    init("job.sbatch", TRAPS.format(f"sbatch {arguments}; exit 0"))
    assert ("early-success" in call(status, "run", "derail.yaml")) == (status != 0)


def test_only_a_requeue_counts_as_a_restart(init, call):
    for again, count in ("scontrol requeue $SLURM_JOB_ID", "2"), ("sbatch $0", ""):
        script = TRAPS.format(f"{again}; exit 0").replace("module load cuda", 'echo "[$SLURM_RESTART_COUNT]"')
        init("job.sbatch", script)
        call(0, "run", "--out", "out", "derail.yaml")
        assert f"[{count}]" in next(Path("out").glob("*/logs/worker-0.attempt-2.log")).read_text()


def test_a_script_that_submits_itself_again_has_a_new_number(init, call):
    for again, status in ("scontrol requeue $SLURM_JOB_ID", 0), ("sbatch $0", 1):
        script = TRAPS.format(f"{again}; exit 0").replace("module load cuda", "mkdir -p $SLURM_JOB_ID; cd $_")
        init("job.sbatch", script.replace("mortal.py", "../mortal.py").replace("bash", "bash -l"))
        call(status, "run", "derail.yaml")


@pytest.mark.parametrize(
    ("limit", "rule", "status"),
    [
        (0, {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}}, 0),
        (0, {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}, 0),
        (3, {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}, 1),
        (3, {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}, 1),
    ],
)
def test_a_pod_failure_policy(init, call, limit, rule, status):
    policy = f"{limit}\n  podFailurePolicy: {json.dumps({'rules': [rule]})}"
    init("job.yaml", JOB.format(limit=policy, command="[python3, mortal.py, graceful]"))
    assert ("does not start it again" in call(status, "run", "derail.yaml")) == (status == 1)


@pytest.mark.parametrize(
    ("folder", "volume", "status"),
    [
        ("/saves/run", "persistentVolumeClaim", 0),
        ("/saves/run", "emptyDir", 1),
        ("/app/run", "persistentVolumeClaim", 1),
        ("/saves/$HOSTNAME", "persistentVolumeClaim", 1),
    ],
)
def test_checkpoints_have_to_outlast_the_pod(init, call, folder, volume, status):
    script = f"mkdir -p {folder}; cp mortal.py {folder}; cd {folder}; exec python3 mortal.py graceful"
    container = {
        "command": ["sh", "-c", script],
        "workingDir": "/app",
        "volumeMounts": [{"name": "saves", "mountPath": "/saves"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "saves", volume: {}}]}
    init("job.json", json.dumps({"kind": "Job", "spec": {"template": {"spec": pod}}}))
    call(status, "explore", "derail.yaml")


@pytest.mark.parametrize(
    ("script", "working_folder", "mount", "status"),
    [
        ("ls /data; exec python3 mortal.py graceful", "/app", "/data", 1),
        ("ls /ckpt; exec python3 mortal.py graceful", "/app", "/ckpt", 1),
        ("ls /data/job.json; exec python3 mortal.py graceful", "/app", "/data", 1),
        ("ls /data; exec python3 mortal.py graceful", None, "/data", 3),
        ("exec python3 /code/mortal.py graceful", "/app", "/code", 3),
        ("exec python3 mortal.py graceful", "/app", "/app/ckpt", 0),
        ("exec python3 mortal.py graceful", "/home/me/app", "/home/me", 0),
        ("cd /code && exec python3 mortal.py graceful", None, "/code", 0),
    ],
)
def test_a_relative_path_lasts_only_on_a_volume(init, call, script, working_folder, mount, status):
    container = {"command": ["sh", "-ec", script], "volumeMounts": [{"name": "one", "mountPath": mount}]}
    container |= {"workingDir": working_folder} if working_folder else {}
    pod = {"containers": [container], "volumes": [{"name": "one", "persistentVolumeClaim": {}}]}
    init("job.json", json.dumps({"kind": "Job", "spec": {"template": {"spec": pod}}}))
    assert ("outlasts a pod" in call(status, "run", "derail.yaml")) == (status != 0)


def test_a_batch_script_keeps_its_own_flags(call):
    Path("job.sh").write_text('#!/bin/sh\n#SBATCH -N 1\necho "given $*"; exec python3 mortal.py graceful\n')
    assert "given --lr 0.1" in call(0, "init", "job.sh", "--lr", "0.1")


def test_srun_passes_the_warning_on_and_a_script_without_it_is_told_so(init, call):
    script = "#!/bin/sh\n#SBATCH --signal=USR1@20\n{} python3 mortal.py graceful {}\n"
    init("job.sh", script.format("srun", "zero"))
    assert "early-success" in call(1, "run", "derail.yaml")
    init("job.sh", script.format("srun", "zero requeues"))
    call(0, "run", "derail.yaml")
    init("job.sh", script.format("", ""))
    assert "the signal does not reach it" in call(0, "run", "derail.yaml")


def test_the_tasks_and_variables_of_a_batch_script(init):
    output = init("job.sbatch", STEPS)
    assert "0 0 0 4,1 0 1 4,2 1 0 4,3 1 1 4,red 3 127.0.0.1 127.0.0.1" in output
    assert "4 tasks on 2 nodes" in output
    assert "a directive after the first command (line 10)" in output


def test_the_policy_of_a_kubernetes_job(init, call):
    def manifest(command, limit=3):
        return JOB.format(limit=limit, command=json.dumps(command))

    output = init("job.yaml", manifest(["python3", "mortal.py", "graceful"]))
    assert "image (line 16), the value of SECRET (line 19)" in output
    assert "the Service (line 1)" in output
    call(0, "run", "derail.yaml")
    init("job.yaml", manifest(["python3", "mortal.py", "graceful", "zero"]))
    assert "so Kubernetes takes it for finished" in call(1, "run", "derail.yaml")
    init("job.yaml", manifest(["python3", "mortal.py", "graceful"], limit=0))
    assert "does not start it again" in call(1, "run", "derail.yaml")
    init("job.yaml", manifest(["sh", "-c", "python3 mortal.py graceful; echo done"]))
    assert "the signal does not reach it" in call(0, "run", "derail.yaml")
    init("job.yaml", manifest(["python3", "mortal.py"], limit=0))
    assert "takes no notice of SIGTERM" in call(1, "run", "derail.yaml")


@pytest.mark.parametrize("kind", SPECS)
def test_each_pod_gets_its_command_and_variables(init, kind):
    host, spec, wanted = SPECS[kind]
    Path("pod.sh").write_text(
        'echo "pod $1 $3 $2 $4 $RANK/$PET_NNODES/$PET_NODE_RANK/$PET_NPROC_PER_NODE $5 $6"\n'
        '[ "$DERAIL_RANK" = 1 ] || RANK=0 exec python3 mortal.py'
    )
    manifest = json.dumps({"kind": kind, "metadata": {"name": "train"}, "spec": spec}, indent=1)
    assert f"pod ./volumes/mnt/saves/a $(FOLDER) {wanted} train-1.yaml train-master-0.log\n" in init(
        "job.json", manifest.replace("HOST", host)
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.sbatch", "#SBATCH -N 2\ntrue\n", "a.sbatch:1: a batch script has to begin with #!"),
        ("a.sbatch", "#!/bin/sh\n\n#SBATCH --nodes=two\ntrue\n", "a.sbatch:3: --nodes needs a whole number"),
        ("a.sbatch", "#!/bin/sh\n#SBATCH --signal=USR9@5\ntrue\n", "a.sbatch:2: --signal needs"),
        ("a.sbatch", "#!/bin/sh\n#SBATCH -J 'open\ntrue\n", "a.sbatch:2: "),
        ("a.sbatch", "#!/bin/sh\n#SBATCH -N 512\ntrue\n", "a.sbatch:2: 512 tasks are too many"),
        ("a.yaml", "kind: Job\nspec: [\n", "a.yaml:3: "),
        ("a.yaml", "apiVersion: apps/v1\nkind: Deployment\n", "a.yaml:2: kind: expected a Job"),
        ("a.yaml", "roles: {}\n", "a.yaml:1: this is no Kubernetes manifest"),
        ("a.yaml", JOB.format(limit="many", command="[sh]"), "a.yaml:9: backoffLimit: "),
        (
            "a.yaml",
            JOB.format(limit=1, command="[]"),
            "a.yaml:14: containers: the container has no `command`",
        ),
        ("a.yaml", JOB.format(limit=1, command="[no-such-program]"), "a.yaml:17: command: "),
    ],
)
def test_a_bad_file_is_refused_with_its_line(init, name, text, message):
    assert message in init(name, text, status=2)
    assert not Path("derail.yaml").exists()
