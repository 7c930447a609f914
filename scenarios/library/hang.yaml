# A worker stays alive and never returns from step 11. Nobody dies, so only the watchdog can notice. It takes
# every task's stack and names the worker that the other waits for, and the job is restarted.
roles:
  worker:
    count: 2
    command: [derail-trainer]
checkpoints: ckpt
restart: group
hang_timeout: 3s
faults:
  - {do: hang, target: worker-1, when: {step: 11}}
expect:
  hang: {task: worker-1, culprit: true, stack: [Worker::step, train_step]}
  resumed_at: 8
  same_as_baseline: [model.safetensors]
