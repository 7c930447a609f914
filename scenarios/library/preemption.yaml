# The scheduler sends SIGTERM to one worker only. All workers have to agree on a step, save it and leave
# before the SIGKILL comes, so that no step is lost. A preempted job is started again without `restart`.
roles:
  worker:
    count: 2
    command: [derail-trainer]
checkpoints: ckpt
faults:
  - {do: preempt, target: worker-1, when: {step: 13}, grace: 30s}
expect:
  peers_exit_within: 30s
  exit_codes: {worker: [143, 0]}   # by attempt
  resumed_at: 13
  max_lost_steps: 0
  same_as_baseline: [model.safetensors]
