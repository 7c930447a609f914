# The job is interrupted, loses a peer, or has one freeze. Each time it must go on from its backup, end with the
# weights of an uninterrupted run, and remove the backup. A step is an epoch here.
matrix:
  fault:
    interrupted: {do: interrupt, target: all, when: &third-epoch {step: 3}}
    peer-killed: {do: kill, target: worker-1, when: *third-epoch}
    peer-frozen: {do: freeze, target: worker-1, when: *third-epoch}
roles:
  worker:
    count: 2
    command: [python, train.py]
conventions: tensorflow
network: private
env: {TF_CPP_MIN_LOG_LEVEL: 2}
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
hang_timeout: 8s
start_timeout: 2m
grace: 2s
faults: [$matrix.fault]
expect:
  same_as_baseline: [model.h5]
  resumed_at_least: 2
  files: {absent: ['ckpt/*/*']}
