# Nobody is told how many steps an epoch has. Its last batch is a single sample, and the three ranks without data
# still have to take part. With the planted bug they leave the epoch early.
matrix:
  case:
    plain: {}
    killed: {restart: group, faults: [{do: kill, target: worker-3, when: {step: 6}}]}
    leaves-early: {flags: [--bug, stop-without-data], findings: [bad-exit]}
roles:
  worker:
    count: 4
    command: [derail-trainer, --samples, 33, --dropout, 0, $matrix.case.flags]
baseline: {count: 1}
checkpoints: ckpt
restart: $matrix.case.restart
faults: $matrix.case.faults
expect:
  same_as_baseline: [model.safetensors]
  tolerance: 1e-3
  findings: $matrix.case.findings
