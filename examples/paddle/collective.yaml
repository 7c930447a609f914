# Paddle's own launcher starts the ranks. One of them crashes, the launcher gives up, and derail starts it again.
roles:
  launcher:
    command: [python, -m, paddle.distributed.launch, --nproc_per_node, 2, --host, 127.0.0.1, collective.py]
network: private
checkpoints: ckpt
restart: group
faults:
  - {do: segfault, target: rank-1, when: {file: {op: rename, path: ckpt, nth: 2, by: rank-0, at: after}}}
expect:
  crashes: [{signal: SIGSEGV, stack: [main]}]
  same_as_baseline: [final.npz]
  resumed_at_least: 1
