# The chief segfaults while a worker sleeps. The chief's end ends the job: the sleeper is stopped, and that
# is not held against it.
roles:
  chief:
    command: [derail-trainer]
  worker:
    command: [sleep, 3600]
grace: 200ms
faults:
  - {do: segfault, target: chief, when: {point: restore-begin}}
expect:
  outcome: failed
  crashes: [{task: chief-0, signal: SIGSEGV, stack: [CheckpointStore::restore, main]}]
