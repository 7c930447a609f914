# The collective job without its launcher: each rank is a task, and derail sets Paddle's variables.
roles:
  worker:
    count: 2
    command: [python, collective.py]
conventions: paddle
network: private
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-1, when: {file: {op: rename, path: ckpt, nth: 2, by: worker-0, at: after}}}
expect:
  same_as_baseline: [final.npz]
  resumed_at_least: 1
