# The same interruption, but no process ends: both workers catch it, meet at the barrier, build a fresh model
# and train again. Resuming at step 16 means that they see epochs 2 and 3 only.
roles:
  worker:
    count: 2
    command: [derail-trainer, --survive-interruption]
checkpoints: ckpt
faults:
  - {do: interrupt, target: worker, when: {epoch: 2}}
expect:
  files_after_fault: {present: ['ckpt/backup/step-*', model.safetensors]}
  output:
    - {task: worker-0, pattern: 'meeting the others'}
    - {task: worker-1, pattern: 'meeting the others'}
  resumed_at: 16
  same_as_baseline: [model.safetensors]
  files: {present: [model.safetensors], absent: [ckpt/backup]}
