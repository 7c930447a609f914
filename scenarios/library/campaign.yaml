# The reference trainer for `derail chaos`. A campaign draws its own faults, and damages a checkpoint only
# because this file does.
roles:
  worker:
    count: 2
    command: [derail-trainer, --mixed-precision, --save-every, 4]
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-0, when: {step: 14}}
  - {do: corrupt, how: flip, when: {point: restart}}
expect:
  same_as_baseline: [model.safetensors]
  files: {absent: [ckpt/backup]}
  ranks_agree: true
