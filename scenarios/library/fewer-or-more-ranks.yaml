# A job of three ranks loses one, and comes back with another number of them.
matrix:
  ranks: [1, 2, 5]
roles:
  worker:
    count: 3
    resume_count: $matrix.ranks
    command: [derail-trainer, --dropout, 0, --optimizer, sgd]
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-2, when: {step: 19}}
expect:
  resumed_at: 16
  same_as_baseline: [model.safetensors]
  tolerance: 1e-3
