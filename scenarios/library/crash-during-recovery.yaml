# After a first crash, another worker aborts right as it has restored the backup. In the third attempt the
# chief is killed in the middle of writing a shard. None of that may harm the backup.
roles:
  worker:
    count: 2
    command: [derail-trainer]
checkpoints: ckpt
restart: group
faults:
  - {do: segfault, target: worker-1, when: {step: 10}}
  - {do: abort, target: worker-0, when: {point: resumed, attempt: 1}}
  - {do: kill, target: worker-0, when: {point: save-writing, attempt: 2}}
expect:
  crashes:
    - {task: worker-1, attempt: 0, signal: SIGSEGV}
    - {task: worker-0, attempt: 1, signal: SIGABRT, stack: [CheckpointStore::restore]}
  resumed_at: 8
  same_as_baseline: [model.safetensors]
  files: {absent: [ckpt/backup]}
