# Every key of format 1. This has to stay readable: add a sample rather than change it.
format: 1
name: every key
description: It is read, not run.
source: .
roles:
  chief: {command: [sh, -c, 'true'], chief: true}
  worker:
    count: 2
    command: echo "a b"
    resume_command: [echo, --resume]
    env: {A: 1}
  server: {command: [sleep, 1], service: true}
env: {B: text, EMPTY: }
conventions: [torch]
seed: 7
network: host
checkpoints: [ckpt, more]
progress: 'epoch (?P<epoch>\d+) step (?P<step>\d+) loss (?P<loss>\S+)'
restart: group
max_restarts: 20
relaunch: true
timeout: none
hang_timeout: 5s
start_timeout: 1m
grace: 250ms
faults:
  - {do: segfault, target: worker-1, when: {step: 7}}
  - {do: abort, target: worker, when: {epoch: 1, attempt: 1}}
  - {do: stack-overflow, target: all, when: {point: saved, nth: 2}}
  - {do: kill, target: chief, when: {output: 'ready', delay: 10ms}, times: 2}
  - {do: exit, code: 3, target: all, when: {after: 2s}, times: always}
  - {do: signal, signal: SIGUSR1, target: all, when: {step: 1}}
  - {do: out-of-memory, headroom: 64MiB, grace: 1s, target: all, when: {step: 1}}
  - {do: preempt, grace: 30s, target: all, when: {step: 1}}
  - {do: interrupt, target: all, when: {step: 1}}
  - {do: hang, target: all, when: {step: 1}}
  - {do: freeze, for: 1s, target: all, when: {step: 1}}
  - {do: slow, by: 50ms, for: 1s, target: all, when: {step: 1}}
  - {do: corrupt, how: flip, path: 'ckpt/*', when: {point: restart}}
expect:
  outcome: completed
  crashes: [{task: worker-1, attempt: 0, signal: SIGSEGV, stack: [main]}]
  exit_codes: {worker: [143, 0], chief-0: 0}
  hang: {task: worker-1, culprit: true, stack: [main]}
  output: {present: [done, {pattern: resumed, task: chief, attempt: 1}], absent: [nan]}
  files: {present: [final.json], absent: [ckpt/backup]}
  files_after_fault: {present: ['ckpt/*']}
  same_as_baseline: [final.json]
  tolerance: 1e-6
  resumed_at: [4, 8]
  max_lost_steps: 4
  peers_exit_within: 10s
  recovered_within: 1m
  findings: [diverged]
