roles:
  worker: {count: 2, command: [derail-trainer]}
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-1, when: {step: 11}}
expect:
  same_as_baseline: [model.safetensors]
