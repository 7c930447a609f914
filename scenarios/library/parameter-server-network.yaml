# The network fails between the trainers and a server. Every call has a deadline of 2 s, so a short partition
# and a delay must go unnoticed. After a long partition or a reset the trainers must give up in time, and the
# job must come back exactly. One without deadlines hangs, and is reported so.
matrix:
  case:
    short-partition:
      faults: [{do: partition, target: ps-0, for: 300ms, when: {step: 25}}]
      restart: none
    delay:
      faults: [{do: delay, target: ps, by: 10ms, jitter: 5ms, for: 500ms, when: {step: 25}}]
      restart: none
    long-partition:
      faults: &cut [{do: partition, target: ps-0, when: {step: 25}}]
      deadline: 5s
      restart: group
    one-way:
      faults: [{do: partition, target: trainer-1, peers: ps, direction: in, when: {step: 25}}]
      deadline: 5s
      restart: group
    reset:
      faults: [{do: reset, target: ps-1, for: 1s, when: {step: 25}}]
      restart: group
    no-deadline: {faults: *cut, flags: [--bug, no-deadline], watchdog: 3s, hang: {task: trainer}, restart: group}
setup: [derail-ps generate]
roles:
  ps:
    count: 2
    service: true
    command: [derail-ps, serve, --mode, sync]
  trainer:
    count: 2
    command: [derail-ps, train, --mode, sync, --deadline, 2000, --export, out, $matrix.case.flags]
checkpoints: ckpt
restart: $matrix.case.restart
hang_timeout: $matrix.case.watchdog
start_timeout: 1m
faults: $matrix.case.faults
expect:
  peers_exit_within: $matrix.case.deadline
  hang: $matrix.case.hang
  same_as_baseline: [out/whole]
