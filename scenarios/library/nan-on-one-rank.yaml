# One rank's gradient overflows in step 7. All ranks must skip that step and halve the loss scale, and the new
# scale must survive a crash.
matrix:
  case:
    right: {}
    ignores-overflow: {flags: [--bug, ignore-overflow], findings: [expectation]}
roles:
  worker:
    count: 3
    command: [derail-trainer, --mixed-precision, $matrix.case.flags]
checkpoints: ckpt
restart: group
faults:
  - {do: nan, target: worker-1, when: {point: before-all-reduce, nth: 7}}
  - {do: kill, target: worker-0, when: {step: 11}}
expect:
  values:
    - {name: scale, step: 6, equals: 1024}
    - {name: scale, step: 7, equals: 512}
    - {name: updates, step: 7, equals: 6}
    - {name: scale, step: 12, equals: 512}
    - {name: loss, below: 0.6}
  resumed_at: 8
  ranks_agree: true
  findings: $matrix.case.findings
