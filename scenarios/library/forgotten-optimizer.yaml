# A trainer that leaves Adam's moments out of its backup. It restarts, finishes and exits with 0, and only the
# comparison shows that it is wrong. Remove `findings` to see the scenario fail.
roles:
  worker:
    count: 2
    command: [derail-trainer, --bug, forget-optimizer]
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-1, when: {step: 11}}
expect:
  same_as_baseline: [model.safetensors]
  findings: [diverged]
