# A callback throws on both workers as epoch 2 of 0..3 begins, and they exit. The backup and the model file
# are there. The second attempt trains epochs 2 and 3 only, and then removes the backup but not the model.
roles:
  worker:
    count: 2
    command: [derail-trainer]
checkpoints: ckpt
restart: group
faults:
  - {do: interrupt, target: worker, when: {epoch: 2}}
expect:
  files_after_fault: {present: ['ckpt/backup/step-*', model.safetensors]}
  output:
    present:
      - {attempt: 1, pattern: '^epoch 2 begins'}
      - {attempt: 1, pattern: '^epoch 3 begins'}
    absent:
      - {attempt: 1, pattern: '^epoch [01] '}
  resumed_at: 16
  same_as_baseline: [model.safetensors]
  files: {present: [model.safetensors], absent: [ckpt/backup]}
