# Gloo sits out a short partition. In a long one it would wait for half an hour, so the watchdog reports a
# hang, and the job has to come back from its checkpoint.
matrix:
  partition:
    short: {for: 1s, restart: none}
    long: {restart: group, watchdog: 10s, hang: {task: worker}}
roles:
  worker:
    count: 2
    command: [python, train.py]
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: $matrix.partition.restart
hang_timeout: $matrix.partition.watchdog
start_timeout: 2m
faults:
  - {do: partition, target: worker-1, for: $matrix.partition.for, when: {step: 20}}
expect:
  hang: $matrix.partition.hang
  same_as_baseline: [final.pt]
