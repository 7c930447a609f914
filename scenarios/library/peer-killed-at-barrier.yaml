# One of three workers is killed on its way to the all-reduce at which the others wait. They must not hang:
# each gets an error that names the dead one, and exits by itself. Then the job is restarted.
roles:
  worker:
    count: 3
    command: [derail-trainer]
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-2, when: {point: before-all-reduce, nth: 12}}
expect:
  peers_exit_within: 30s
  output:
    - {task: worker-0, pattern: 'worker-2 died of SIGKILL'}
    - {task: worker-1, pattern: 'worker-2 died of SIGKILL'}
  resumed_at: 8
  same_as_baseline: [model.safetensors]
