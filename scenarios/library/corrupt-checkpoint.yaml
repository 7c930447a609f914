# A worker is killed, and before the restart one bit of the newest checkpoint flips. The job has to notice,
# say so, and fall back on the checkpoint before it, on both ranks.
roles:
  worker:
    count: 2
    command: [derail-trainer]
checkpoints: ckpt
restart: group
faults:
  - {do: kill, target: worker-0, when: {step: 19}}
  - {do: corrupt, how: flip, path: 'ckpt/backup/step-*/rank-1.safetensors', when: {point: restart}}
expect:
  output: ['skipping the damaged checkpoint of step 16']
  resumed_at: 8
  same_as_baseline: [model.safetensors]
