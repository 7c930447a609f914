# Two servers and two trainers. Their updates have no fixed order, so the job is judged by its loss.
matrix:
  fault:
    none: []
    server-killed: [{do: kill, target: server-1, when: {file: {op: rename, nth: 2, by: trainer-0, at: after}}}]
roles:
  server: {count: 2, service: true, command: [python, fleet.py]}
  trainer: {count: 2, command: [python, fleet.py]}
conventions: paddle
network: private
env: {CPU_NUM: 1}
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
hang_timeout: 30s
start_timeout: 2m
grace: 2s
faults: $matrix.fault
expect:
  values: [{name: loss, below: 0.3}]   # from 1.3
