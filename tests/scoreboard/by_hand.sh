#!/usr/bin/env bash
# What a trainer's by-hand.sh is made of. $JOB is its command, and nothing here uses derail.
set -euo pipefail
ip link set lo up
export PYTHONDONTWRITEBYTECODE=1
cp -a . ../untouched.$$
log=$PWD/../by-hand.log
trap 'rm -rf ../untouched.$$' EXIT

give_up() {
  echo "by hand: $*; see $log" >&2
  exit 1
}

afresh() {
  find . -mindepth 1 -delete
  cp -a ../untouched.$$/. .
}

run() { $JOB >"$log" 2>&1; }

# MinIO on this namespace's loopback, with the bucket `runs`.
serve_bucket() {
  export AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy-key AWS_ENDPOINT_URL=http://127.0.0.1:9000
  rm -rf ../minio
  mkdir -p ../minio/runs
  MINIO_ROOT_USER=dummy MINIO_ROOT_PASSWORD=dummy-key MINIO_UPDATE=off MINIO_BROWSER=off \
    "$MINIO" server --address 127.0.0.1:9000 --certs-dir ../minio/.certs ../minio >"$log.minio" 2>&1 &
  grep -qm1 '^API:' < <(tail -f --pid $! "$log.minio") || give_up "MinIO did not start"
}

# kill_at CALLS FILE [NTH]: a new run is killed as it makes one of the system calls on the file, or on any if that is ''.
kill_at() {
  afresh
  # shellcheck disable=SC2086
  { ! strace -f -o /dev/null ${2:+-P "$2" -P "$PWD/$2"} -e "trace=$1" -e "inject=$1:signal=KILL:when=${3:-1}" $JOB; } \
    >"$log" 2>&1 || give_up "the job never made $1 on $2"
}

# A new run, to its end.
list_syncs() {
  afresh
  # shellcheck disable=SC2086
  strace -f --seccomp-bpf -y -o "$log.syncs" -e trace=fsync,fdatasync,sync,syncfs $JOB >"$log" 2>&1
}

# lose_data_of FILE [PATTERN]: what a power loss may do, if the job syncs nothing, or nothing that matches.
lose_data_of() {
  [[ -s $1 ]] || give_up "there is no $1"
  ! grep -E " sync\(|syncfs|${2:-sync}" "$log.syncs" >&2 || give_up "$1 may have been synced"
  : >"$1"
}

# A power loss may then undo every name in it, and the job has nothing to resume from.
folder_is_never_synced() {
  [[ -d $1 ]] || give_up "there is no $1"
  ! grep -E " sync\(|syncfs|<$PWD/$1>" "$log.syncs" >&2 || give_up "$1 is synced"
  echo "power-loss lost-progress"
}

# resume_fails FAULT TEXT
resume_fails() {
  ! run || give_up "the resume succeeded"
  grep -q "$2" "$log" || give_up "the resume did not fail with $2"
  echo "$1 resume-failed"
}

# resume_differs FAULT CODE: the Python code prints the weights. Two runs without a fault have to agree.
resume_differs() {
  local resumed clean
  run || give_up "the resume failed"
  resumed=$(python -c "$2")
  afresh
  run
  clean=$(python -c "$2")
  afresh
  run
  [[ $(python -c "$2") == "$clean" ]] || give_up "clean runs differ"
  [[ $resumed != "$clean" ]] || give_up "the resume was exact"
  echo "$1 diverged"
}
