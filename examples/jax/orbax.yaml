# A process dies as Orbax is about to publish its second save.
roles:
  worker:
    count: 2
    command: [python, train.py]
conventions: jax
network: private
checkpoints: ckpt
progress: 'step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
grace: 1s   # JAX takes SIGTERM as a notice, and carries on.
faults:
  - {do: kill, target: worker-0, when: {file: {op: rename, path: ckpt/8, by: all}}}
expect:
  same_as_baseline: [final.npy]
  ranks_agree: [loss]
  resumed_at: 4
